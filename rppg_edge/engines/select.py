"""Finds a model by name or path, and opens it on a backend."""

import logging
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from rppg_edge.engines.base import Engine
from rppg_edge.engines.cuda.engine_file import ENGINE_SUFFIXES
from rppg_edge.engines.manifest import SMALL_MODEL_MACS, read_manifest, require_intact
from rppg_edge.errors import BackendError, InputError, ModelError

WEIGHTS_DIR = Path(__file__).parents[1] / "weights"
CHECKPOINT_SUFFIXES = (".safetensors", ".pt", ".pth")

_ENGINES = {
    "onnx-cpu": ("rppg_edge.engines.onnx_cpu", "OnnxCpuEngine"),
    "onnx-cuda": ("rppg_edge.engines.cuda.onnx_cuda", "OnnxCudaEngine"),
    "tensorrt": ("rppg_edge.engines.cuda.tensorrt", "TensorRtEngine"),
}
BACKENDS = ("auto", *_ENGINES)

_log = logging.getLogger(__name__)


def shipped_models(suffix: str = ".onnx") -> dict[str, Path]:
    return {path.stem: path for path in sorted(WEIGHTS_DIR.glob(f"*{suffix}"))}


def find_model(model: str | Path, suffix: str = ".onnx") -> Path:
    """The shipped file of that name, or else the file at that path."""
    shipped = shipped_models(suffix)
    if isinstance(model, str) and model in shipped:
        return shipped[model]
    if not Path(model).is_file():
        names = ", ".join([*shipped, "pos"] if suffix == ".onnx" else shipped) or "none"
        raise ModelError(f"{model} is neither a file nor a built-in model; check the path, or use one of: {names}")
    return Path(model)


def open_engine(model: str | Path = "lite", backend: str = "auto") -> Engine:
    """`auto` takes the fastest backend that this machine has for this model; `engine.backend` names it."""
    if backend not in BACKENDS:
        raise InputError(f"there is no backend {backend!r}; use one of: {', '.join(BACKENDS)}")
    if model == "pos":
        if backend != "auto":
            raise BackendError(f"pos runs in NumPy, not on {backend}; leave the backend at auto")
        from rppg_edge.engines.pos import PosEngine

        return PosEngine()

    path = find_model(model)
    if path.suffix.lower() in CHECKPOINT_SUFFIXES:
        raise ModelError(f"{path} is a checkpoint; turn it into a model with `rppg-edge export {path} -o model.onnx`")
    if path.suffix.lower() in ENGINE_SUFFIXES:
        if backend not in ("auto", "tensorrt"):
            raise BackendError(f"{path} is a TensorRT engine, which {backend} cannot run; give the ONNX file")
        return _open("tensorrt", path)
    manifest = read_manifest(path)
    require_intact(path, manifest)
    if backend != "auto":
        return _open(backend, path)
    if manifest.macs_per_frame >= SMALL_MODEL_MACS:
        for candidate in _installed_gpu_backends():
            try:
                return _open(candidate, path)
            except (BackendError, ModelError) as error:
                _log.warning("Not using %s: %s", candidate, error)
    return _open("onnx-cpu", path)


def _installed_gpu_backends() -> list[str]:
    """Fastest first."""
    import onnxruntime

    installed = {
        "tensorrt": find_spec("tensorrt") is not None,
        "onnx-cuda": "CUDAExecutionProvider" in onnxruntime.get_available_providers(),
    }
    return [backend for backend, present in installed.items() if present]


def _open(backend: str, path: Path) -> Engine:
    module, name = _ENGINES[backend]
    try:
        engine: Engine = getattr(import_module(module), name)(path)
    except ModuleNotFoundError as error:
        raise BackendError(
            f"{backend} needs the package {error.name}; `rppg-edge doctor` says how to get it"
        ) from error
    return engine
