"""2-D layers on channels-last maps, (N, H, W, C), each in the form that runs fastest.

In that layout, pixels that are side by side read at no cost as one pixel with more channels. Every form here uses this.
"""

from typing import Any

import numpy as np
import onnx_ir as ir

from rppg_edge.engines.cuda.rewrites.editor import Editor, Operand, array_of, attributes_of, operand, row_shape

_ALIGNED_CHANNELS = 8  # what tensor cores load at once
_FEW_CHANNELS = 4
_GROUP_PX = 16


def between_transposes(
    editor: Editor, op_type: str, maps: ir.Value, *operands: Operand, rank: int = 4, **attributes: Any
) -> ir.Value:
    """ONNX Runtime cancels these transposes against those around its own channels-last kernels."""
    first = editor.add("Transpose", maps, perm=[0, rank - 1, *range(1, rank - 1)])
    return editor.add("Transpose", editor.add(op_type, first, *operands, **attributes), perm=[0, *range(2, rank), 1])


def apply_layer(editor: Editor, node: ir.Node, maps: ir.Value) -> ir.Value:
    """What a convolution or pool computes."""
    faster = None
    if operand(node).dtype == ir.DataType.FLOAT16 and node.op_type != "MaxPool":
        faster = (_convolve_pixel_groups if node.op_type == "Conv" else _pool_on_tensor_cores)(editor, node, maps)
    if faster is None:
        return between_transposes(editor, node.op_type, maps, *node.inputs[1:], **attributes_of(node))
    channels, *side = row_shape(node.outputs[0])
    return editor.add("Reshape", faster, [-1, *side, channels])


def _convolve_pixel_groups(editor: Editor, node: ir.Node, maps: ir.Value) -> ir.Value | None:
    """Tensor cores take 64 channels at a time, so give them the colours of a run of pixels and its margins."""
    channels, height, width = row_shape(operand(node))
    weight, bias = (array_of(value) for value in (*node.inputs, None)[1:3])
    if weight is None or bias is None or channels > _FEW_CHANNELS or weight.shape[1] != channels or width % _GROUP_PX:
        return None
    rows, columns = weight.shape[2:]
    same_size = row_shape(node.outputs[0])[1:] == (height, width)
    if not same_size or tuple(node.attributes.get_ints("pads", ())) != (rows // 2, columns // 2) * 2:
        return None
    margin = columns // 2 * channels
    span = -(-(_GROUP_PX * channels + 2 * margin) // _ALIGNED_CHANNELS) * _ALIGNED_CHANNELS
    wide = np.zeros((_GROUP_PX, len(weight), span, rows), weight.dtype)
    taps = weight.transpose(0, 3, 1, 2).reshape(len(weight), columns * channels, rows)
    for pixel in range(_GROUP_PX):
        wide[pixel, :, pixel * channels : (pixel + columns) * channels] = taps
    lines = editor.add("Reshape", maps, [-1, height, width * channels])
    lines = editor.add("Pad", lines, [0, 0, margin, 0, 0, span - _GROUP_PX * channels - margin])
    runs = editor.add("Gather", lines, np.arange(0, width, _GROUP_PX)[:, None] * channels + np.arange(span), axis=2)
    kernel = wide.reshape(-1, span, rows, 1)
    return between_transposes(editor, "Conv", runs, kernel, np.tile(bias, _GROUP_PX), pads=[rows // 2, 0] * 2)


def _pool_on_tensor_cores(editor: Editor, node: ir.Node, maps: ir.Value) -> ir.Value | None:
    """A 2x2 average as a convolution, since cuDNN's pooling reaches a fraction of the memory's speed."""
    channels, height, width = row_shape(operand(node))
    window, strides, pads = (tuple(node.attributes.get_ints(name, ())) for name in ("kernel_shape", "strides", "pads"))
    if window != (2, 2) or strides != (2, 2) or any(pads) or height % 2 or width % 2 or channels % _ALIGNED_CHANNELS:
        return None
    weight = np.tile(np.eye(channels, dtype=np.float16)[..., None, None] / 4, (1, 2, 2, 1))
    pairs = editor.add("Reshape", maps, [-1, height, width // 2, 2 * channels])
    return between_transposes(editor, "Conv", pairs, weight, strides=[2, 1])


def average_colours(editor: Editor, maps: ir.Value, frame: tuple[int, ...]) -> ir.Value | None:
    """The mean of each of a few FP32 channels, (N, C). A product sums interleaved colours faster than a reduction."""
    channels, height, width = frame
    if channels > _FEW_CHANNELS or maps.dtype != ir.DataType.FLOAT or width % _ALIGNED_CHANNELS:
        return None
    spacing = _ALIGNED_CHANNELS  # first summing only pixels this far apart keeps the larger product's width aligned
    for count, kept in ((width // spacing, spacing * channels), (height * spacing, channels)):
        terms = editor.add("Reshape", maps, [-1, count * kept])
        maps = editor.add("MatMul", terms, np.tile(np.eye(kept, dtype=np.float32), (count, 1)))
    return editor.add("Mul", maps, np.array(1 / (height * width), np.float32))
