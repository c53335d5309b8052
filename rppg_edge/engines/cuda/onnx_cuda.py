"""ONNX Runtime on CUDA."""

import math
import sys
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from rppg_edge.engines.backends import ONNX_CUDA
from rppg_edge.engines.cuda.batches import batch_sizes_for
from rppg_edge.engines.cuda.device import Gpu
from rppg_edge.engines.cuda.engine import CudaEngine, note_precision
from rppg_edge.engines.cuda.probe import onnx_cuda_problem, onnxruntime_gpu_swap, require
from rppg_edge.engines.manifest import BATCH_AXIS, SMALL_MODEL_MACS, Manifest, read_manifest
from rppg_edge.engines.onnx_cpu import DTYPES, Session
from rppg_edge.engines.onnxruntime_loader import load_onnxruntime
from rppg_edge.engines.state import is_state
from rppg_edge.errors import BackendError

_PROVIDER = "CUDAExecutionProvider"
_SMALL_GRAPH_BYTES = 16 << 20  # a second session holds the weights again
_SLOWER_FUSIONS = {"ConvAddFusion", "MatMulAddFusion"}  # than the separate addition that each would replace


class OnnxCudaEngine(CudaEngine):
    """Runs an ONNX model at its own precision."""

    def __init__(self, path: str | Path) -> None:
        require(ONNX_CUDA, onnx_cuda_problem())
        manifest = read_manifest(path)
        super().__init__(manifest, ONNX_CUDA, lambda gpu: SessionProgram(gpu, Path(path), manifest))
        note_precision(manifest)


class SessionProgram:
    """Each batch size has its own sessions: with every shape fixed, no node is left for the CPU."""

    # The runs below never release the small host buffers that some kernels upload from, since the graph reads them
    # again at each launch. Outside a graph they would pile up.
    needs_capture = True

    def __init__(self, gpu: Gpu, path: Path, manifest: Manifest) -> None:
        from rppg_edge.engines.cuda.rewrites import graph_for_onnxruntime

        onnxruntime = load_onnxruntime()
        if hasattr(onnxruntime, "preload_dlls"):  # finds the CUDA and cuDNN that pip installed
            with redirect_stdout(sys.stderr):
                onnxruntime.preload_dlls()
        self._path, self._graphs = path, [graph_for_onnxruntime(path)]
        if not manifest.weights_file and len(self._graphs[0]) < _SMALL_GRAPH_BYTES:
            self._graphs.append(graph_for_onnxruntime(path, resets=False))
        self._provider_options = {
            "user_compute_stream": str(gpu.stream),
            "prefer_nhwc": "1",
            "fuse_conv_bias": "1",
            "enable_skip_layer_norm_strict_mode": "1",  # variances in FP32
            # TF32 would lose the pulse in products kept in FP32, but without it FP16 convolutions get no tensor
            # cores either. Only the large FP16 models need those, and in theirs the rounding averages out.
            "use_tf32": str(int(manifest.precision == "fp16" and manifest.macs_per_frame >= SMALL_MODEL_MACS)),
            "arena_extend_strategy": "kSameAsRequested",
        }
        self._queue_only = onnxruntime.RunOptions()
        self._queue_only.add_run_config_entry("disable_synchronize_execution_providers", "1")
        self._bindings: list[tuple[Any, Any]] = []
        self._sessions = {1: [self._open_session(graph, 1) for graph in self._graphs]}
        self.batch_sizes = batch_sizes_for(manifest, gpu.memory_bytes)
        self.state_bytes = {
            entry.name: math.prod(entry.shape) * np.dtype(DTYPES[entry.type]).itemsize
            for entry in self._sessions[1][0].get_inputs()
            if is_state(entry.name)
        }

    def _open_session(self, graph: bytes, batch: int) -> Session:
        onnxruntime = load_onnxruntime()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4  # failures arrive as exceptions
        options.add_free_dimension_override_by_name(BATCH_AXIS, batch)
        # A node on the CPU would run once, while the graph is captured, and never again.
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        folder = str(self._path.resolve().parent)
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
        try:
            session = onnxruntime.InferenceSession(
                graph,
                options,
                [(_PROVIDER, self._provider_options)],
                enable_fallback=False,
                disabled_optimizers=_SLOWER_FUSIONS,
            )
            if _PROVIDER not in session.get_providers():
                raise RuntimeError("its CUDA provider did not load")
        except Exception as error:  # ONNX Runtime's exceptions share no other base
            raise self._failure(error) from error
        session.disable_fallback()
        return session

    def bind(self, batch: int, addresses: Mapping[str, int]) -> list[Callable[[], None]]:
        if batch not in self._sessions:
            self._sessions[batch] = [self._open_session(graph, batch) for graph in self._graphs]
        return [self._bind(session, batch, addresses) for session in self._sessions[batch]]

    def _bind(self, session: Any, batch: int, addresses: Mapping[str, int]) -> Callable[[], None]:
        binding = session.io_binding()
        for bind, entries in ((binding.bind_input, session.get_inputs()), (binding.bind_output, session.get_outputs())):
            for entry in entries:
                bind(entry.name, "cuda", 0, DTYPES[entry.type], (batch, *entry.shape[1:]), addresses[entry.name])
        self._bindings.append((session, binding))
        rank = len(self._bindings) - 1
        return lambda: self._enqueue(*self._bindings[rank])

    def _enqueue(self, session: Session, binding: Any) -> None:
        try:
            session.run_with_iobinding(binding, self._queue_only)
        except Exception as error:
            raise self._failure(error) from error

    def _failure(self, error: Exception) -> BackendError:
        cause = " ".join(str(error).split())[:400]
        return BackendError(
            f"ONNX Runtime cannot run {self._path} on CUDA ({cause}); if a library is missing, {onnxruntime_gpu_swap()}"
        )

    def close(self) -> None:
        self._bindings.clear()
        self._sessions.clear()
