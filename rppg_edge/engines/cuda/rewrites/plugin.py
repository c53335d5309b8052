"""Puts the plugin's node in place of each folded difference convolution."""

import math
from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from rppg_edge.engines.cuda.plugin.node import make_node
from rppg_edge.engines.cuda.rewrites.editor import Editor, array_of, consumers, operand, producers, row_shape
from rppg_edge.errors import ModelError

_TO_VOLUME, _TO_TOKENS = (0, 4, 1, 2, 3), (0, 2, 3, 4, 1)


def difference_convolutions(editor: Editor) -> Iterator[tuple[ir.Node, ir.Value, ir.Value]]:
    """Each 3x3x3 convolution with a ReLU from tokens to tokens, and its input and result, (B, T, H, W, C)."""
    for node in editor.visit("Conv"):
        before, after = producers(operand(node), "Transpose"), consumers(node.outputs[0], "Relu", "Transpose")
        if not before or not after or tuple(operand(node, 1).shape or ())[2:] != (3, 3, 3):
            continue
        orders = [tuple(transpose.attributes.get_ints("perm", ())) for transpose in (before[0], after[1])]
        geometry = {size for name in ("strides", "dilations") for size in node.attributes.get_ints(name, ())}
        plain = geometry | {node.attributes.get_int("group", 1)} == {1}
        if plain and orders == [_TO_VOLUME, _TO_TOKENS] and tuple(node.attributes.get_ints("pads", ())) == (1,) * 6:
            yield node, operand(before[0]), after[1].outputs[0]


def use_plugin(editor: Editor) -> None:
    for node, volume, result in difference_convolutions(editor):
        weight, bias = (array_of(value) for value in (*node.inputs, None)[1:3])
        if weight is None or volume.dtype != ir.DataType.FLOAT16:
            raise ModelError("the plugin needs constant weights and FP16 tokens, unlike this model; use --cdc fold")
        *grid, channels = row_shape(volume)
        residual = None
        if adding := consumers(result, "Reshape", "Add"):
            total, change = adding[1].outputs[0], adding[0].outputs[0]
            other = operand(adding[1], int(adding[1].inputs[0] is change))
            if other.shape == change.shape and row_shape(change) == (math.prod(grid), len(weight)):
                residual, result = other, total
        bias = np.zeros(len(weight)) if bias is None else bias
        template, constants = make_node(
            "tdconv", "tokens", "result", weight, bias, grid, "residual" if residual else None
        )
        tokens = editor.add(
            template.op_type,
            editor.add("Reshape", volume, [-1, math.prod(grid), channels]),
            *(ir.tensor(constant).numpy() for constant in constants),
            *([residual] if residual else []),
            domain=template.domain,
            **{attribute.name: ir.serde.deserialize_attribute(attribute) for attribute in template.attribute},
        )
        editor.replace(result, tokens if residual else editor.add("Reshape", tokens, [-1, *row_shape(result)]))
