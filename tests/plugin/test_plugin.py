"""The plugin against TensorRT's real headers and lean runtime."""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

from benchmarks.gpu.tdconv_reference import Layer, relative_error
from rppg_edge.engines.cuda.plugin import PLUGIN_NAME, PLUGIN_NAMESPACE, PLUGIN_VERSION
from rppg_edge.engines.cuda.plugin.node import make_node


@pytest.fixture(scope="module")
def library(plugin_builder):
    return plugin_builder("87")


@pytest.fixture(scope="module")
def gpu_plugin(gpu_arch, plugin_builder):
    return plugin_builder(gpu_arch)


@pytest.fixture(scope="module")
def drive(tensorrt_root, compile_program):
    program = compile_program("drive_plugin", "-isystem", tensorrt_root / "include", "-ldl")

    def run(library, folder, sizes, attributes):
        integers = [f"{name}={value}" for name, value in attributes.items() if isinstance(value, int)]
        return subprocess.run([program, library, folder, *map(str, sizes), *integers], capture_output=True, text=True)

    return run


def attributes_of(node):
    values = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
    return {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}


def small_node(residual="skip"):
    return make_node("n", "x", "y", np.ones((136, 72, 3, 3, 3)), np.ones(136), (2, 3, 5), residual)[0]


@pytest.mark.parametrize("residual", [None, "skip"])
def test_builds_stores_and_restores(drive, library, residual):
    result = drive(library, "-", (19, 30, 72, 136, 108), attributes_of(small_node(residual)))
    assert result.returncode == 0, result.stderr
    assert result.stdout.split() == [PLUGIN_NAME, PLUGIN_VERSION, PLUGIN_NAMESPACE]


@pytest.mark.parametrize(
    ("sizes", "change", "cause"),
    [
        ((1, 31, 72, 136, 108), {}, "number of tokens"),
        ((1, 30, 72, 136, 54), {}, "packed for other channel counts"),
        ((1, 30, 70, 136, 108), {}, "multiples of 8"),
        ((1, 30, 72, 136, 108), {"columns": 33}, "at most 32 columns"),
        ((1, 30, 72, 136, 108), {"rows": None}, "must each be one whole number"),
        ((1, 30, 72, 136, 108), {"frames": 0}, "must be positive"),
    ],
)
def test_tells_the_logger_why_it_refuses(drive, library, sizes, change, cause):
    result = drive(library, "-", sizes, attributes_of(small_node()) | change)
    assert result.returncode == 1
    assert f"logged: {PLUGIN_NAME}: " in result.stdout
    assert cause in result.stdout


def test_lean_runtime_creates_it_from_the_nodes_attributes(library):
    if not importlib.util.find_spec("tensorrt_lean_bindings"):
        pytest.skip("run `pip install tensorrt-lean-cu13`")
    node = small_node()
    script = Path(__file__).with_name("create_in_lean_runtime.py")
    command = [sys.executable, script, library, node.op_type, json.dumps(attributes_of(node))]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    if report["built_for"] == report["runtime"]:
        assert report["created"] == {"int32": PLUGIN_NAME, "int64": PLUGIN_NAME}
    else:
        assert f"was built for TensorRT {report['built_for']}, not {report['runtime']}" in report["refusal"]


@pytest.mark.gpu
@pytest.mark.parametrize(("batch", "ins", "outs", "residual"), [(1, 1408, 128, None), (3, 128, 1408, "skip")])
def test_enqueues_on_device_memory(gpu_plugin, drive, tmp_path, batch, ins, outs, residual):
    torch.manual_seed(0)
    layer = Layer.random((8, 16, 16), ins, outs, device="cuda")
    tokens, added = layer.random_tokens(batch, ins), layer.random_tokens(batch, outs)
    node, constants = make_node("n", "x", "y", *(part.cpu().numpy() for part in layer.folded()), layer.grid, residual)
    arrays = {constant.name: onnx.numpy_helper.to_array(constant) for constant in constants}
    arrays |= {"x": tokens.cpu().numpy(), "skip": added.cpu().numpy()}
    for index, name in enumerate(node.input):
        arrays[name].tofile(tmp_path / f"{index}.bin")

    result = drive(gpu_plugin, tmp_path, (batch, 2048, ins, outs, constants[0].dims[0]), attributes_of(node))
    assert result.returncode == 0, result.stdout + result.stderr
    output = torch.from_numpy(np.fromfile(tmp_path / "output.bin", np.float16)).view(batch, 2048, outs).cuda()
    assert relative_error(output, layer.published(tokens) + (added if residual else 0)) < 2e-3
