"""Keeps feature maps and their state channels-last, the layout that cuDNN's tensor-core kernels read.

The result is still in standard operators, so it runs on the CPU too.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from rppg_edge.engines.cuda.rewrites.editor import (
    Editor,
    array_of,
    constant_input,
    consumers,
    operand,
    producers,
    row_shape,
    slice_range,
)
from rppg_edge.engines.cuda.rewrites.layers import apply_layer, average_colours, between_transposes
from rppg_edge.engines.state import is_state, next_of

_ELEMENTWISE = ("Elu", "Relu", "Add", "Sub", "Mul", "Div", "Pow", "Cast", "Where")


class _Twin(NamedTuple):
    value: ir.Value  # (..., H, W, C)
    frame: tuple[int, ...]  # (C, H, W)


class _Temporal(NamedTuple):
    reader: ir.Node  # its input is the clip, (B, T, C, H, W)
    result: ir.Value
    weight: NDArray[Any]
    bias: NDArray[Any]


def move_channels_last(editor: Editor) -> None:
    _Pass(editor).run()


class _Pass:
    """Gives values a channels-last twin, and recomputes the original from it. Originals that nothing uses die."""

    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._twins: dict[ir.Value, _Twin] = {}
        self._moved_states: dict[str, tuple[int, ...]] = {}  # frames, by the name of the state's output

    def run(self) -> None:
        editor = self._editor
        unfolded = {node: _unfold(node) for node in editor.visit("Conv")}  # found before this pass blurs them
        for node in editor.visit():
            if temporal := unfolded.get(node):
                self._convolve_over_time(temporal)
            elif node.op_type == "ReduceMean":
                self._average_frames(node)
            elif twin := self._follow(node):
                self._adopt(node.outputs[0], twin)
        for output in list(editor.graph.outputs):
            if frame := self._moved_states.get(output.name or ""):
                moved = self._last(output, frame)
                moved = editor.add("Identity", moved) if moved.is_graph_output() else moved
                editor.replace_output(output, moved)

    def _adopt(self, original: ir.Value, twin: _Twin) -> None:
        channels, height, width = twin.frame
        self._describe(twin.value, original, twin.frame)
        maps = self._editor.add("Reshape", twin.value, [-1, height * width, channels])
        first = self._editor.add("Reshape", self._editor.add("Transpose", maps, perm=[0, 2, 1]), _sizes(original))
        self._editor.replace(original, first)
        self._twins[first] = twin

    def _describe(self, moved: ir.Value, original: ir.Value, frame: tuple[int, ...]) -> None:
        assert original.shape is not None
        moved.type, moved.shape = original.type, ir.Shape([original.shape[0], *_moved_sizes(original, frame)[1:]])

    def _last(self, value: ir.Value, frame: tuple[int, ...]) -> ir.Value:
        if (twin := self._twins.get(value)) and twin.frame == frame:
            return twin.value
        maps = self._editor.add("Reshape", value, [-1, frame[0], frame[1] * frame[2]])
        moved = self._editor.add("Transpose", maps, perm=[0, 2, 1])
        moved = self._editor.add("Reshape", moved, _moved_sizes(value, frame))
        self._describe(moved, value, frame)
        return moved

    def _follow(self, node: ir.Node) -> _Twin | None:
        """The twin of a node's result, if it is a 2-D layer or does not look inside its inputs' frames."""
        editor, result = self._editor, node.outputs[0]
        if (
            node.op_type in ("Conv", "AveragePool", "MaxPool")
            and len(row_shape(result)) == len(row_shape(operand(node))) == 3
        ):
            maps = self._last(operand(node), row_shape(operand(node)))
            return _Twin(apply_layer(editor, node, maps), row_shape(result))
        if node.op_type == "Transpose" and tuple(node.attributes.get_ints("perm", ())) == (0, 1, 4, 2, 3):
            return _Twin(operand(node), row_shape(result)[1:]) if row_shape(result) else None
        if node.op_type == "Mul" and _is_outer_product(node):
            factors = (self._last(operand(node, index), row_shape(operand(node, index))) for index in (0, 1))
            return _Twin(editor.add("Mul", *factors), row_shape(result))

        frames = {self._twins[value].frame for value in node.inputs if value in self._twins}
        if len(frames) != 1 or (leading := _leading_sizes(result, frame := frames.pop())) is None:
            return None
        if node.op_type == "Reshape":
            return _Twin(editor.add("Reshape", self._last(operand(node), frame), _moved_sizes(result, frame)), frame)
        if node.op_type == "Slice":
            blind = (taken := slice_range(node)) is not None and taken[0] <= len(leading)
        elif node.op_type == "Concat":
            blind = 0 < node.attributes.get_int("axis", 0) <= len(leading)
            blind &= all(value in self._twins for value in node.inputs)
        else:
            blind = node.op_type in _ELEMENTWISE and all(self._suits(x, result, frame) for x in node.inputs)
        if not blind:
            return None
        return _Twin(editor.repeat(node, *(self._moved_operand(value, frame) for value in node.inputs))[0], frame)

    def _suits(self, value: ir.Value | None, result: ir.Value, frame: tuple[int, ...]) -> bool:
        """Whether an elementwise input is channels-last, can become so at no cost, or is the same at every pixel."""
        if value is None or value.shape is None:
            return False
        if value in self._twins:
            return len(row_shape(value)) == len(row_shape(result))
        if _is_movable_state(value):
            return row_shape(value)[-3:] == frame
        return len(value.shape) == 0 or (row_shape(result)[-3:] == frame and row_shape(value)[-2:] == (1, 1))

    def _moved_operand(self, value: ir.Value | None, frame: tuple[int, ...]) -> ir.Value | None:
        if value in self._twins:
            return self._twins[value].value
        if value is not None and _is_movable_state(value):
            # Only the graph reads its state, so the stored layout is free to change.
            self._describe(value, value, frame)
            self._moved_states[next_of(str(value.name))] = frame
        elif value is not None and row_shape(value)[-3:] == (frame[0], 1, 1):
            return self._editor.add("Reshape", value, _moved_sizes(value, (frame[0], 1, 1)))
        return value

    def _convolve_over_time(self, convolution: _Temporal) -> None:
        reader, result, weight, bias = convolution
        clip = operand(reader)
        editor, (_, channels, *side) = self._editor, row_shape(clip)
        pads = [0, *(size // 2 for size in weight.shape[3:])] * 2
        layer = between_transposes(editor, "Conv", self._last(clip, (channels, *side)), weight, bias, rank=5, pads=pads)
        frame = (len(weight), *side)
        self._adopt(result, _Twin(editor.add("Reshape", layer, _moved_sizes(result, frame)), frame))

    def _average_frames(self, node: ir.Node) -> None:
        source, result = operand(node), node.outputs[0]
        twin = self._twins.get(source)
        if twin and row_shape(source)[-3:] == twin.frame and row_shape(result) == (*row_shape(source)[:-2], 1, 1):
            channels, height, width = twin.frame
            over_time = consumers(result, "ReduceMean")
            if over_time and row_shape(over_time[0].outputs[0]) == (1, channels, 1, 1):  # the step as one tall frame
                result, height = over_time[0].outputs[0], height * row_shape(source)[0]
            means = average_colours(self._editor, twin.value, (channels, height, width))
            if means is not None:
                self._editor.replace(result, self._editor.add("Reshape", means, _sizes(result)))


def _unfold(node: ir.Node) -> _Temporal | None:
    """The 3-D convolution that the exporter folded into this 2-D one for the CPU, if it did."""
    weight, bias = (array_of(value) for value in (*node.inputs, None)[1:3])
    if weight is None or bias is None or row_shape(operand(node))[1:] != row_shape(node.outputs[0])[1:]:
        return None
    groups = node.attributes.get_int("group", 1)
    before = producers(operand(node), *(("Reshape", "MatMul", "Reshape") if groups > 1 else ("Reshape",)))
    if not before or weight.ndim != 4 or len(shape := row_shape(operand(before[-1]))) != 4:
        return None
    steps, channels, *side = shape
    if steps == 1 or row_shape(operand(node)) != (steps * channels, *side):
        return None
    if groups == 1:
        kernel = weight.reshape(-1, steps, channels, *weight.shape[2:]).swapaxes(1, 2)
        return _Temporal(before[-1], node.outputs[0], kernel, bias)

    # Winograd's form: result = gather @ convolve_each(spread @ clip), which is linear in the groups' kernels.
    after = consumers(node.outputs[0], "Reshape", "MatMul")
    spread, gather = constant_input(before[1]), constant_input(after[1]) if after else None
    if not after or spread is None or gather is None or groups != steps:
        return None
    taps = steps - len(gather) + 1
    shares = [row[:, None].astype(np.float64) * spread[:, first : first + taps] for first, row in enumerate(gather)]
    kernels = weight.reshape(groups, -1, *weight.shape[1:])
    kernel = np.einsum("gt,gochw->octhw", np.mean(shares, 0), kernels).astype(weight.dtype)
    return _Temporal(before[-1], after[1].outputs[0], kernel, gather[0] @ bias.reshape(groups, -1))


def _is_outer_product(node: ir.Node) -> bool:
    """Of a column and a row for each channel, which are far smaller to transpose than their product."""
    shape = row_shape(node.outputs[0])
    factors = [row_shape(operand(node, index)) for index in (0, 1)]
    return len(shape) == 3 and factors == [(*shape[:2], 1), (shape[0], 1, shape[2])]


def _is_movable_state(value: ir.Value) -> bool:
    return value.is_graph_input() and is_state(str(value.name)) and len(value.consumers()) == 1


def _leading_sizes(value: ir.Value, frame: tuple[int, ...]) -> tuple[int, ...] | None:
    """The sizes between the batch axis and the frame, which may be flattened. None if there is no such frame."""
    shape = row_shape(value)
    if shape[-3:] == frame:
        return shape[:-3]
    return shape[:-1] if shape[-1:] == (math.prod(frame),) else None


def _sizes(value: ir.Value) -> list[int]:
    return [-1, *row_shape(value)]


def _moved_sizes(value: ir.Value, frame: tuple[int, ...]) -> list[int]:
    return [-1, *(_leading_sizes(value, frame) or ()), *frame[1:], frame[0]]
