"""Rewrites that spare kernels: launching them is most of one face's step, and compiling them most of the start."""

import math

import onnx_ir as ir
from onnx_ir.passes.common import ShapeInferencePass

from rppg_edge.engines.cuda.rewrites.editor import Editor, array_of, operand, producers, row_shape

_POOLED_CHANNELS = 16  # with fewer, this is not a feature map, and a pool would leave the GPU idle
_FUSED_BIAS_OUTPUTS = 500_000


def assume_active(editor: Editor) -> None:
    """A batch holds only rows that advance, so nothing has to choose between the new state and the old."""
    _assume(editor, "active", True)


def assume_no_reset(editor: Editor) -> None:
    """Which holds for all but a face's first step."""
    _assume(editor, "reset", False)


def _assume(editor: Editor, flag: str, truth: bool) -> None:
    for node in editor.visit("Where"):
        condition, chosen = operand(node), operand(node, 1 if truth else 2)
        while reshaped := producers(condition, "Reshape"):
            condition = operand(reshaped[0])
        if condition.name == flag and row_shape(chosen) == row_shape(node.outputs[0]):
            editor.replace(node.outputs[0], chosen)


def multiply_pointwise_convolutions(editor: Editor) -> None:
    """A 1-D convolution of width one is a matrix product, which needs no change of layout around it."""
    for node in editor.visit("Conv"):
        weight, attributes = array_of(node.inputs[1]), node.attributes
        plain = attributes.get_int("group", 1) == 1 and not any(attributes.get_ints("pads", ()))
        if weight is None or weight.shape[2:] != (1,) or not plain or set(attributes.get_ints("strides", ())) - {1}:
            continue
        result = editor.add("MatMul", editor.add("Transpose", node.inputs[0], perm=[0, 2, 1]), weight[..., 0].T)
        if len(node.inputs) > 2:
            result = editor.add("Add", result, node.inputs[2])
        editor.replace(node.outputs[0], editor.add("Transpose", result, perm=[0, 2, 1]))


def pool_rows_and_columns(editor: Editor) -> None:
    """The maximum or mean along one side of a map is one launch as a pool, and three or four as a reduction."""
    for node in editor.visit("ReduceMax", "ReduceMean"):
        axes, shape = array_of((*node.inputs, None)[1]), row_shape(operand(node))
        if axes is None or axes.tolist() not in ([2], [3]) or len(shape) != 3 or shape[0] < _POOLED_CHANNELS:
            continue
        window = [size if axis in axes else 1 for axis, size in enumerate(shape[1:], 2)]
        pool = "MaxPool" if node.op_type == "ReduceMax" else "AveragePool"
        pooled = editor.add(pool, operand(node), kernel_shape=window)
        pooled.type = operand(node).type
        pooled.shape = ir.Shape([None, shape[0], shape[1] // window[0], shape[2] // window[1]])
        editor.replace(node.outputs[0], editor.add("Reshape", pooled, [-1, *row_shape(node.outputs[0])]))


def separate_small_biases(editor: Editor) -> None:
    """To fuse a bias cuDNN compiles a kernel, which delays the start and is slower unless the output is large."""
    ShapeInferencePass(check_type=False, strict_mode=False)(editor.model)
    for node in editor.visit("Conv"):
        bias, shape = array_of((*node.inputs, None)[2]), row_shape(node.outputs[0])
        if bias is not None and shape and math.prod(shape) < _FUSED_BIAS_OUTPUTS:
            offsets = bias.reshape(-1, *[1] * (len(shape) - 1))
            editor.replace(node.outputs[0], editor.add("Add", *editor.repeat(node, *node.inputs[:2]), offsets))
