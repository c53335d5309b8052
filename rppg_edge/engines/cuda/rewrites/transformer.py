"""ONNX Runtime's fused transformer operators. TensorRT finds these patterns itself, and ONNX Runtime does not."""

import numpy as np
import onnx_ir as ir

from rppg_edge.engines.cuda.rewrites.editor import (
    Editor,
    computed_input,
    constant_input,
    consumers,
    is_constant,
    operand,
    producers,
    row_shape,
)

_DOMAIN = "com.microsoft"


def fuse_attention(editor: Editor) -> None:
    """Replace each block's projection to queries, keys and values, and the attention over them, with one node."""
    for node in editor.visit("Softmax"):
        queries = producers(operand(node), "MatMul", "Mul", "Transpose", "Reshape", "Split", "Add", "MatMul")
        after = consumers(node.outputs[0], "MatMul", "Transpose", "Reshape")
        if not queries or not after or node.attributes.get_int("axis", -1) not in (-1, 3):
            continue
        scores, scaling, _, _, split, offset, projection = queries
        branches = ((computed_input(scaling), (0, 2, 1, 3)), (scores.inputs[1], (0, 2, 3, 1)))
        sources = [_source_of_heads(*branch) for branch in (*branches, (after[0].inputs[1], (0, 2, 1, 3)))]
        scale = constant_input(scaling)
        if sources != list(split.outputs) or scale is None or scale.size != 1:
            continue
        fused = editor.add(
            "Attention",
            *projection.inputs,
            _other_input(offset, projection.outputs[0]),
            domain=_DOMAIN,
            num_heads=row_shape(node.outputs[0])[0],
            scale=float(scale.item()),
        )
        editor.replace(after[-1].outputs[0], fused)


def _source_of_heads(heads: ir.Value | None, order: tuple[int, ...]) -> ir.Value | None:
    nodes = producers(heads, "Transpose", "Reshape")
    return operand(nodes[1]) if nodes and tuple(nodes[0].attributes.get_ints("perm", ())) == order else None


def fuse_gelus(editor: Editor) -> None:
    """A layer's bias and the exact GELU, x * (1 + erf(x / sqrt(2))) / 2, in one pass instead of six."""
    for node in editor.visit("Erf"):
        before, after = producers(operand(node), "Div", "Add"), consumers(node.outputs[0], "Add", "Mul", "Mul")
        if not before or not after or before[1].outputs[0] not in after[2].inputs:
            continue
        numbers = [constant_input(step) for step in (before[0], *after[:2])]
        scalars = [float(number.item()) for number in numbers if number is not None and number.size == 1]
        product = computed_input(before[1])
        bias = _other_input(before[1], product)
        if len(scalars) == 3 and np.allclose(scalars, [2**0.5, 1, 0.5], rtol=1e-3) and len(bias.shape or ()) == 1:
            editor.replace(after[2].outputs[0], editor.add("BiasGelu", product, bias, domain=_DOMAIN))


def fuse_residual_norms(editor: Editor) -> None:
    """A layer's bias, the residual sum and the next layer norm in one pass over the tokens."""
    for node in editor.visit("LayerNormalization"):
        total = operand(node)
        summing = producers(total, "Add")
        if not summing or len(row_shape(total)) != 2 or node.attributes.get_int("axis", -1) not in (-1, 2):
            continue
        skip, change = operand(summing[0]), operand(summing[0], 1)
        if len(node.inputs) != 3 or any(is_constant(value) or value.shape != total.shape for value in (skip, change)):
            continue
        bias = []
        if (biased := producers(change, "Add")) and len(change.consumers()) == 1:
            product = computed_input(biased[0])
            if (offset := _other_input(biased[0], product)).shape == ir.Shape(row_shape(total)[1:]):
                change, bias = product, [offset]
        epsilon = node.attributes.get_float("epsilon", 1e-5)
        fused = editor.add_node(
            "SkipLayerNormalization", change, skip, *node.inputs[1:], *bias, domain=_DOMAIN, outputs=4, epsilon=epsilon
        )
        fused.outputs[1].name = fused.outputs[2].name = ""  # the statistics, which are not wanted
        editor.replace(node.outputs[0], fused.outputs[0])
        editor.replace(total, fused.outputs[3])


def _other_input(node: ir.Node, value: ir.Value) -> ir.Value:
    return operand(node, int(node.inputs[0] is value))
