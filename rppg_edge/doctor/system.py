"""Versions and known clashes. Nothing here imports a package that a clash may have broken."""

import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import closing
from importlib.util import find_spec

from rppg_edge.bench.machine import describe
from rppg_edge.doctor.finding import Finding
from rppg_edge.engines.cuda import device, probe
from rppg_edge.errors import BackendError
from rppg_plugin.library import find_plugin

_JETPACK_BY_L4T = {32: "4", 35: "5", 36: "6", 38: "7"}  # major versions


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
    builds = [name for name in versions if re.fullmatch("opencv(-contrib)?-python(-headless)?", name)]
    if len(builds) > 1:
        remedy = f'run `pip uninstall -y {" ".join(builds)} && pip install "opencv-python-headless<5"`'
        yield Finding("opencv", "warning", f"{' and '.join(builds)} overwrite each other's cv2; {remedy}")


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
