"""Small clip networks, whose right answers are known, wrapped from ONNX files and from modules."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from click.testing import CliRunner
from torch import nn

from rppg_edge import InputError, ModelError, Monitor, open_engine
from rppg_edge.cli import cli
from rppg_edge.engines.check import check_engine
from rppg_edge.engines.cuda.rewrites import graph_for_onnxruntime
from rppg_edge.engines.manifest import read_manifest
from rppg_edge.engines.onnx_cpu import OnnxCpuEngine
from rppg_edge.painting import painted_frames
from rppg_export import ClipSpec, export_clip_network, export_onnx
from tests.gpu.conftest import host_gpu, lab  # noqa: F401

WINDOW, SIDE = 48, 8
BLOOD = np.sin(2 * np.pi * 1.25 * np.arange(240) / 30)  # two whole beats a window
VIDEO = np.broadcast_to(((180, 130, 100) * (1 - np.outer(BLOOD, [0.002, 0.005, 0.003])))[:, None, None], (240, 8, 8, 3))


def green_network(layout="ncthw", opset=18, sizes=None, last="Identity(pulse)", name="green.onnx"):
    """Minus the mean of green. It uses a step graph's own names, and has a second output."""
    sizes = {"n": 1, "c": 3, "t": WINDOW, "h": SIDE, "w": SIDE} | (sizes or {})
    text = f"""
    <ir_version: 8, opset_import: ["" : {opset}]>
    green (float[{",".join(str(sizes[axis]) for axis in layout)}] frames) => (float[] answer, float[] reset)
    <float[1,3,1,1,1] weight = {{0, -1, 0}}, int64[2] flat = {{1, -1}}>
    {{
        reset = Transpose <perm = {[layout.index(axis) for axis in "ncthw"]}> (frames)
        green = Conv(reset, weight)
        mean = AveragePool <kernel_shape = [1, {SIDE}, {SIDE}]> (green)
        pulse = Reshape(mean, flat)
        answer = {last}
    }}"""
    onnx.save(onnx.parser.parse_model(text), name)
    return name


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def export(arguments):
    return CliRunner().invoke(cli, ["export", *arguments.split()])


def play(path, video, backend="auto"):
    """The pulse, aligned with the frames, beside another face."""
    with open_engine(path, backend) as engine:
        spec, row, other = engine.manifest.spec, engine.open_row(), engine.open_row()
        steps = video[: len(video) - len(video) % spec.step_frames].astype(np.float32).reshape(-1, *spec.step_shape)
        return np.concatenate([engine.step({other: x[::-1], row: x})[row] for x in steps])[spec.delay_frames :]


@pytest.mark.parametrize(
    ("layout", "opset", "scaling", "amplitude"),
    [("ncthw", 11, "raw", 0.65), ("ntchw", 17, "unit", 0.65 / 255), ("nthwc", 20, "standardized", 0.65 / VIDEO.std())],
)
def test_each_layout_and_scaling_gives_the_pulse_at_its_size_and_time(layout, opset, scaling, amplitude):
    result = export(f"{green_network(layout, opset)} -o m.onnx --layout {layout} --input {scaling} --output pulse")
    assert "Wrote m.onnx: green, fp32, delay 0.80 s" in result.output, result.exception
    for backend in ("onnx-cpu", "numpy"):
        pulse = play("m.onnx", VIDEO, backend)
        np.testing.assert_allclose(pulse[WINDOW:] / amplitude, BLOOD[WINDOW : len(pulse)], atol=2e-3)


@pytest.mark.parametrize("window", [48, 49])
def test_differences_are_summed_into_the_pulse(window):
    source = green_network(sizes={"n": "N", "t": "T", "h": "S", "w": "S"})
    options = f"--window-frames {window} --crop-px 8 --crop-margin 1.2 --frame-rate 30"
    assert export(f"{source} -o m.onnx --input diff-normalized --output difference {options}").exit_code == 0
    assert read_manifest("m.onnx").spec.crop_margin == 1.2
    pulse, frames = play("m.onnx", VIDEO)[96:192], np.arange(96, 192)
    phase = np.angle(np.sum(pulse * np.exp(-2j * np.pi * 1.25 * frames / 30)) * 1j, deg=True)
    assert phase == pytest.approx(np.degrees(np.arctan(0.2 / 1.25)), abs=1)  # the leak's lead; a frame is 15 degrees
    assert not play("m.onnx", np.zeros_like(VIDEO)).any()


