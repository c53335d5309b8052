"""FP16 from an FP32 graph, for a device that has neither the checkpoint nor torch."""

import numpy as np
import onnx_ir as ir

from rppg_edge.engines.cuda.rewrites.editor import Editor, is_constant

_FLOAT, _HALF = ir.DataType.FLOAT, ir.DataType.FLOAT16
_LAYER_WEIGHTS = 1500  # a product with fewer is a colour mix or a read-out, which is cheap and needs its precision
# These stay in FP16 where all their inputs are. The rest, among them statistics, pooling and state, keep FP32.
_FOLLOWERS = (
    *("Reshape", "Transpose", "Slice", "Split", "Gather", "Concat", "LayerNormalization", "MatMul"),
    *("Add", "Mul", "Div", "Relu", "Elu", "Erf", "Sigmoid", "Softmax"),
)


def compute_in_half(editor: Editor) -> None:
    """Run each layer, and what follows directly from it, in FP16. Inputs and outputs keep their types."""
    halves: dict[ir.Value, ir.Value] = {}

    def half(value: ir.Value | None) -> ir.Value | None:
        if value is None or value.dtype != _FLOAT:
            return value
        if value in halves:
            return halves[value]
        if (weights := value.const_value) is not None:
            # Not a Cast, which TensorRT's parser would take for weights that change. Lazily, since they may be 4 GB.
            shape = ir.Shape(weights.shape.numpy())
            narrowed = ir.LazyTensor(lambda: ir.tensor(weights.numpy().astype(np.float16)), _HALF, shape)
            halves[value] = editor.initializer(narrowed)
            return halves[value]
        cast = editor.add("Cast", value, to=int(_HALF))
        cast.shape, cast.dtype = value.shape, _HALF
        return cast

    for node in editor.visit():
        floats = [value for value in node.inputs if value is not None and value.dtype == _FLOAT]
        computed = [value for value in floats if not is_constant(value)]
        weight_count = sum(value.const_value.size for value in floats if value.const_value is not None)
        layer = node.op_type in ("Conv", "MatMul", "Gemm") and weight_count >= _LAYER_WEIGHTS
        if layer or (node.op_type in _FOLLOWERS and computed and all(value in halves for value in computed)):
            for original, result in zip(node.outputs, editor.repeat(node, *map(half, node.inputs)), strict=True):
                result.shape, result.dtype = original.shape, _HALF
                widened = editor.add("Cast", result, to=int(_FLOAT))
                editor.replace(original, widened)
                halves[widened] = result
