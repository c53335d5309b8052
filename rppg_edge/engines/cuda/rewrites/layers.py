"""2-D layers on channels-last maps, (N, H, W, C), each in the form that runs fastest.

In that layout, pixels that are side by side read at no cost as one pixel with more channels. Every form here uses this.
"""

import numpy as np
import onnx_ir as ir

from rppg_edge.engines.cuda.rewrites.editor import Editor, Operand, array_of, operand, row_shape

_ALIGNED_CHANNELS = 8  # what tensor cores load at once
_FEW_CHANNELS = 4


def between_transposes(
    editor: Editor, op_type: str, maps: ir.Value, *operands: Operand, rank: int = 4, **attributes: object
) -> ir.Value:
    """ONNX Runtime cancels these transposes against those around its own channels-last kernels."""
    first = editor.add("Transpose", maps, perm=[0, rank - 1, *range(1, rank - 1)])
    return editor.add("Transpose", editor.add(op_type, first, *operands, **attributes), perm=[0, *range(2, rank), 1])


def apply_layer(editor: Editor, node: ir.Node, maps: ir.Value) -> ir.Value:
    """What a Conv or AveragePool node computes."""
    faster = None
    if operand(node).dtype == ir.DataType.FLOAT16:
        faster = (_convolve_pixel_groups if node.op_type == "Conv" else _pool_on_tensor_cores)(editor, node, maps)
    if faster is None:
        return between_transposes(editor, node.op_type, maps, *node.inputs[1:], **node.attributes)
    channels, *side = row_shape(node.outputs[0])
    return editor.add("Reshape", faster, [-1, *side, channels])


def _convolve_pixel_groups(editor: Editor, node: ir.Node, maps: ir.Value) -> ir.Value | None:
    """Three colours are too few for tensor cores, and the colours of eight pixels are enough."""
    (channels, height, width), group = row_shape(operand(node)), _ALIGNED_CHANNELS
    weight, bias = (array_of(value) for value in (*node.inputs, None)[1:3])
    if weight is None or bias is None or channels > _FEW_CHANNELS or weight.shape[1] != channels or width % group:
        return None
    rows, columns = weight.shape[2:]
    same_size = row_shape(node.outputs[0])[1:] == (height, width)
    if not same_size or tuple(node.attributes.get_ints("pads", ())) != (rows // 2, columns // 2) * 2 or columns > group:
        return None
    # Each pixel of a group gets the kernel at its own place in a row of three groups.
    wide = np.zeros((group, *weight.shape[:3], 3 * group), weight.dtype)
    for pixel in range(group):
        first = group + pixel - columns // 2
        wide[pixel, ..., first : first + columns] = weight
    wide = wide.reshape(-1, channels, rows, 3, group).transpose(0, 4, 1, 2, 3).reshape(-1, group * channels, rows, 3)
    groups = editor.add("Reshape", maps, [-1, height, width // group, group * channels])
    return between_transposes(editor, "Conv", groups, wide, np.tile(bias, group), pads=[rows // 2, 1] * 2)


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
    rows = editor.add("Reshape", maps, [-1, width * channels])
    spacing = _ALIGNED_CHANNELS  # summing only pixels this far apart keeps the product's width aligned
    sums = editor.add("MatMul", rows, np.tile(np.eye(spacing * channels, dtype=np.float32), (width // spacing, 1)))
    means = editor.add("ReduceMean", editor.add("Reshape", sums, [-1, height * spacing, channels]), [1], keepdims=0)
    return editor.add("Mul", means, np.array(spacing / width, np.float32))
