"""ONNX Runtime on the CPU."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from rppg_edge.engines.backends import ONNX_CPU
from rppg_edge.engines.manifest import BATCH_AXIS, SMALL_MODEL_MACS, read_manifest, require_step_inputs
from rppg_edge.engines.onnxruntime_loader import load_onnxruntime
from rppg_edge.engines.rows import SeparateRowsEngine, Stream
from rppg_edge.engines.state import is_state, next_of
from rppg_edge.errors import ModelError
from rppg_edge.support.arrays import Floats

Session = Any  # onnxruntime.InferenceSession

DTYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(bool)": np.bool_}


def usable_threads() -> int:
    """The cores that this process may use, or OMP_NUM_THREADS where that is set."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdecimal() and int(asked) > 0:
        return int(asked)
    return min(16, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)


def open_session(path: Path, threads: int, rows: int = 1) -> Session:
    onnxruntime = load_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # failures arrive as exceptions
    # Idle threads would otherwise spin between frames and hold whole cores.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_free_dimension_override_by_name(BATCH_AXIS, rows)
    try:
        return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's exceptions share no other base
        cause = " ".join(str(error).split())
        raise ModelError(f"ONNX Runtime cannot load {path} ({cause}); export it again") from error


def zero_inputs(session: Session) -> dict[str, Any]:
    return {entry.name: np.zeros(entry.shape, DTYPES[entry.type]) for entry in session.get_inputs()}


class _BoundStream:
    """Two sets of state buffers that take turns as input and output, so a step converts and copies no state."""

    def __init__(self, session: Session) -> None:
        self._run = session.run_with_iobinding
        inputs = zero_inputs(session)
        self._frames, self._reset = inputs["frames"], inputs["reset"]
        self._pulse = np.zeros(self._frames.shape[:2], np.float32)
        inputs["active"][0] = self._reset[0] = True
        swapped = {name: np.zeros_like(x) if is_state(name) else x for name, x in inputs.items()}
        self._buffers = (inputs, swapped)  # the bindings hold bare addresses
        self._binding, self._following = self._bind(session, inputs, swapped), self._bind(session, swapped, inputs)

    def _bind(self, session: Session, read: dict[str, Any], written: dict[str, Any]) -> Any:
        binding = session.io_binding()
        for name, x in read.items():
            binding.bind_input(name, "cpu", 0, x.dtype, x.shape, x.ctypes.data)
        outputs = {next_of(name): x for name, x in written.items() if is_state(name)}
        for name, x in (outputs | {"pulse": self._pulse}).items():
            binding.bind_output(name, "cpu", 0, x.dtype, x.shape, x.ctypes.data)
        return binding

    def __call__(self, frames: Floats) -> Floats:
        self._frames[0] = frames
        self._run(self._binding)
        self._binding, self._following = self._following, self._binding
        self._reset[0] = False
        pulse: Floats = self._pulse[0].copy()
        return pulse


class OnnxCpuEngine(SeparateRowsEngine):
    """Runs one row at a time: fixed shapes stay in cache, and a face's result never depends on its neighbours."""

    backend = ONNX_CPU

    def __init__(self, path: str | Path, threads: int | None = None) -> None:
        super().__init__()
        self.manifest = read_manifest(path)
        if threads is None:
            threads = 1 if self.manifest.macs_per_frame < SMALL_MODEL_MACS else usable_threads()
        self._session = open_session(Path(path), threads)
        require_step_inputs({x.name: x.shape for x in self._session.get_inputs()}, self.manifest, Path(path))

    def _start_stream(self) -> Stream:
        return _BoundStream(self._session)

    def close(self) -> None:
        super().close()
        self._session = None
