import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from rppg_edge.cli import cli
from rppg_edge.engines.cuda import engine_cache, probe
from rppg_edge.engines.manifest import read_manifest
from rppg_edge.errors import BackendError
from rppg_edge.measuring.measurement import measure
from rppg_training.checkpoints import save_checkpoint
from rppg_training.networks.lite import Lite, LiteConfig

STORED = Path(__file__).parent / "stored"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(STORED / "format1.onnx", "m.onnx")
    shutil.copy(STORED / "format1.safetensors", "m.safetensors")


@pytest.fixture
def builds(monkeypatch):
    """Stands in for TensorRT, and lists what it was asked to build."""
    asked = []

    def export_engine(model, output, precision, cdc):
        asked.append((read_manifest(model).precision, output.name, precision, cdc))
        return SimpleNamespace(describe=lambda: "an engine")

    monkeypatch.setattr(probe, "tensorrt_problem", lambda: None)
    monkeypatch.setattr(engine_cache, "export_engine", export_engine)
    return asked


def export(arguments):
    return CliRunner().invoke(cli, ["export", *arguments.split()])


def files():
    return sorted(path.name for path in Path().iterdir())


def test_a_checkpoint_reaches_tensorrt_through_a_checked_onnx_file(builds):
    save_checkpoint(Lite(LiteConfig(dilations=(1,))), "m.safetensors")
    result = export("m.safetensors -o m.engine --precision fp16")
    assert result.exit_code == 0, result.exception
    assert "Error against PyTorch" in result.stdout and "Wrote m.engine" in result.stdout
    assert builds == [("fp16", "m.engine", "fp16", None)]
    assert files() == ["m.onnx", "m.safetensors"]


def test_an_onnx_file_goes_straight_to_tensorrt(builds):
    assert export("m.onnx -o m.plan --format tensorrt --precision fp16 --cdc plugin").exit_code == 0
    assert builds == [("fp32", "m.plan", "fp16", "plugin")]


def test_missing_tensorrt_is_reported_before_the_checkpoint_is_read(monkeypatch):
    monkeypatch.setattr(probe, "tensorrt_problem", lambda: "TensorRT is not installed")
    Path("m.safetensors").write_text("damaged")
    assert isinstance(export("m.safetensors -o m.engine").exception, BackendError)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("m.onnx -o n.onnx", 2, "already exported"),
        ("m.onnx -o m.onnx", 2, "is the source"),
        ("m.safetensors -o m.safetensors", 2, "use m.onnx"),
        ("m.safetensors -o n.onnx --format tensorrt", 2, "use n.engine"),
        ("m.safetensors -o n.engine --format onnx", 2, "use n.onnx"),
        ("m.safetensors -o n.onnx --cdc plugin", 2, "standard operators"),
        ("m.safetensors -o n.engine --cdc plugin", 2, "--precision fp16"),
        ("m.safetensors -o n.onnx --backbone-weights x.pth", 1, "no pretrained backbone"),
        ("m.safetensors -o absent/n.onnx", 2, "does not exist"),
        ("absent.pt -o n.onnx", 1, "neither a file nor"),
    ],
)
def test_mistakes_name_the_remedy_and_write_nothing(arguments, status, words):
    result = export(arguments)
    assert result.exit_code == status
    assert words in result.stderr + str(result.exception)
    assert files() == ["m.onnx", "m.safetensors"]


@pytest.mark.parametrize(("output", "own"), [("n.onnx", "n.onnx"), ("n.plan", "n.plan"), ("n.plan", "n.plan.json")])
def test_a_users_own_file_is_kept(builds, output, own):
    Path(own).write_text("mine")
    result = export(f"m.safetensors -o {output}")
    assert result.exit_code == 2 and "--overwrite" in result.stderr
    assert Path(own).read_text() == "mine" and not builds


def test_overwrite_lets_a_users_file_be_replaced(builds):
    Path("n.plan").write_text("mine")
    assert export("m.onnx -o n.plan --overwrite").exit_code == 0 and builds


def test_the_published_contrast_phys_reads_a_real_face(shared):
    result = CliRunner().invoke(cli, ["export", str(shared / "models/contrast_phys_ubfc.pt"), "-o", "real.onnx"])
    assert "Wrote real.onnx: contrast-phys, fp32, delay 0.90 s" in result.stdout
    measurement = measure(shared / "data/clips/contact.mp4", model="real.onnx", backend="onnx-cpu")
    assert measurement.heart_rate_bpm == pytest.approx(75.4, abs=2)
