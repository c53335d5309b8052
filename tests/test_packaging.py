"""What a user gets from the wheel, away from the checkout and without torch."""

import json
import shutil
import subprocess
import sys
import venv
import zipfile
from importlib import metadata
from pathlib import Path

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


def link_requirements(distribution, site):
    """Give the new environment the wheel's own requirements, and nothing else, with no network."""
    for requirement in map(Requirement, distribution.requires or ()):
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            installed = metadata.distribution(requirement.name)
            for top in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
                if not (site / top).exists():
                    (site / top).symlink_to(installed.locate_file(top))
            link_requirements(installed, site)


@pytest.fixture(scope="module")
def run(wheel, tmp_path_factory):
    home = tmp_path_factory.mktemp("bare")
    venv.create(home, symlinks=True)
    install = [sys.executable, "-m", "pip", "--python", home / "bin" / "python", "install", "--no-deps", "--no-index"]
    subprocess.run([*install, wheel], check=True, capture_output=True, cwd=home)
    site = next(home.glob("lib/*/site-packages"))
    link_requirements(metadata.PathDistribution(next(site.glob("rppg_edge-*.dist-info"))), site)

    def run(program, *arguments):
        command = [shutil.which(program, path=home / "bin"), *arguments]
        return subprocess.run(command, cwd=home, env={"HOME": str(home)}, capture_output=True, text=True)

    return run


def test_the_wheel_holds_the_packages_their_weights_and_the_plugins_sources(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    tops = {name.split("/")[0] for name in names if ".dist-info" not in name}
    assert tops == {"rppg_edge", "rppg_export", "rppg_training", "rppg_plugin"}
    assert {"rppg_edge/weights/lite.onnx", "rppg_edge/weights/lite.safetensors"} <= set(names)
    assert any(name.endswith(".cu") for name in names)


def test_it_measures_without_torch(run, tmp_path):
    assert "No module named 'torch'" in run("python", "-c", "import torch").stderr
    with VideoWriter(tmp_path / "face.mp4", crf=8) as writer:
        for frame, time_s in painted_frames(84, 8, 320, 240):
            writer.write(frame, time_s)
    result = run("rppg-edge", "measure", tmp_path / "face.mp4", "--json")
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["faces"][0]["heart_rate_bpm"] == pytest.approx(84, abs=1)


def test_a_command_names_the_extra_that_it_lacks(run):
    result = run("rppg-edge", "train", "lite")
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1
    assert '".[train]"' in result.stderr
