"""Each rewritten graph, run on the CPU, against the answers that its network gave in PyTorch."""

from collections import Counter

import numpy as np
import onnx
import pytest

from rppg_edge.engines.check import TOLERANCES, check_engine, check_stream, pulse_error
from rppg_edge.engines.cuda.rewrites import graph_for_onnxruntime
from rppg_edge.engines.manifest import read_manifest
from rppg_edge.engines.onnx_cpu import open_session, zero_inputs
from rppg_edge.engines.select import open_engine


def play(first, steady, manifest):
    """In the last of three rows, from stale state."""
    sessions = [open_session(path, threads=1, rows=3) for path in (first, steady, steady)]
    inputs = {name: value + value.dtype.type(1) for name, value in zero_inputs(sessions[0]).items()}
    names, pulses = [output.name for output in sessions[0].get_outputs()], []
    for step in check_stream(manifest.spec, len(manifest.known_pulse)):
        inputs["frames"][-1] = step
        outputs = dict(zip(names, sessions[len(pulses) % 3].run(names, inputs), strict=True))
        pulses.append(outputs.pop("pulse")[-1])
        inputs |= {name.replace("next.", "state.", 1): value for name, value in outputs.items()}
        inputs["reset"][:] = False
    return np.concatenate(pulses)


@pytest.mark.parametrize("name", ["lite", "up-phys", "tda-phys"])
def test_the_graphs_for_onnxruntime_give_the_known_answers_in_turn(model, tmp_path, name):
    manifest = read_manifest(model(name))
    (first := tmp_path / "first.onnx").write_bytes(graph_for_onnxruntime(model(name)))
    (steady := tmp_path / "steady.onnx").write_bytes(graph_for_onnxruntime(model(name), resets=False))
    assert pulse_error(play(first, steady, manifest), manifest.known_pulse) < TOLERANCES[manifest.precision] / 10
    assert "Where" not in [node.op_type for node in onnx.load(steady).graph.node]


def test_every_transformer_block_is_fused(model):
    graph = onnx.load_from_string(graph_for_onnxruntime(model("tda-phys"))).graph
    counts = Counter(node.op_type for node in graph.node)
    assert (counts["Attention"], counts["BiasGelu"], counts["SkipLayerNormalization"]) == (9, 9, 18)
    assert not counts["Softmax"] + counts["Erf"]


def test_up_phys_gets_its_3d_convolutions_back_and_keeps_its_state_channels_last(model):
    graph = onnx.load_from_string(graph_for_onnxruntime(model("up-phys"))).graph
    ranks = {tensor.name: len(tensor.dims) for tensor in graph.initializer}
    assert sum(node.op_type == "Conv" and ranks[node.input[1]] == 5 for node in graph.node) == 10
    assert not any("active" in node.input for node in graph.node)
    shapes = {entry.name: [size.dim_value for size in entry.type.tensor_type.shape.dim] for entry in graph.input}
    assert shapes["state.loop1a"][1:] == [2, 16, 16, 8]


@pytest.mark.parametrize("name", ["up-phys", "tda-phys"])
def test_the_fp16_graphs_also_run_in_numpy(model, name):
    with open_engine(model(name), "numpy") as engine:
        assert check_engine(engine) < TOLERANCES["fp16"] / 10
