"""Rewrites that spare kernel launches, which is where one face's step spends most of its time."""

import math

import onnx_ir as ir

from rppg_edge.engines.cuda.rewrites.editor import Editor, array_of, operand, producers, row_shape, slice_range

_MOST_PIECES = 8


def assume_active(editor: Editor) -> None:
    """A lane holds only rows that advance, so nothing has to choose between the new state and the old."""
    for node in editor.visit("Where"):
        condition = operand(node)
        if reshaped := producers(condition, "Reshape"):
            condition = operand(reshaped[0])
        if condition.name == "active" and row_shape(operand(node, 1)) == row_shape(node.outputs[0]):
            editor.replace(node.outputs[0], operand(node, 1))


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


def even_out_concats(editor: Editor) -> None:
    """ONNX Runtime joins equal parts in one launch, but uploads four tables first for unequal ones.

    A slice of the result that is one of the parts, as the next state often is, then needs no launch at all.
    """
    for node in editor.visit("Concat"):
        axis, joined = node.attributes.get_int("axis", 0), node.outputs[0]
        parts = [part for part in node.inputs if part is not None]
        if axis < 1 or not all(row_shape(part) for part in parts):
            continue
        sizes = [row_shape(part)[axis - 1] for part in parts]
        unit = math.gcd(*sizes)
        if sum(sizes) > unit * _MOST_PIECES:
            continue
        pieces = [piece for part in parts for piece in _split(editor, part, axis, unit)]
        for user in joined.consumers():
            taken = slice_range(user) if user.op_type == "Slice" else None
            for rank, piece in enumerate(pieces):
                if taken == (axis, range(rank * unit, (rank + 1) * unit)):
                    editor.replace(user.outputs[0], piece)
        editor.replace(joined, editor.repeat(node, *pieces))


def _split(editor: Editor, value: ir.Value, axis: int, unit: int) -> list[ir.Value]:
    count = row_shape(value)[axis - 1] // unit
    if count == 1:
        return [value]
    return list(editor.add_node("Split", value, outputs=count, axis=axis, num_outputs=count).outputs)
