"""The `numpy` backend."""

from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np

from rppg_edge.engines.backends import NUMPY, ONNX_CPU
from rppg_edge.engines.check import check_engine
from rppg_edge.engines.manifest import SMALL_MODEL_MACS, read_manifest, require_step_inputs
from rppg_edge.engines.numpy_graph.graph import Array, Graph, read_graph
from rppg_edge.engines.numpy_graph.operators import OPERATORS
from rppg_edge.engines.rows import SeparateRowsEngine, Stream
from rppg_edge.engines.state import is_state, next_of
from rppg_edge.errors import BackendError
from rppg_edge.support.arrays import Floats
from rppg_edge.support.threads import blas_on_this_thread


class Interpreter:
    """Runs a graph's nodes in turn. It keeps nothing between calls, so threads may share it."""

    def __init__(self, graph: Graph, outputs: list[str]) -> None:
        if unknown := sorted({node.operator for node in graph.nodes} - set(OPERATORS)):
            raise ValueError(f"it lacks the operator {', '.join(unknown)}")
        self._given: dict[str, Array | None] = {"": None, **graph.weights}
        self._outputs = outputs
        self._steps = []
        needed = set(outputs)
        for node in reversed(graph.nodes):
            last_read = tuple(set(node.inputs) - needed)
            needed.update(last_read)
            function = partial(OPERATORS[node.operator], **node.attributes)
            self._steps.append((function, node.inputs, node.outputs, last_read))
        self._steps.reverse()

    def run(self, inputs: Mapping[str, Array]) -> list[Array]:
        values = {**self._given, **inputs}
        read = values.__getitem__
        with np.errstate(all="ignore"):  # infinities and NaNs pass through, as on every backend
            for function, sources, targets, last_read in self._steps:
                result = function(*map(read, sources))
                if type(result) is list:
                    values.update(zip(targets, result, strict=True))
                else:
                    values[targets[0]] = result
                for name in last_read:
                    del values[name]
        return [np.asarray(values[name]) for name in self._outputs]


class NumpyEngine(SeparateRowsEngine):
    """It must match the model's known answers before it is used, as the GPU backends must."""

    backend = NUMPY

    def __init__(self, path: str | Path) -> None:
        super().__init__()
        self.manifest = read_manifest(path)
        try:
            graph = read_graph(Path(path))
            require_step_inputs({name: x.shape for name, x in graph.inputs.items()}, self.manifest, Path(path))
            self._zeros = graph.inputs
            self._states = list(filter(is_state, graph.inputs))
            self._interpreter = Interpreter(graph, ["pulse", *map(next_of, self._states)])
            check_engine(self)
        except (LookupError, TypeError, ValueError) as error:
            raise BackendError(f"{NUMPY} cannot run {path} ({error}); use {ONNX_CPU} or a GPU backend") from error

    def _start_stream(self) -> Stream:
        inputs = self._zeros | {"active": np.array([True]), "reset": np.array([True])}

        def step(frames: Floats) -> Floats:
            inputs["frames"] = frames[None].astype(np.float32)  # a copy, since a state may be a view of it
            with blas_on_this_thread() if self.manifest.macs_per_frame < SMALL_MODEL_MACS else nullcontext():
                pulse, *states = self._interpreter.run(inputs)
            inputs.update(zip(self._states, states, strict=True), reset=self._zeros["reset"])
            return np.array(pulse[0], np.float32)

        return step
