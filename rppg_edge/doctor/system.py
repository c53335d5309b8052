"""Versions and known clashes. Nothing here imports a package that a clash may have broken."""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from rppg_edge.bench.machine import describe
from rppg_edge.doctor.finding import Finding
from rppg_edge.engines.cuda import device, probe
from rppg_edge.engines.cuda.plugin.library import find_plugin
from rppg_edge.errors import BackendError

_JETPACK_BY_L4T = {32: "4", 35: "5", 36: "6", 38: "7", 39: "7.2 or later"}
_OUR_OPENCV = "opencv-python-headless"  # the one that a plain install brings


def inspect_system() -> Iterator[Finding]:
    machine = describe()
    versions = {re.sub("[_.]", "-", name.lower()): version for name, version in machine["versions"].items()}
    yield Finding("machine", "ok", ", ".join(filter(None, (machine["board"], machine["cpu"], machine["system"]))))
    if probe.TEGRA_RELEASE.exists():
        yield _jetpack()
    yield Finding("versions", "ok", ", ".join(f"{name} {version}" for name, version in versions.items()))
    yield from _clashes(versions)
    yield _gpu(versions)
    yield _plugin()
    if launcher := shutil.which("gst-launch-1.0"):
        yield Finding("gstreamer", "ok", launcher)
    else:
        yield Finding("gstreamer", "absent", "pipelines and CSI cameras need it; install gstreamer1.0-tools")


def _jetpack() -> Finding:
    text = probe.TEGRA_RELEASE.read_text(errors="replace")
    if not (release := re.search(r"R(\d+) \(release\), REVISION: (\d+)([.\d]*)", text)):
        return Finding("jetpack", "warning", f"{probe.TEGRA_RELEASE} names no release; JetPack 6.1 or newer is needed")
    major, minor = int(release[1]), int(release[2])
    version = _packaged_jetpack() or _JETPACK_BY_L4T.get(major, "of unknown version")
    name = f"JetPack {version} (Jetson Linux {major}.{minor}{release[3]})"
    if (major, minor) < (36, 4):
        return Finding("jetpack", "warning", f"{name} has a TensorRT older than 10.3; flash JetPack 6.1 or newer")
    return Finding("jetpack", "ok", name)


def _packaged_jetpack() -> str:
    """The exact version, which only the optional meta-package records."""
    if not shutil.which("dpkg-query"):
        return ""
    query = ["dpkg-query", "--show", "--showformat=${Version}", "nvidia-jetpack"]
    return re.split("[-+]", subprocess.run(query, capture_output=True, text=True, check=False).stdout)[0]


def _clashes(versions: dict[str, str]) -> Iterator[Finding]:
    runtimes = [name for name in versions if re.fullmatch("onnxruntime(-gpu|-openvino|-directml|-qnn)?", name)]
    if len(runtimes) > 1:
        remedy = probe.onnxruntime_gpu_swap() if "onnxruntime-gpu" in runtimes else "uninstall them, then install one"
        yield Finding("onnxruntime", "FAILED", f"{' and '.join(runtimes)} overwrite each other's files; {remedy}")
    if clash := _opencv_clash(versions):
        yield Finding("cv2", "warning", clash)


def _opencv_clash(versions: dict[str, str]) -> str | None:
    """Any OpenCV will do, so the only one ever to remove is the one that came with this package."""
    builds = [name for name in versions if re.fullmatch("opencv(-contrib)?-python(-headless)?", name)]
    specs = filter(None, (PathFinder.find_spec("cv2", [folder]) for folder in sys.path))
    places = list(dict.fromkeys(Path(spec.origin).resolve() for spec in specs if spec.origin))
    remove_ours = f"pip uninstall -y {_OUR_OPENCV}"
    if len(places) > 1:
        ours_first = any(places[0].parents[1].glob(f"{_OUR_OPENCV.replace('-', '_')}-*.dist-info"))
        return f"{_OUR_OPENCV} hides {places[1]}; to use that one, run `{remove_ours}`" if ours_first else None
    if len(builds) < 2:
        return None
    own = next(name for name in builds if name != _OUR_OPENCV)
    restore = f"pip install --force-reinstall --no-deps {own}=={versions[own]}"
    remedy = f"{remove_ours} && {restore}" if _OUR_OPENCV in builds else restore
    return f"{' and '.join(builds)} overwrite each other's files; to keep {own}, run `{remedy}`"


def _gpu(versions: dict[str, str]) -> Finding:
    wanted = "onnxruntime-gpu" in versions or find_spec("tensorrt") is not None
    try:
        if problem := probe.gpu_problem():
            return Finding("gpu", "FAILED" if wanted else "absent", problem)
        with closing(device.Gpu()) as gpu:
            name = f"{gpu.name}, {gpu.architecture}, {gpu.memory_bytes / 2**30:.0f} GiB, CUDA {gpu.cuda_version}"
    except BackendError as error:
        return Finding("gpu", "FAILED", str(error))
    major = int(gpu.cuda_version.split(".")[0])
    if int(versions.get("cuda-bindings", "0").split(".")[0]) > major:
        remedy = f'run `pip install "cuda-bindings=={major}.*"`'
        return Finding("gpu", "warning", f"{name}, which is older than cuda-bindings; {remedy}")
    return Finding("gpu", "ok", name)


def _plugin() -> Finding:
    try:
        path = find_plugin()
    except (BackendError, OSError) as error:
        return Finding("plugin", "FAILED", str(error))
    if path is None:
        return Finding("plugin", "absent", "only TDA-Phys on TensorRT can use it; run `rppg-edge build-plugin`")
    return Finding("plugin", "ok", str(path))
