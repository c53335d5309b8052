"""The plugin's ONNX node."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

from rppg_edge.engines.cuda.plugin import PLUGIN_NAME, PLUGIN_NAMESPACE, PLUGIN_VERSION
from rppg_edge.engines.cuda.plugin.weights import pack_weights
from rppg_edge.errors import ModelError

MAX_COLUMNS = 32
OPSET = helper.make_opsetid(PLUGIN_NAMESPACE, 1)


def make_node(
    name: str,
    tokens: str,
    output: str,
    weight: ArrayLike,
    bias: ArrayLike,
    grid: Sequence[int],
    residual: str | None = None,
) -> tuple[NodeProto, list[TensorProto]]:
    """The node for `output = relu(conv3d(tokens, weight) + bias) [+ residual]`, and its two initializers.

    `tokens`, `residual` and `output` name FP16 tensors (batch, frames * rows * columns, channels), and `grid` is
    (frames, rows, columns). `weight` (out, in, 3, 3, 3) and `bias` (out,) have the difference term and the batch
    norm folded in. The model must also import `OPSET`.
    """
    frames, rows, columns = (int(size) for size in grid)
    if min(frames, rows, columns) < 1 or columns > MAX_COLUMNS:
        raise ModelError(
            f"the plugin takes a token grid 1 to {MAX_COLUMNS} columns wide, "
            f"not {frames}x{rows}x{columns}; use --cdc fold"
        )
    packed = pack_weights(weight)
    offsets = np.asarray(bias, np.float32)
    if offsets.shape != np.shape(weight)[:1]:
        raise ModelError(f"a kernel of shape {np.shape(weight)} needs one bias per output channel, not {offsets.shape}")

    constants = [numpy_helper.from_array(packed, f"{name}.weights"), numpy_helper.from_array(offsets, f"{name}.bias")]
    node = helper.make_node(
        PLUGIN_NAME,
        [tokens, *(constant.name for constant in constants), *([residual] if residual else [])],
        [output],
        name=name,
        domain=PLUGIN_NAMESPACE,
        plugin_version=PLUGIN_VERSION,
        plugin_namespace=PLUGIN_NAMESPACE,
        frames=frames,
        rows=rows,
        columns=columns,
        has_residual=int(bool(residual)),
    )
    return node, constants
