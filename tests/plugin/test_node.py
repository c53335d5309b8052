import numpy as np
import onnx
import pytest
import torch

from benchmarks.gpu.tdconv_reference import Layer, relative_error, unpack
from rppg_edge.engines.cuda.plugin.node import OPSET, make_node
from rppg_edge.engines.cuda.plugin.weights import pack_weights
from rppg_edge.errors import ModelError


@pytest.mark.parametrize(("outs", "ins"), [(8, 8), (128, 64), (136, 72), (384, 128), (16, 200)])
def test_every_weight_lies_at_its_documented_place_among_zeros(outs, ins):
    weight = np.random.default_rng(0).uniform(1, 2, (outs, ins, 3, 3, 3))
    packed = pack_weights(weight)
    np.testing.assert_array_equal(unpack(packed, outs, ins), weight.astype(np.float16))
    assert np.count_nonzero(packed) == weight.size


@pytest.mark.parametrize("variant", ["temporal", "full"])
def test_the_nodes_constants_give_the_two_convolutions(variant):
    torch.manual_seed(0)
    layer = Layer.random((3, 4, 5), 24, 40, variant)
    tokens = layer.random_tokens(2, 24)
    _, constants = make_node("n", "x", "y", *(part.numpy() for part in layer.folded()), layer.grid)
    packed, bias = map(onnx.numpy_helper.to_array, constants)
    weight, bias = (torch.tensor(array).double() for array in (unpack(packed, 40, 24), bias))
    output = torch.conv3d(tokens.double().mT.unflatten(2, layer.grid), weight, bias, padding=1).relu().flatten(2).mT
    assert relative_error(output, layer.published(tokens)) < 1e-3


def test_the_node_is_valid_onnx():
    node, constants = make_node("n", "x", "y", np.ones((8, 8, 3, 3, 3)), np.ones(8), np.array([2, 3, 4]), "skip")
    x, skip, y = (
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT16, ["batch", 24, 8])
        for name in ("x", "skip", "y")
    )
    graph = onnx.helper.make_graph([node], "g", [x, skip], [y], constants)
    onnx.checker.check_model(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 18), OPSET]))
    assert list(node.input) == ["x", "n.weights", "n.bias", "skip"]


@pytest.mark.parametrize(
    ("weight", "outs", "grid", "cause"),
    [
        (np.ones((8, 12, 3, 3, 3)), 8, (8, 4, 4), "multiples of 8.*--cdc fold"),
        (np.ones((8, 8200, 3, 3, 3), np.float16), 8, (8, 4, 4), "up to 8192.*--cdc fold"),
        (np.ones((8, 8, 1, 3, 3)), 8, (8, 4, 4), "3x3x3.*--cdc fold"),
        (np.ones((8, 8, 3, 3, 3)), 8, (8, 4, 33), "32 columns.*--cdc fold"),
        (np.ones((8, 8, 3, 3, 3)), 16, (8, 4, 4), "one bias per output channel"),
        (np.full((8, 8, 3, 3, 3), 1e5), 8, (8, 4, 4), "not finite in FP16"),
    ],
)
def test_refuses_what_the_kernel_cannot_run(weight, outs, grid, cause):
    with pytest.raises(ModelError, match=cause):
        make_node("n", "x", "y", weight, np.ones(outs), grid)
