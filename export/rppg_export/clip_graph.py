"""Builds a step graph around a clip network: its window, its input scaling, and the cross-fade between its answers."""

import math

import numpy as np
import onnx_ir as ir

from rppg_edge.engines.cuda.rewrites.editor import Editor, Operand, operand
from rppg_edge.engines.manifest import BATCH_AXIS
from rppg_edge.engines.state import next_of, state_input
from rppg_edge.support.arrays import Floats
from rppg_export.clip_spec import SUM_FLOOR, VARIANCE_FLOOR, Windows


def wrap_in_windows(model: ir.Model, windows: Windows) -> bytes:
    """`model` has one input and one output, and no name that a step graph uses. The result takes one row."""
    graph = _StepGraph(model, windows.spec.step_shape)
    step, past_count = windows.step, windows.frames - windows.step

    # A stream starts as if it had been played backwards up to its first frame, so the first window has real statistics.
    mirrored = graph.add(
        "Gather", graph.frames, np.pad(np.arange(step), (past_count, 0), "reflect")[:past_count], axis=1
    )
    past = graph.recall("frames", (past_count, *windows.spec.step_shape[1:]), mirrored)
    window = graph.add("Concat", past, graph.frames, axis=1)
    graph.store("frames", graph.add("Slice", window, [step], [windows.frames], [1]))

    clip = _scale(graph, window, windows)
    answer = graph.call(graph.add("Transpose", clip, perm=["nthwc".index(axis) for axis in windows.layout]))
    answer = graph.add("Slice", graph.add("Reshape", answer, [1, -1]), [windows.skipped], [windows.samples], [1])
    # Each window has an offset of its own, which most losses leave free.
    answer = graph.add("Sub", answer, graph.add("ReduceMean", answer, [1]))
    hann = np.sin(np.pi * (np.arange(2 * step) + 0.5) / (2 * step)) ** 2
    faded = graph.add("Mul", answer, _floats(hann))
    pulse = graph.add("Add", graph.recall("half_window", (step,)), graph.add("Slice", faded, [0], [step], [1]))
    graph.store("half_window", graph.add("Slice", faded, [step], [2 * step], [1]))

    if windows.clip.output_kind == "difference":
        age = np.arange(step)
        carried = graph.add("Mul", graph.recall("sum", (1,)), _floats(windows.leak ** (age + 1)))
        fading = np.triu(windows.leak ** np.abs(age - age[:, None]))
        pulse = graph.add("Add", graph.add("MatMul", pulse, _floats(fading)), carried)
        graph.store("sum", graph.add("Slice", pulse, [step - 1], [step], [1]))
    graph.emit("pulse", pulse, (step,))
    return graph.apply(lambda _: None)


def _scale(graph: Editor, window: ir.Value, windows: Windows) -> ir.Value:
    def mean(x: ir.Value) -> ir.Value:
        """In two stages, since one sum of millions of values loses digits in FP32."""
        return graph.add("ReduceMean", graph.add("ReduceMean", x, [3, 4]), [1, 2])

    def deviation(centred: ir.Value) -> ir.Value:
        return graph.add("Sqrt", graph.add("Add", mean(graph.add("Mul", centred, centred)), _floats(VARIANCE_FLOOR)))

    match windows.clip.input_scaling:
        case "unit":
            return graph.add("Div", window, _floats(255))
        case "standardized":
            centred = graph.add("Sub", window, mean(window))
            return graph.add("Div", centred, deviation(centred))
        case "diff-normalized":
            earlier, later = (graph.add("Slice", window, [n], [windows.frames - 1 + n], [1]) for n in (0, 1))
            level = graph.add("Add", graph.add("Add", later, earlier), _floats(SUM_FLOOR))
            change = graph.add("Div", graph.add("Sub", later, earlier), level)
            return graph.add("Div", change, deviation(graph.add("Sub", change, mean(change))))
    return window


def _floats(values: object) -> Floats:
    return np.asarray(values, np.float32)


class _StepGraph(Editor):
    """Takes the network's own input and output away, and adds a step graph's."""

    def __init__(self, model: ir.Model, step_shape: tuple[int, ...]) -> None:
        super().__init__(model, prefix="window")
        self._clip, self._answer = self.graph.inputs.pop(), self.graph.outputs.pop()
        # With its size stated, everything after it has a fixed shape.
        self.frames = self.add("Reshape", self._input("frames", step_shape), [1, *step_shape])
        self._active, self._reset = (self._input(name, (), ir.DataType.BOOL) for name in ("active", "reset"))
        self._states: dict[str, tuple[ir.Value, tuple[int, ...]]] = {}

    def _input(self, name: str, shape: tuple[int, ...], dtype: ir.DataType = ir.DataType.FLOAT) -> ir.Value:
        self.graph.inputs.append(value := ir.val(name, dtype, [BATCH_AXIS, *shape]))
        return value

    def call(self, clip: ir.Value) -> ir.Value:
        self.replace(self._clip, clip)
        return self._answer

    def recall(self, name: str, shape: tuple[int, ...], fresh: ir.Value | None = None) -> ir.Value:
        self._states[name] = self._input(state_input(name), shape), shape
        chosen = self._choose(self._reset, _floats(0) if fresh is None else fresh, self._states[name][0], shape)
        return self.add("Reshape", chosen, [1, *shape])

    def store(self, name: str, value: ir.Value) -> None:
        past, shape = self._states[name]
        self.emit(next_of(state_input(name)), self._choose(self._active, value, past, shape), shape)

    def emit(self, name: str, value: ir.Value, shape: tuple[int, ...]) -> None:
        value.name, value.dtype, value.shape = name, ir.DataType.FLOAT, ir.Shape([BATCH_AXIS, *shape])
        self.graph.outputs.append(value)

    def _choose(self, flag: ir.Value, yes: Operand, no: ir.Value, shape: tuple[int, ...]) -> ir.Value:
        return self.add("Where", self.add("Reshape", flag, [-1, *[1] * len(shape)]), yes, no)


def count_macs(model: ir.Model) -> int:
    """Of its convolutions and products, as far as their shapes are known."""

    def sizes(value: ir.Value) -> list[int]:
        return [size if isinstance(size, int) else 1 for size in value.shape or ()]

    total = 0
    for node in model.graph:
        if node.op_type in ("Conv", "ConvTranspose"):
            places = node.outputs[0] if node.op_type == "Conv" else operand(node)
            total += math.prod(sizes(places)) * math.prod(sizes(operand(node, 1))[1:])
        elif node.op_type in ("MatMul", "Gemm"):
            total += math.prod(sizes(node.outputs[0])) * math.prod(sizes(operand(node))[-1:])
    return total
