"""Strips a traced graph of shape arithmetic, which costs a small model as much as its layers do."""

from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray
from onnx_ir.passes import common

from rppg_edge.engines.manifest import BATCH_AXIS

_RESHAPES = ("Reshape", "Squeeze", "Unsqueeze", "Flatten")


def simplify(model: ir.Model) -> None:
    for index, node in enumerate(list(model.graph)):
        if node.op_type in _RESHAPES:
            _make_constant_reshape(model.graph, node, f"shape_{index}")
        elif node.op_type == "Where":
            _broadcast_fresh_state(model.graph, node, f"fresh_{index}")
    for value in (*model.graph.inputs, *model.graph.outputs):
        assert value.shape is not None
        value.shape = ir.Shape([BATCH_AXIS, *value.shape[1:]])
    ir.passes.Sequential(
        common.RemoveUnusedNodesPass(),
        common.DeduplicateInitializersPass(),
        common.CommonSubexpressionEliminationPass(),
    )(model)
    clear_notes(model)


def clear_notes(model: ir.Model) -> None:
    """The tracer's notes hold stack traces, and with them this machine's paths."""
    common.ClearMetadataAndDocStringPass()(model)
    outputs = (value for node in model.graph for value in node.outputs)
    for value in (*model.graph.inputs, *model.graph.initializers.values(), *outputs):
        value.metadata_props.clear()


def _make_constant_reshape(graph: ir.Graph, node: ir.Node, name: str) -> None:
    """With one dynamic axis, -1 can stand for whichever size depends on it; and a chain of reshapes is one."""
    source, shape = node.inputs[0], node.outputs[0].shape
    assert source is not None
    if shape is None or sum(not isinstance(size, int) for size in shape) > 1:
        return
    while (producer := source.producer()) is not None and producer.op_type in _RESHAPES:
        earlier = producer.inputs[0]
        assert earlier is not None
        if earlier.shape == shape:  # there and back is the border of two layers, which backends' rewrites look for
            break
        source = earlier
    sizes = np.array([size if isinstance(size, int) else -1 for size in shape], np.int64)
    node.op_type = "Reshape"
    node.attributes.clear()
    node.resize_inputs(2)
    node.replace_input_with(0, source)
    node.replace_input_with(1, _constant(graph, name, sizes))


def _broadcast_fresh_state(graph: ir.Graph, node: ir.Node, name: str) -> None:
    """In Where(reset, fresh, state) the state has the full shape, so `fresh` need not be expanded to it."""
    _, fresh, state = node.inputs
    if state is None or not state.is_graph_input() or state.shape != node.outputs[0].shape:
        return
    while fresh is not None and (producer := fresh.producer()) is not None and producer.op_type == "Expand":
        fresh = producer.inputs[0]
    if fresh is not None and producer is not None and producer.op_type == "ConstantOfShape":
        filler = producer.attributes.get_tensor("value", ir.tensor(np.zeros(1, np.float32)))
        fresh = _constant(graph, name, filler.numpy().reshape([1] * len(state.shape or ())))
    node.replace_input_with(1, fresh)


def _constant(graph: ir.Graph, name: str, array: NDArray[Any]) -> ir.Value:
    tensor = ir.tensor(array)
    value = ir.val(name, tensor.dtype, array.shape, const_value=tensor)
    graph.register_initializer(value)
    return value
