"""Says what each backend lacks on this machine, and how to get it. Cheap where nothing is installed."""

import re
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from rppg_edge.engines.backends import ONNX_CPU, ONNX_CUDA, TENSORRT
from rppg_edge.engines.cuda import device
from rppg_edge.engines.onnxruntime_loader import has_onnxruntime, load_onnxruntime, onnxruntime_problem
from rppg_edge.errors import BackendError

TEGRA_RELEASE = Path("/etc/nv_tegra_release")
_OLDEST_TENSORRT = (10, 3)


def onnxruntime_gpu_swap() -> str:
    source = " from a wheel made for your JetPack (docs/jetson.md)" if TEGRA_RELEASE.exists() else ""
    package = "onnxruntime-gpu" if source else '"onnxruntime-gpu[cuda,cudnn]"'
    return f"run `pip uninstall -y onnxruntime onnxruntime-gpu && pip install {package}`{source}"


def has_cuda_provider() -> bool:
    return not onnxruntime_problem() and "CUDAExecutionProvider" in load_onnxruntime().get_available_providers()


def onnx_cuda_problem() -> str | None:
    if problem := onnxruntime_problem():
        return problem
    if not has_cuda_provider():
        return f"the installed ONNX Runtime has no CUDA provider; {onnxruntime_gpu_swap()}"
    return gpu_problem()


def tensorrt_problem() -> str | None:
    remedy = (
        "run `sudo apt install python3-libnvinfer`, and use a venv made with --system-site-packages"
        if TEGRA_RELEASE.exists()
        else "on a machine with an NVIDIA GPU, run `pip install tensorrt-cu13` (tensorrt-cu12 for CUDA 12)"
    )
    if not find_spec("tensorrt"):
        return f"TensorRT is not installed; {remedy}"
    if problem := gpu_problem():
        return problem
    try:
        version = import_module("tensorrt").__version__
    except (ImportError, OSError) as error:
        return f"TensorRT does not load ({error}); {remedy}"
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_TENSORRT:
        return f"TensorRT {version} is too old; install 10.3 or newer (JetPack 6.1 or newer)"
    return None


def backend_problem(backend: str) -> str | None:
    """Why the backend cannot run here, and the remedy. None if nothing is known against it."""
    problems = {ONNX_CPU: onnxruntime_problem, ONNX_CUDA: onnx_cuda_problem, TENSORRT: tensorrt_problem}
    return problems[backend]() if backend in problems else None


def is_installed(backend: str) -> bool:
    """Whether the backend's own package is there. It may still have a problem."""
    if backend == ONNX_CUDA:
        return has_cuda_provider()
    return {ONNX_CPU: has_onnxruntime(), TENSORRT: find_spec("tensorrt") is not None}.get(backend, True)


def gpu_problem() -> str | None:
    """What both GPU backends need."""
    for module, package in (("cuda", "cuda-bindings"), ("cuda.bindings", "cuda-bindings"), ("onnx_ir", "onnx-ir")):
        if not find_spec(module):
            return f'{package} is not installed; run `pip install ".[cuda]"` in the rppg-edge folder'
    return device.driver_problem()


def require(backend: str, problem: str | None) -> None:
    if problem:
        raise BackendError(f"{backend} cannot run: {problem}")
