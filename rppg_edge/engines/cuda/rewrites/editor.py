"""The few graph operations that every rewrite needs."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray
from onnx_ir.passes.common import RemoveUnusedNodesPass

Operand = ir.Value | NDArray[Any] | Sequence[int] | None


class Editor:
    """Holds a model's graph. Weights in a side file stay there, unread unless a rewrite asks for them."""

    def __init__(self, source: Path | ir.Model, prefix: str = "rewritten") -> None:
        self.model = source if isinstance(source, ir.Model) else ir.load(source, format="protobuf")
        self.graph = self.model.graph
        self._names = (f"{prefix}_{number}" for number in count())
        self._cursor: ir.Node | None = None

    def visit(self, *op_types: str) -> Iterator[ir.Node]:
        """The present nodes of these types, or all, in order. Nodes added meanwhile go just before the current one."""
        for node in list(self.graph):
            if node.op_type in op_types or not op_types:
                self._cursor = node
                yield node
        self._cursor = None

    def add_node(self, op_type: str, *operands: Operand, domain: str = "", outputs: int = 1, **attrs: Any) -> ir.Node:
        inputs = [x if x is None or isinstance(x, ir.Value) else self.constant(x) for x in operands]
        node = ir.node(op_type, inputs, attrs, domain=domain, num_outputs=outputs, name=next(self._names))
        for value in node.outputs:
            value.name = next(self._names)
        if self._cursor is None:
            self.graph.append(node)
        else:
            self.graph.insert_before(self._cursor, node)
        self.graph.opset_imports.setdefault(domain, 1)
        return node

    def add(self, op_type: str, *operands: Operand, **attrs: Any) -> ir.Value:
        return self.add_node(op_type, *operands, **attrs).outputs[0]

    def repeat(self, node: ir.Node, *operands: Operand) -> Sequence[ir.Value]:
        """The same operation on other inputs."""
        return self.add_node(node.op_type, *operands, outputs=len(node.outputs), **attributes_of(node)).outputs

    def constant(self, data: NDArray[Any] | Sequence[int]) -> ir.Value:
        return self.initializer(
            ir.tensor(np.asarray(data, None if isinstance(data, np.ndarray) else np.int64, order="C"))
        )

    def initializer(self, tensor: ir.TensorProtocol) -> ir.Value:
        value = ir.Value(name=next(self._names), shape=ir.Shape(tensor.shape.numpy()), type=ir.TensorType(tensor.dtype))
        value.const_value = tensor
        self.graph.register_initializer(value)
        return value

    def replace(self, old: ir.Value, new: ir.Value) -> None:
        """Make `new` stand wherever `old` did. A graph output keeps its name."""
        if old.is_graph_output() and (new.is_graph_output() or new.producer() is None):
            new = self.add("Identity", new)
        if new.shape is None:
            new.shape, new.type = old.shape, old.type
        for node, index in old.uses():
            node.replace_input_with(index, new)
        if old.is_graph_output():
            self.replace_output(old, new)

    def replace_output(self, old: ir.Value, new: ir.Value) -> None:
        self.graph.outputs[self.graph.outputs.index(old)] = new
        name, old.name = old.name, next(self._names)
        new.name = name

    def apply(self, *rewrites: Callable[["Editor"], None], side_file: Path | None = None) -> bytes:
        """Run the rewrites in turn, and return the serialised model. With `side_file`, its weights are moved there."""
        for rewrite in rewrites:
            rewrite(self)
            self.graph.sort()  # a fused node may have come before one of its inputs, or after one of its users
            RemoveUnusedNodesPass()(self.model)
        if side_file:
            ir.external_data.unload_from_model(self.model, side_file.parent, side_file.name, size_threshold_bytes=1024)
        return bytes(ir.to_proto(self.model).SerializeToString())


def attributes_of(node: ir.Node) -> dict[str, Any]:
    return dict(node.attributes)


def operand(node: ir.Node, index: int = 0) -> ir.Value:
    value = node.inputs[index]
    assert value is not None
    return value


def producers(value: ir.Value | None, *op_types: str) -> list[ir.Node] | None:
    """The nodes that lead to `value` through their first computed input, nearest first, if of just these types."""
    nodes = []
    for op_type in op_types:
        node = value.producer() if value is not None else None
        if node is None or node.op_type != op_type:
            return None
        nodes.append(node)
        value = computed_input(node)
    return nodes


def consumers(value: ir.Value, *op_types: str) -> list[ir.Node] | None:
    """The nodes that follow `value`, each as the only user of the one before, if of just these types."""
    nodes = []
    for op_type in op_types:
        users = value.consumers()
        if len(users) != 1 or users[0].op_type != op_type or value.is_graph_output():
            return None
        nodes.append(users[0])
        value = users[0].outputs[0]
    return nodes


def computed_input(node: ir.Node) -> ir.Value:
    return next((x for x in node.inputs if x is not None and not is_constant(x)), operand(node))


def is_constant(value: ir.Value) -> bool:
    return _tensor_of(value) is not None


def _tensor_of(value: ir.Value | None) -> ir.TensorProtocol | None:
    """A constant's tensor, also behind the cast that makes it FP16."""
    if value is not None and (node := value.producer()) is not None and node.op_type == "Cast":
        value = node.inputs[0]
    return None if value is None else value.const_value


def array_of(value: ir.Value | None) -> NDArray[Any] | None:
    return None if (tensor := _tensor_of(value)) is None else tensor.numpy()


def constant_input(node: ir.Node) -> NDArray[Any] | None:
    return next((array_of(x) for x in node.inputs if x is not None and is_constant(x)), None)


def row_shape(value: ir.Value) -> tuple[int, ...]:
    """The sizes after the first, which alone depends on the batch. Empty if they are not known."""
    sizes = tuple(value.shape or ())[1:]
    known = tuple(size for size in sizes if isinstance(size, int))
    return known if known == sizes else ()


def slice_range(node: ir.Node) -> tuple[int, range] | None:
    """A Slice's axis and the indices that it takes there, if it cuts one axis other than the batch."""
    bounds = [array_of(value) for value in node.inputs[1:]]
    numbers = [int(bound.item()) for bound in bounds if bound is not None and bound.size == 1]
    shape = row_shape(operand(node))
    if len(numbers) != len(bounds) or len(numbers) < 3 or not 0 < numbers[2] <= len(shape):
        return None
    start, end, axis, step = (*numbers, 1)[:4]
    return axis, range(shape[axis - 1])[start:end:step]
