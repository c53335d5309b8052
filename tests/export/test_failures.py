"""What the exporter refuses and what it leaves on disk, with a network that is quick to trace."""

import copy
import shutil
import subprocess
import sys

import pytest
import torch

from rppg_edge.engines.check import check_engine
from rppg_edge.engines.manifest import StreamSpec
from rppg_edge.engines.select import open_engine
from rppg_edge.errors import ModelError
from rppg_export import export_onnx, exporter
from rppg_training.networks.streaming import Network


class Change(Network):
    """A weighted change from frame to frame. `fault` spoils only its exported form."""

    name, spec = "change", StreamSpec(30.0, 16, 1.0, 1, 0)

    def __init__(self, fault=None):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.linspace(0.5, 1, 768)[:, None] / 768)
        self.fault, self.exported = fault, False

    def forward(self, frames):
        raise NotImplementedError

    def step(self, frames, history):
        fault, x = self.exported and self.fault, frames.flatten(1)
        before = history.past.get("x", x) if fault == "ignores reset" else history.recall("x", x)
        history.store("x", x)
        if fault == "rounds before subtracting":
            x, before = (x + 256).half(), (before + 256).half()
        pulse = ((x - before).to(self.weight.dtype) @ self.weight).float()
        age = history.recall("age", torch.zeros_like(pulse)) + 1
        history.store("age", age)
        return pulse * (1 + (age > 300) * 0.05) if fault == "drifts" else pulse

    def for_export(self, half):
        network = copy.deepcopy(self).to(torch.float16 if half else torch.float32)
        network.exported = True
        return network


@pytest.mark.parametrize(
    ("fault", "precision"), [("drifts", "fp32"), ("ignores reset", "fp32"), ("rounds before subtracting", "fp16")]
)
def test_a_wrong_export_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch, fault, precision):
    monkeypatch.setattr(exporter, "_INLINE_WEIGHT_BYTES", 0)
    (path := tmp_path / "m.onnx").write_text("old")
    with pytest.raises(ModelError, match=r"differs from PyTorch.*nothing was written"):
        export_onnx(Change(fault), path, precision)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_large_weights_go_beside_the_model_and_are_found_again(tmp_path, monkeypatch):
    monkeypatch.setattr(exporter, "_INLINE_WEIGHT_BYTES", 0)
    (folder := tmp_path / "first").mkdir()
    network = Change().train()
    network.provenance = {"snr_db": float("nan")}
    assert export_onnx(network, folder / "m.onnx").manifest.provenance == {"snr_db": None}
    name = export_onnx(network, folder / "m.onnx", "fp16").manifest.weights_file
    assert network.training
    assert sorted(path.name for path in folder.iterdir()) == [name, "m.onnx"]

    folder = shutil.move(folder, tmp_path / "moved")
    model, weights = (folder / "m.onnx").rename(folder / "renamed.onnx"), folder / name
    assert weights.stat().st_size >= 768 * 2
    with open_engine(model) as engine:
        assert check_engine(engine) < 1e-2
    weights.write_bytes(weights.read_bytes()[::-1])
    with pytest.raises(ModelError, match="damaged"):
        open_engine(model)
    weights.unlink()
    with pytest.raises(ModelError, match=f"{name}, which is missing"):
        open_engine(model)


def test_a_command_that_loaded_triton_ends_without_a_list_of_leaks():
    pytest.importorskip("triton")
    program = "import triton; from rppg_edge.cli import main; main()"
    assert subprocess.run([sys.executable, "-c", program, "--version"], capture_output=True, check=True).stderr == b""
