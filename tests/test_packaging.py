"""What a user gets from the wheel, away from the checkout and without torch."""

import json
import shutil
import subprocess
import sys
import venv
import zipfile
from importlib import metadata
from pathlib import Path

import cv2
import pytest
from packaging.requirements import Requirement

from rppg_edge.painting import painted_frames
from rppg_edge.sources.writer import VideoWriter


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(build, cwd=Path(__file__).parents[1], check=True, capture_output=True)
    return next(folder.glob("*.whl"))


def link(name, site):
    """Give a new environment one of this one's packages, and what that requires, with no network."""
    installed = metadata.distribution(name)
    for top in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
        if not (site / top).exists():
            (site / top).symlink_to(installed.locate_file(top))
    link_requirements(installed, site)


def link_requirements(distribution, site):
    for requirement in map(Requirement, distribution.requires or ()):
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            link(requirement.name, site)


def install(wheel, home):
    """The site-packages of an environment that holds only the wheel, and a way to run its programs."""
    venv.create(home, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", home / "bin" / "python", "install", "--no-deps", "--no-index"]
    subprocess.run([*pip, "--no-compile", wheel], check=True, capture_output=True, cwd=home, env={"HOME": str(home)})

    def run(program, *arguments):
        command = [shutil.which(program, path=home / "bin"), *arguments]
        return subprocess.run(command, cwd=home, env={"HOME": str(home)}, capture_output=True, text=True)

    return next(home.glob("lib/*/site-packages")), run


@pytest.fixture(scope="module")
def run(wheel, tmp_path_factory):
    site, run = install(wheel, tmp_path_factory.mktemp("bare"))
    link_requirements(metadata.PathDistribution(next(site.glob("rppg_edge-*.dist-info"))), site)
    return run


@pytest.fixture(scope="module")
def embedded(wheel, tmp_path_factory):
    """The embedding route, with OpenCV laid out as Debian's is: one extension module, with no data or metadata."""
    site, run = install(wheel, tmp_path_factory.mktemp("embedded"))
    for name in ("numpy", "onnxruntime", "click"):
        link(name, site)
    (module,) = Path(cv2.__file__).parent.glob("cv2*.so")
    shutil.copy(module, site)  # it looks for its libraries beside the folder that it is in
    (libraries,) = module.parents[1].glob("opencv*.libs")
    (site.parent / libraries.name).symlink_to(libraries)
    return run


def test_the_wheel_holds_the_packages_their_weights_and_the_plugins_sources(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    tops = {name.split("/")[0] for name in names if ".dist-info" not in name}
    assert tops == {"rppg_edge", "rppg_export", "rppg_training", "rppg_plugin", "rppg_capi"}
    assert {"rppg_edge/weights/lite.onnx", "rppg_edge/weights/lite.safetensors"} <= set(names)
    assert any(name.endswith(".cu") for name in names)
    assert "rppg_capi/native/rppg_edge.h" in names


@pytest.mark.parametrize("python", ["3.10", "3.12", "3.14"])
def test_the_constraints_pin_each_requirement_to_a_version_that_it_allows(wheel, python):
    def applying(lines):
        environment = {"python_version": python, "python_full_version": f"{python}.0", "extra": "mqtt"}
        return [each for each in map(Requirement, lines) if not each.marker or each.marker.evaluate(environment)]

    lines = (Path(__file__).parents[1] / "constraints.txt").read_text().splitlines()
    pins = applying(line for line in lines if line and not line.startswith("#"))
    versions = {pin.name: str(pin.specifier).removeprefix("==") for pin in pins}
    assert len(versions) == len(pins)
    (about,) = (entry for entry in zipfile.Path(wheel).iterdir() if entry.name.endswith(".dist-info"))
    for requirement in applying(metadata.PathDistribution(about).requires):
        assert versions[requirement.name] in requirement.specifier


def test_it_measures_without_torch(run, tmp_path):
    assert "No module named 'torch'" in run("python", "-c", "import torch").stderr
    with VideoWriter(tmp_path / "face.mp4", crf=8) as writer:
        for frame, time_s in painted_frames(84, 8, 320, 240):
            writer.write(frame, time_s)
    result = run("rppg-edge", "measure", tmp_path / "face.mp4", "--json")
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["faces"][0]["heart_rate_bpm"] == pytest.approx(84, abs=1)


def test_a_command_names_the_extra_that_it_lacks(run, tmp_path):
    result = run("rppg-edge", "train", "lite", "--data", tmp_path, "-o", tmp_path / "lite.safetensors")
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1
    assert '".[train]"' in result.stderr


PUSHING = """
import importlib.util, cv2, rppg_edge
from rppg_edge.painting import painted_frames
assert not (importlib.util.find_spec("av") or hasattr(cv2, "data"))
assert [getattr(rppg_edge, name) for name in rppg_edge.__all__]
with rppg_edge.SpotCheck(7) as check, rppg_edge.Monitor(detector=None) as monitor:
    readings = []
    for frame, time_s in painted_frames(84, 9, 320, 240, 15):
        state = check.push(frame, time_s)
        readings += monitor.push(frame, time_s, boxes=[[112, 72, 96, 96]], box_ids=["track-7"])
print(state.result.heart_rate_bpm, readings[-1].heart_rate_bpm)
print(rppg_edge.measure(painted_frames(84, 9, 320, 240, 15)).heart_rate_bpm)
"""


def test_the_embedding_route_reads_pushed_frames(embedded):
    result = embedded("python", "-c", PUSHING)
    assert result.returncode == 0, result.stderr
    assert list(map(float, result.stdout.split())) == pytest.approx([84] * 3, abs=1)


def test_the_embedding_route_names_pyav_when_asked_for_a_file(embedded, tmp_path):
    (tmp_path / "face.mp4").touch()
    result = embedded("rppg-edge", "measure", tmp_path / "face.mp4")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "pip install av" in result.stderr
    assert embedded("rppg-edge", "build-c-api", "--help").returncode == 0


def test_serve_names_the_extra_for_mqtt(run, tmp_path):
    (tmp_path / "cameras.toml").write_text('[mqtt]\nurl = "mqtt://127.0.0.1"\n[cameras.door]\nsource = "door.mp4"')
    result = run("rppg-edge", "serve", tmp_path / "cameras.toml")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert '".[mqtt]"' in result.stderr
