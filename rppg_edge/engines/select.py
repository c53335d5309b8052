"""Finds a model by name or path, and opens it on a backend."""

import logging
from importlib import import_module
from pathlib import Path

from rppg_edge.engines.backends import AUTO, BACKENDS, ENGINES, GPU_BACKENDS, NUMPY, ONNX_CPU, TENSORRT
from rppg_edge.engines.base import Engine
from rppg_edge.engines.cuda.engine_file import ENGINE_SUFFIXES
from rppg_edge.engines.cuda.probe import is_installed
from rppg_edge.engines.manifest import SMALL_MODEL_MACS, read_manifest, require_intact
from rppg_edge.engines.onnxruntime_loader import onnxruntime_problem
from rppg_edge.errors import BackendError, InputError, ModelError

WEIGHTS_DIR = Path(__file__).parents[1] / "weights"
CHECKPOINT_SUFFIXES = (".safetensors", ".pt", ".pth")

CLASSICAL_MODELS = ("pos", "chrom")  # methods without weights

_log = logging.getLogger(__name__)


def shipped_models(suffix: str = ".onnx") -> dict[str, Path]:
    return {path.stem: path for path in sorted(WEIGHTS_DIR.glob(f"*{suffix}"))}


def find_model(model: str | Path, suffix: str = ".onnx") -> Path:
    """The shipped file of that name, or else the file at that path."""
    shipped = shipped_models(suffix)
    if isinstance(model, str) and model in shipped:
        return shipped[model]
    if not Path(model).is_file():
        names = ", ".join([*shipped, *CLASSICAL_MODELS] if suffix == ".onnx" else shipped) or "none"
        raise ModelError(f"{model} is neither a file nor a built-in model; check the path, or use one of: {names}")
    return Path(model)


def open_engine(model: str | Path = "lite", backend: str = AUTO) -> Engine:
    """`auto` takes the fastest backend that this machine has for this model; `engine.backend` names it."""
    if backend not in BACKENDS:
        raise InputError(f"there is no backend {backend!r}; use one of: {', '.join(BACKENDS)}")
    if model in CLASSICAL_MODELS:
        if backend not in (AUTO, NUMPY):
            raise BackendError(f"{model} runs in NumPy, not on {backend}; leave the backend at auto")
        from rppg_edge.engines.classical import ClassicalEngine

        return ClassicalEngine(str(model))

    path = find_model(model)
    if path.suffix.lower() in CHECKPOINT_SUFFIXES:
        raise ModelError(f"{path} is a checkpoint; turn it into a model with `rppg-edge export {path} -o model.onnx`")
    if path.suffix.lower() in ENGINE_SUFFIXES:
        if backend not in (AUTO, TENSORRT):
            raise BackendError(f"{path} is a TensorRT engine, which {backend} cannot run; give the ONNX file")
        return _open(TENSORRT, path)
    manifest = read_manifest(path)
    require_intact(path, manifest)
    if backend != AUTO:
        return _open(backend, path)
    if manifest.macs_per_frame >= SMALL_MODEL_MACS:
        for candidate in filter(is_installed, GPU_BACKENDS):
            try:
                return _open(candidate, path)
            except (BackendError, ModelError) as error:
                _log.warning("Not using %s: %s", candidate, error)
    if not (problem := onnxruntime_problem()):
        return _open(ONNX_CPU, path)
    if is_installed(ONNX_CPU):
        _log.warning("Using %s, not %s: %s", NUMPY, ONNX_CPU, problem)
    return _open(NUMPY, path)


def _open(backend: str, path: Path) -> Engine:
    module, name = ENGINES[backend]
    try:
        engine: Engine = getattr(import_module(f"rppg_edge.engines.{module}"), name)(path)
    except ModuleNotFoundError as error:
        raise BackendError(
            f"{backend} needs the package {error.name}; `rppg-edge doctor` says how to get it"
        ) from error
    return engine
