"""Real networks through the exporter. Tracing is slow, so each is exported once."""

from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import rppg_training
from rppg_edge.engines.check import check_engine, check_stream, pulse_error
from rppg_edge.engines.select import open_engine, shipped_models
from rppg_edge.monitor import Monitor
from rppg_edge.painting import painted_frames
from rppg_export import export_onnx
from rppg_export.reference import play_network
from rppg_training.checkpoints import load_checkpoint
from tests.networks.samples import noise_clip, small_up_phys, steady_clip, stream, tiny_tda_phys

STORED = Path(__file__).parent / "stored"


@pytest.fixture(scope="module")
def up_phys(tmp_path_factory):
    network = small_up_phys()
    network.calibration, network.provenance = {"bias": 1.5}, {"seed": 0}
    return network, export_onnx(network, tmp_path_factory.mktemp("up") / "m.onnx")


@pytest.fixture(scope="module")
def tda_phys(tmp_path_factory):
    network = tiny_tda_phys(adapters=3, crop_px=8)
    return network, export_onnx(network, tmp_path_factory.mktemp("tda") / "m.onnx", "fp16")


@pytest.fixture(params=["up_phys", "tda_phys"])
def exported(request):
    return request.getfixturevalue(request.param)


def test_the_file_describes_its_network_and_passes_its_own_check(exported):
    network, report = exported
    with open_engine(report.path, "onnx-cpu") as engine:
        assert engine.manifest == report.manifest
        for field in ("spec", "calibration", "provenance"):
            assert getattr(engine.manifest, field) == getattr(network, field)
        assert 0 < check_engine(engine) < {"fp32": 1e-3, "fp16": 2e-2}[engine.manifest.precision]
    assert report.checked_frames >= 600
    assert list(report.path.parent.iterdir()) == [report.path]


def test_the_graph_is_standard_and_lean_and_names_no_path(exported):
    path = exported[1].path
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    assert [(entry.domain, entry.version) for entry in model.opset_import] == [("", 18)]
    assert not {node.op_type for node in model.graph.node} & {"BatchNormalization", "Shape", "Expand", "If"}
    for value in (*model.graph.input, *model.graph.output):
        first, *rest = value.type.tensor_type.shape.dim
        assert first.dim_param == "batch" and all(axis.dim_value for axis in rest)
    for text in (str(Path(rppg_training.__file__).parent), str(path.parent), "site-packages", 'File "'):
        assert text.encode() not in path.read_bytes()


def test_faces_share_calls_while_they_idle_and_reset(exported):
    network, report = exported
    spec, random = network.spec, np.random.default_rng(0)
    session = onnxruntime.InferenceSession(report.path, providers=["CPUExecutionProvider"])
    # NaN shows that a reset row reads nothing of the state before it.
    states = {entry.name: np.full([3, *entry.shape[1:]], np.nan, np.float32) for entry in session.get_inputs()[3:]}
    lives, fresh = [[], [], []], np.ones(3, bool)
    for call in range(40):
        frames = noise_clip(spec.step_frames, spec.crop_px, rows=3, seed=call).numpy()
        active = random.random(3) < 0.7
        fresh[1] |= call == 20
        pulse, *following = session.run(None, {"frames": frames, "active": active, "reset": fresh} | states)
        states = dict(zip(states, following, strict=True))
        for row in np.flatnonzero(active):
            if fresh[row]:
                lives[row].append([])
            lives[row][-1].append((frames[row], pulse[row]))
        fresh &= ~active
    assert [len(row) for row in lives] == [1, 2, 1]
    for life in (life for row in lives for life in row):
        steps, pulses = zip(*life, strict=True)
        limit = {"fp32": 1e-3, "fp16": 2e-2}[report.manifest.precision]
        assert pulse_error(np.concatenate(pulses), play_network(network, steps)) < limit


@torch.no_grad()
def test_the_engine_equals_the_whole_clip_pass(up_phys):
    network, report = up_phys
    clip = steady_clip(96, 32)
    with open_engine(report.path, "onnx-cpu") as engine:
        row = engine.open_row()
        pulse = np.concatenate([engine.step({row: step.numpy()})[row] for step in clip.split(4)])
    assert pulse_error(pulse[27 + 28 :], network(clip[None])[0, 28:-27].numpy()) < 1e-3


def test_fp16_is_in_the_file_behind_fp32_inputs_and_outputs(tda_phys):
    graph = onnx.load(tda_phys[1].path).graph
    assert graph.input[0].type.tensor_type.elem_type == graph.output[0].type.tensor_type.elem_type == 1
    sizes = Counter()
    for tensor in graph.initializer:
        sizes[tensor.data_type] += np.prod(tensor.dims)
    assert sizes[onnx.TensorProto.FLOAT16] > 0.99 * sizes.total()


def test_attention_and_adapters_keep_the_patterns_that_backends_fuse(tda_phys):
    nodes = onnx.load(tda_phys[1].path).graph.node
    maker = {name: node for node in nodes for name in node.output}

    def lineage(node, length):
        parent = maker.get(node.input[0]) if node.input else None
        return [*(lineage(parent, length - 1) if parent and length > 1 else []), node.op_type]

    assert [lineage(node, 4) for node in nodes].count(["Mul", "MatMul", "Softmax", "MatMul"]) == 9
    adapter = ["Reshape", "Transpose", "Conv", "Relu", "Transpose", "Reshape"]
    assert [lineage(node, 6) for node in nodes].count(adapter) == 4


def test_a_monitor_gets_tda_phys_s_own_answers_and_no_rate_from_a_face_without_a_pulse(tda_phys, monkeypatch):
    network, report = tda_phys
    crops, pulses = [], []
    with open_engine(report.path, "onnx-cpu") as engine, Monitor(engine=engine) as monitor:

        def step(rows, real=engine.step):
            crops.extend(frames.copy() for frames in rows.values())
            answers = real(rows)
            pulses.extend(pulse.copy() for pulse in answers.values())
            return answers

        monkeypatch.setattr(engine, "step", step)
        readings = [reading for frame in painted_frames(None, 9, 320, 240) for reading in monitor.push(*frame)]
    assert sum(map(len, crops)) > 8 * network.spec.frame_rate_hz
    assert pulse_error(np.concatenate(pulses), play_network(network, crops)) < 2e-2
    assert readings[0].status == "warming_up" != readings[-1].status
    assert {reading.heart_rate_bpm for reading in readings} == {None}


@pytest.mark.parametrize("model", [STORED / "format1.onnx", *shipped_models().values()], ids=lambda path: path.stem)
def test_stored_models_and_their_checkpoints_still_give_the_same_answers(model):
    with open_engine(model, "onnx-cpu") as engine:
        assert check_engine(engine) < 1e-3
    network, known = load_checkpoint(model.with_suffix(".safetensors")), engine.manifest.known_pulse
    assert network.calibration == engine.manifest.calibration
    clip = torch.from_numpy(np.concatenate(list(check_stream(network.spec, len(known)))))
    assert pulse_error(stream(network, clip).numpy(), known) < 1e-3