class Differences(nn.Module):
    """As published networks are: one sample fewer than frames, an adaptive pool, dropout, and several outputs."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv3d(3, 20, 3, padding=1),
            nn.BatchNorm3d(20),
            nn.Tanh(),
            nn.Dropout(),
            nn.Conv3d(20, 1, (3, 5, 5), padding=(1, 0, 0)),
        )
        self.pool = nn.AdaptiveAvgPool3d((WINDOW, 1, 1))

    def forward(self, clip):
        features = self.layers(clip.diff(dim=2))
        return self.pool(features - features.min()).view(-1, WINDOW), features


@pytest.fixture(scope="module")
def wrapped(tmp_path_factory):
    torch.manual_seed(0)
    network, path = Differences(), tmp_path_factory.mktemp("wrapped") / "m.onnx"
    clip = ClipSpec(layout="ncthw", input_scaling="raw", output_kind="pulse", window_frames=WINDOW + 1, crop_px=SIDE)
    export_clip_network(network, path, clip)
    assert network.training
    return network.eval(), path


def test_a_module_gives_its_own_answers_cross_faded(wrapped):
    network, path = wrapped
    video = np.random.default_rng(0).normal(VIDEO, 1).astype(np.float32)
    with torch.no_grad():
        clips = [torch.from_numpy(video[first : first + WINDOW + 1]).permute(3, 0, 1, 2)[None] for first in (23, 47)]
        older, newer = (answer - answer.mean() for answer in (network(clip)[0][0].numpy() for clip in clips))
    share = np.sin(np.pi * (np.arange(24) + 0.5) / 48) ** 2
    np.testing.assert_allclose(play(path, video)[47:71], older[24:] * (1 - share) + newer[:24] * share, atol=1e-5)
    assert read_manifest(path).macs_per_frame == 2 * (64 * 20 * 81 + 16 * 20 * 75)
    assert str(Path(__file__).parent).encode() not in path.read_bytes()


def test_a_wrapped_network_runs_on_the_gpu_backends_one_face_at_a_time(wrapped, lab, host_gpu):  # noqa: F811
    path = wrapped[1]
    np.testing.assert_allclose(play(path, VIDEO, "tensorrt"), play(path, VIDEO, "numpy"), atol=1e-5)
    assert export(f"{path} -o m.engine --precision fp16").exit_code == 0
    with open_engine("m.engine") as engine:
        assert (engine.batch_sizes, engine.manifest.precision) == ((1,), "fp16")
    rewritten = onnx.load_from_string(graph_for_onnxruntime(path))
    onnx.save(rewritten, "for_cuda.onnx")
    assert check_engine(OnnxCpuEngine("for_cuda.onnx")) < 1e-3


def test_a_wrapped_network_reads_a_painted_face():
    export_clip_network(green_network(), "m.onnx", ClipSpec(input_scaling="diff-normalized", output_kind="difference"))
    with Monitor("m.onnx") as monitor:
        for frame, time_s in painted_frames(72, 12, 320, 240):
            monitor.push(frame, time_s)
        assert monitor.flush()[0].heart_rate_bpm == pytest.approx(72, abs=2)


CLIP = "--input raw --output pulse"


@pytest.mark.parametrize(
    ("network", "options", "words"),
    [
        ({}, "", "made elsewhere; say how it was trained"),
        ({}, "--input raw --output rate", "pulse|difference"),
        ({}, f"{CLIP} --layout nthwc", "not an RGB clip in nthwc"),
        ({}, f"{CLIP} --window-frames 64", "both 48 and 64"),
        ({}, f"{CLIP} --frame-rate nan", "positive number"),
        ({}, f"{CLIP} --precision fp16", "-o NAME.engine"),
        ({"sizes": {"t": "T"}}, CLIP, "--window-frames"),
        ({"sizes": {"w": 16}}, CLIP, "square"),
        ({"sizes": {"n": 4}}, CLIP, "batches of 4"),
        ({"last": "Concat <axis = 0> (pulse, pulse)"}, CLIP, "one sample a frame"),
        ({"last": "Log(pulse)"}, CLIP, "NaN"),
        ({"last": "RandomNormalLike(pulse)"}, CLIP, "same answer each time"),
    ],
)
def test_mistakes_name_the_remedy_and_write_nothing(network, options, words):
    result = export(f"{green_network(**network)} -o m.onnx {options}")
    assert result.exit_code and words in result.stderr + str(result.exception)
    assert [path.name for path in Path().iterdir()] == ["green.onnx"]


def test_a_network_at_the_wrong_door_is_shown_the_right_one():
    with pytest.raises(ModelError, match=r"wrap it with `rppg-edge export"):
        open_engine(green_network())
    with pytest.raises(InputError, match="export_clip_network"):
        export_onnx(Differences(), "m.onnx")
    torch.save(Differences().state_dict(), "theirs.pth")
    assert "another network's" in str(export("theirs.pth -o m.onnx").exception)
    with pytest.raises(ModelError, match=r"cannot take \(1, 49, 3, 8, 8\) as ntchw"):
        clip = ClipSpec(layout="ntchw", input_scaling="raw", output_kind="pulse", window_frames=49, crop_px=8)
        export_clip_network(Differences(), "m.onnx", clip)
