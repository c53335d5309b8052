"""Turns an ONNX step graph into a TensorRT plan. One code path serves TensorRT 10.3 to 11."""

import hashlib
import logging
from collections import deque
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from tqdm import tqdm

from rppg_edge.errors import BackendError
from rppg_edge.support.files import atomic_path

_DIGEST_BYTES = 32

_log = logging.getLogger(__name__)
_recent_errors: deque[str] = deque(maxlen=3)


def failure(action: str, remedy: str) -> BackendError:
    """TensorRT returns None or False, and says why only in its log."""
    cause = " ".join(" ".join(_recent_errors).split()) or "it gave no reason"
    _recent_errors.clear()
    return BackendError(f"TensorRT could not {action} ({cause}); {remedy}")


@cache
def logger(trt: ModuleType) -> Any:
    """One for the process, since TensorRT goes on using the first that it is given."""

    class Logger(trt.ILogger):  # type: ignore[misc,name-defined]
        def log(self, severity: Any, msg: str) -> None:
            if int(severity) <= int(trt.ILogger.Severity.ERROR):
                _recent_errors.append(msg)
            _log.debug("TensorRT: %s", msg)

    return Logger()


def _progress_monitor(trt: ModuleType) -> Any:
    class Progress(trt.IProgressMonitor):  # type: ignore[misc,name-defined]
        """A bar on stderr for each running phase."""

        def __init__(self) -> None:
            super().__init__()
            self.bars: dict[str, tqdm[Any]] = {}
            self.interrupted = False

        def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
            self.bars[phase_name] = tqdm(desc=phase_name, total=num_steps, leave=False, disable=None, delay=0.5)

        def step_complete(self, phase_name: str, step: int) -> bool:
            try:
                if (bar := self.bars.get(phase_name)) is not None:
                    bar.update(step + 1 - bar.n)
            except KeyboardInterrupt:  # it cannot pass through TensorRT, but False stops the build
                self.interrupted = True
            return not self.interrupted

        def phase_finish(self, phase_name: str) -> None:
            if (bar := self.bars.pop(phase_name, None)) is not None:
                bar.close()

    return Progress()


def build_plan(
    graph: bytes, origin: Path, batch_sizes: Sequence[int], workspace_bytes: int, timing_cache: Path
) -> memoryview:
    """A strongly typed plan, so the graph's own types set the precision, with one fixed profile per batch size.

    Weights that `graph` keeps in a side file are looked for beside `origin`.
    """
    trt = import_module("tensorrt")
    builder = trt.Builder(logger(trt))
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger(trt))
    if not parser.parse(graph, str(origin)):
        _recent_errors.extend(str(parser.get_error(index)) for index in range(parser.num_errors))
        raise failure(f"read {origin}", "export the model again, or use another backend")

    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, workspace_bytes)
    config.clear_flag(trt.BuilderFlag.TF32)  # its 10 bits would lose the pulse in the parts kept in FP32
    config.progress_monitor = progress = _progress_monitor(trt)
    for batch in batch_sizes:
        profile = builder.create_optimization_profile()
        for index in range(network.num_inputs):
            tensor = network.get_input(index)
            shape = (batch, *tuple(tensor.shape)[1:])
            profile.set_shape(tensor.name, shape, shape, shape)
        if config.add_optimization_profile(profile) < 0:
            raise failure(f"plan for batches of {batch}", "export the model again")

    for stored in (_read_timings(timing_cache), b""):
        timings = config.create_timing_cache(stored)
        if timings is not None and config.set_timing_cache(timings, False):
            break
    _recent_errors.clear()
    plan = builder.build_serialized_network(network, config)
    if progress.interrupted:
        raise KeyboardInterrupt
    if plan is None:
        raise failure(f"build an engine for {origin}", "free some memory, or use another backend")
    if timings is not None and (serialised := timings.serialize()) is not None:
        with atomic_path(timing_cache) as scratch:
            scratch.write_bytes(hashlib.sha256(serialised).digest() + bytes(serialised))
    return memoryview(plan)


def _read_timings(path: Path) -> bytes:
    """Nothing if the file is missing or damaged: TensorRT does not promise to survive bad input."""
    stored = path.read_bytes() if path.is_file() else b""
    digest, timings = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return timings if hashlib.sha256(timings).digest() == digest else b""
