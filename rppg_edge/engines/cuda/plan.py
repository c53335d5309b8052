"""Runs a TensorRT plan on a batch's buffers."""

import math
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from rppg_edge.engines.cuda.builder import failure, logger
from rppg_edge.engines.cuda.device import Gpu
from rppg_edge.engines.cuda.plugin import library
from rppg_edge.engines.state import is_state

_REBUILD = "build it again with `rppg-edge export --format tensorrt`"


def load_plugin(path: Path) -> None:
    """Needed before a graph with the plugin's node is parsed, and before its plan is loaded."""
    library.load_plugin(import_module("tensorrt"), path)


class PlanProgram:
    needs_capture = False

    def __init__(self, gpu: Gpu, plan: bytes | memoryview) -> None:
        trt = self._trt = import_module("tensorrt")
        self._gpu = gpu
        self._contexts: list[Any] = []
        self._runtime = trt.Runtime(logger(trt))
        engine = self._engine = self._runtime.deserialize_cuda_engine(plan)
        if engine is None:
            raise failure("load the engine", _REBUILD)
        # Batches run in turn, so their contexts share the memory for activations.
        self._scratch = (gpu.allocate(engine.device_memory_size_v2), engine.device_memory_size_v2)
        self._names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        self._row_shapes = {
            name: tuple(engine.get_tensor_shape(name))[1:]
            for name in self._names
            if engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT
        }
        self.state_bytes = {
            name: math.prod(shape) * int(engine.get_tensor_dtype(name).itemsize)
            for name, shape in self._row_shapes.items()
            if is_state(name)
        }
        profiles = range(engine.num_optimization_profiles)
        self.batch_sizes = tuple(engine.get_tensor_profile_shape("frames", index)[0][0] for index in profiles)

    def bind(self, batch: int, addresses: Mapping[str, int]) -> list[Callable[[], None]]:
        """Each batch gets a context of its own, because a captured graph depends on its context not changing."""
        stream, profile = self._gpu.stream, self.batch_sizes.index(batch)
        context = self._engine.create_execution_context(self._trt.ExecutionContextAllocationStrategy.USER_MANAGED)
        if context is None or not context.set_optimization_profile_async(profile, stream):
            raise failure(f"make a context for batches of {batch}", "free some GPU memory")
        context.set_device_memory(*self._scratch)
        accepted = [context.set_input_shape(name, (batch, *shape)) for name, shape in self._row_shapes.items()]
        accepted += [context.set_tensor_address(name, addresses[name]) for name in self._names]
        if not all(accepted):
            raise failure("take the step's buffers", _REBUILD)
        self._contexts.append(context)
        rank = len(self._contexts) - 1

        def enqueue() -> None:
            if not self._contexts[rank].execute_async_v3(stream):
                raise failure("run the engine", _REBUILD)

        return [enqueue]

    def close(self) -> None:
        """TensorRT frees each object with its last reference, and wants them freed in this order."""
        self._contexts.clear()
        self._engine = None
        self._runtime = None
