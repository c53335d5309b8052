import json
import os
import subprocess
import sys

import cv2
import numpy as np
import pytest

from rppg_edge.doctor import self_test, system
from rppg_edge.engines.cuda import probe
from tests.engines.graphs import write_summing_model

without_tensorrt = pytest.mark.skipif(probe.find_spec("tensorrt") is not None, reason="TensorRT is installed")


def rppg_edge(*arguments, packages=None):
    environment = dict(os.environ)
    if packages:
        environment["PYTHONPATH"] = os.pathsep.join([str(packages), *sys.path])
    command = [sys.executable, "-m", "rppg_edge", *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def install(folder, name, version="1.0"):
    (record := folder / f"{name.replace('-', '_')}-{version}.dist-info").mkdir()
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")


def findings():
    return {finding.subject: finding for finding in system.inspect_system()}


@without_tensorrt
def test_a_sound_installation_passes_and_says_how_to_get_the_rest():
    result = rppg_edge("doctor", "--json")
    report = {finding["subject"]: finding for finding in json.loads(result.stdout)}
    assert result.returncode == 0, result.stdout
    assert report["onnx-cpu"]["state"] == "ok" and "painted 72 bpm as 7" in report["onnx-cpu"]["detail"]
    assert report["tensorrt"]["state"] == "absent" and "install" in report["tensorrt"]["detail"]
    assert "numpy" in report["versions"]["detail"]
    assert report["pyav"]["state"] == "ok"


def test_a_pyav_that_cannot_open_a_video_fails(monkeypatch):
    monkeypatch.setattr("rppg_edge.sources.containers._ANY_TAGS", {"gone_in_this_release": True})
    finding = self_test.self_test("pyav", "lite")
    assert finding.state == "FAILED" and "gone_in_this_release" in finding.detail


@pytest.mark.parametrize(
    ("fault", "words"),
    [("import os; os._exit(139)", "crashed (status 139)"), ("raise ImportError('libcudnn.so.9')", "libcudnn.so.9")],
)
def test_the_report_survives_a_package_that_a_clash_has_broken(tmp_path, fault, words):
    for name in ("onnxruntime", "onnxruntime-gpu", "opencv-python", "opencv-python-headless"):
        install(tmp_path, name)
    (tmp_path / "onnxruntime.py").write_text(fault)
    result = rppg_edge("doctor", packages=tmp_path)
    lines = {line.split()[0]: line for line in result.stdout.splitlines()}
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert "FAILED" in lines["onnxruntime"] and "pip uninstall -y onnxruntime onnxruntime-gpu" in lines["onnxruntime"]
    assert "pip uninstall -y opencv-python-headless && pip install" in lines["cv2"]
    assert "FAILED" in lines["onnx-cpu"] and words in lines["onnx-cpu"]


@pytest.mark.parametrize(
    ("release", "packaged", "state", "words"),
    [
        ("# R36 (release), REVISION: 4.3, GCID: 1", "6.2", "ok", "JetPack 6.2 (Jetson Linux 36.4.3)"),
        ("# R38 (release), REVISION: 2.0, GCID: 1", "", "ok", "JetPack 7 (Jetson Linux 38.2.0)"),
        ("# R39 (release), REVISION: 2.0, GCID: 1", "", "ok", "JetPack 7.2 or later (Jetson Linux 39.2.0)"),
        ("# R35 (release), REVISION: 4.1, GCID: 1", "", "warning", "flash JetPack 6.1"),
        ("", "", "warning", "names no release"),
    ],
)
def test_a_jetson_is_named_and_gets_its_own_remedies(tmp_path, monkeypatch, release, packaged, state, words):
    (tmp_path / "release").write_text(release)
    monkeypatch.setattr(probe, "TEGRA_RELEASE", tmp_path / "release")
    monkeypatch.setattr(system, "_packaged_jetpack", lambda: packaged)
    jetpack = findings()["jetpack"]
    assert jetpack.state == state and words in jetpack.detail
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    assert "apt install python3-libnvinfer" in probe.tensorrt_problem()


@pytest.mark.parametrize(("version", "state"), [("4.6.0", "warning"), ("4.8.0", "ok"), ("5.1.0-dev", "ok")])
def test_any_opencv_from_4_8_on_will_do(monkeypatch, version, state):
    monkeypatch.setattr(cv2, "__version__", version)
    finding = self_test.self_test("opencv", "lite")
    assert finding.state == state and version in finding.detail and "uninstall" not in finding.detail


def test_only_the_opencv_that_came_with_the_package_is_ever_to_be_removed(tmp_path, monkeypatch):
    for folder in ("venv", "system"):
        (tmp_path / folder / "cv2").mkdir(parents=True)
        (tmp_path / folder / "cv2/__init__.py").touch()
    install(tmp_path / "venv", "opencv-python-headless")
    both = {"opencv-python-headless": "4.14", "opencv-contrib-python": "5.1"}
    monkeypatch.setattr(sys, "path", [str(tmp_path / "venv")])
    assert system._opencv_clash({"opencv-python": "5.1"}) is None
    assert "-y opencv-python-headless && pip install --force-reinstall --no-deps opencv-contrib-python==5.1" in (
        system._opencv_clash(both)
    )
    assert "uninstall" not in system._opencv_clash({"opencv-python": "5.1", "opencv-contrib-python": "5.1"})
    sys.path.append(str(tmp_path / "system"))
    assert f"hides {tmp_path / 'system'}" in system._opencv_clash({})
    sys.path.reverse()
    assert system._opencv_clash({}) is None


def test_pyav_and_onnx_runtime_may_be_missing(monkeypatch):
    for name in ("av", "onnxruntime"):
        monkeypatch.setitem(sys.modules, name, None)
    assert self_test.self_test("pyav", "lite").state == self_test.self_test("onnx-cpu", "lite").state == "absent"
    assert self_test.self_test("numpy", "lite").state == "ok"


def test_a_missing_driver_fails_only_where_a_gpu_backend_is_installed(lab, monkeypatch):
    monkeypatch.setattr("rppg_edge.engines.cuda.device.driver_problem", lambda: "there is no NVIDIA driver")
    assert findings()["gpu"].state == "FAILED"
    assert "no NVIDIA driver" in self_test.self_test("tensorrt", "lite").detail
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    assert findings()["gpu"].state == ("FAILED" if probe.has_cuda_provider() else "absent")


@pytest.mark.parametrize(("fault", "state"), [(None, "ok"), ("wrong", "FAILED")])
def test_tensorrt_is_tested_where_it_is_present(lab, host_gpu, fault, state):
    lab.faults["fold"] = fault
    assert self_test.self_test("tensorrt", "lite").state == state


def test_a_model_that_runs_but_reads_no_pulse_fails(tmp_path):
    silent = write_summing_model(tmp_path / "silent.onnx", gain=0.0, known_pulse=(0.0,) * 16)
    finding = self_test.self_test("onnx-cpu", str(silent))
    assert finding.state == "FAILED" and "a painted 72 bpm gave" in finding.detail


@without_tensorrt
@pytest.mark.parametrize(
    "arguments",
    [
        ("export", "lite", "--format", "tensorrt", "-o", "{folder}/lite.engine"),
        ("bench", "--backend", "tensorrt"),
        ("measure", "{folder}", "--fps", "30", "--backend", "tensorrt"),
    ],
)
def test_without_tensorrt_each_command_says_how_to_get_it(tmp_path, arguments):
    for name in ("0.png", "1.png"):
        cv2.imwrite(str(tmp_path / name), np.zeros((64, 64, 3), np.uint8))
    result = rppg_edge(*(argument.format(folder=tmp_path) for argument in arguments))
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1] == f"Error: tensorrt cannot run: {probe.tensorrt_problem()}"
