"""Building, checking, caching and exporting engines, against the stand-in."""

import json
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

from rppg_edge.cli import cli
from rppg_edge.engines.check import TOLERANCES, check_engine
from rppg_edge.engines.cuda.engine_cache import EngineCache, export_engine
from rppg_edge.engines.cuda.engine_file import record_path
from rppg_edge.engines.cuda.rewrites import graph_for_tensorrt
from rppg_edge.engines.manifest import METADATA_KEY, read_manifest
from rppg_edge.engines.select import find_model, open_engine
from rppg_edge.errors import BackendError, InputError, ModelError
from rppg_edge.support.files import cache_dir
from tests.gpu import stand_in


@pytest.fixture(autouse=True)
def two_batch_sizes(host_gpu, monkeypatch):
    """Each build checks every size, and wide ones are slow on a CPU."""
    monkeypatch.setattr("rppg_edge.engines.cuda.batches.BATCH_SIZES", (1, 2))


def reopen(path):
    with open_engine(path, "tensorrt") as engine:
        assert check_engine(engine) < TOLERANCES[engine.manifest.precision]
        return engine.record


def cached(pattern="*.engine"):
    return list(cache_dir("engines").glob(pattern))


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def test_an_engine_is_built_once_whatever_the_file_is_called(lab, model, tmp_path, host_gpu):
    reopen(model("lite"))
    reopen(shutil.copy(model("lite"), tmp_path / "renamed.onnx"))
    export_engine(model("lite"), tmp_path / "lite.engine")
    assert len(lab.builds) == 1
    assert not host_gpu.open_gpus


@pytest.mark.parametrize("change", ["model", "tensorrt", "gpu", "plugin"])
def test_a_change_that_matters_builds_anew(lab, model, monkeypatch, host_gpu, change):
    path = model("tda-phys" if change == "plugin" else "lite")
    lab.install_plugin()
    reopen(path)
    before = len(lab.builds)
    if change == "model":
        path = model("up-phys")
    elif change == "tensorrt":
        monkeypatch.setattr(stand_in, "__version__", "11.4.0.106")
    elif change == "gpu":
        monkeypatch.setattr(host_gpu, "name", "Another")
    else:
        lab.install_plugin(b"a newer library")
    reopen(path)
    assert len(lab.builds) == 2 * before
    # Timings carry over between models, but not to another TensorRT or GPU.
    assert bool(lab.builds[before].timings) == (change in ("model", "plugin"))


@pytest.mark.parametrize(
    "damage",
    [
        lambda lab, path: flip_a_bit(path),
        lambda lab, path: path.write_bytes(b""),
        lambda lab, path: flip_a_bit(record_path(path)),
        lambda lab, path: record_path(path).write_text("[]"),
        lambda lab, path: record_path(path).unlink(),
        lambda lab, path: setattr(lab, "unloadable_builds", 1),
        lambda lab, path: (path.unlink(), flip_a_bit(cached("*.timings")[0])),
    ],
)
def test_a_damaged_cache_is_rebuilt(lab, model, damage):
    reopen(model("lite"))
    damage(lab, cached()[0])
    reopen(model("lite"))
    reopen(model("lite"))
    assert len(lab.builds) == 2


@pytest.mark.parametrize(
    ("fault", "error", "words"),
    [
        ("wrong", ModelError, "wrong answers on tensorrt"),
        ("wrong in wide batches", ModelError, "wrong answers on tensorrt"),
        ("unbuildable", BackendError, r"\(Could not find any implementation for node 7\)"),
    ],
)
def test_a_failed_engine_is_neither_cached_nor_written(lab, model, tmp_path, host_gpu, fault, error, words):
    lab.faults["fold"] = fault
    (output := tmp_path / "lite.engine").write_bytes(b"an earlier engine")
    with pytest.raises(error, match=words):
        export_engine(model("lite"), output)
    assert output.read_bytes() == b"an earlier engine"
    assert not cached() and not host_gpu.open_gpus


def test_an_exported_engine_runs_alone_but_only_where_it_was_built(lab, model, tmp_path, monkeypatch):
    record = export_engine(model("up-phys"), output := tmp_path / "model.engine")
    shutil.rmtree(cache_dir("engines"))
    assert reopen(output) == record
    assert stand_in.Runtime(None).deserialize_cuda_engine(output.read_bytes()), "it is a plain plan"
    monkeypatch.setattr(stand_in, "__version__", "10.13.2")
    with pytest.raises(ModelError, match=r"built for TensorRT 10\.3\.0 .* not TensorRT 10\.13\.2"):
        reopen(output)
    stored = json.loads(record_path(output).read_text())
    record_path(output).write_text(json.dumps(stored | {"format_version": 2}))
    with pytest.raises(ModelError, match="upgrade rppg-edge"):
        reopen(output)


def test_an_fp32_file_keeps_its_precision_unless_fp16_is_asked_for(lab, model, tmp_path):
    for precision, expected in ((None, np.float32), ("fp16", np.float16)):
        record = export_engine(model("lite"), tmp_path / "lite.engine", precision)
        assert f"lite in {precision or 'fp32'} for" in record.describe()
        assert reopen(tmp_path / "lite.engine").manifest.precision == (precision or "fp32")
        graph = onnx.shape_inference.infer_shapes(lab.builds[-1].model).graph
        types = {value.name: value.type.tensor_type.elem_type for value in graph.value_info}
        first_layer = next(node for node in graph.node if node.op_type == "Conv")
        assert onnx.helper.tensor_dtype_to_np_dtype(types[first_layer.output[0]]) == expected
        stored = {tensor.name for tensor in graph.initializer}
        assert all(node.input[1] in stored for node in graph.node if node.op_type == "Conv"), "weights come from a Cast"


def test_converted_weights_that_had_a_side_file_get_another(lab, model, tmp_path):
    graph, path = onnx.load(model("lite")), tmp_path / "model.onnx"
    manifest = replace(read_manifest(model("lite")), weights_file="model.weights", checksum=None)
    onnx.helper.set_model_props(graph, {METADATA_KEY: manifest.to_json()})
    onnx.save(graph, path, save_as_external_data=True, location="model.weights")
    (tmp_path / "scratch").mkdir()
    converted = graph_for_tensorrt(path, half=True, side_file=tmp_path / "scratch/fp16.weights")
    assert len(converted) < (tmp_path / "scratch/fp16.weights").stat().st_size
    assert export_engine(path, tmp_path / "model.engine", "fp16").check_error < TOLERANCES["fp16"]
    assert {entry.suffix for entry in cached("*")} == {".engine", ".json", ".timings"}


def test_the_gpus_context_lives_from_building_an_engine_to_loading_it(lab, model, host_gpu, monkeypatch):
    holders, close = [], host_gpu.close
    monkeypatch.setattr(
        host_gpu, "close", lambda gpu: (close(gpu), holders.append((len(lab.builds), len(gpu.open_gpus))))
    )
    with open_engine(model("lite"), "tensorrt"):
        after_build = [count for builds, count in holders if builds]
        assert after_build and min(after_build) > 0


@pytest.mark.parametrize(
    ("name", "options", "error", "words"),
    [
        ("up-phys", {"precision": "fp32"}, InputError, "export its checkpoint in fp32"),
        ("up-phys", {"cdc": "plugin"}, InputError, "no difference convolution"),
        ("lite", {"cdc": "plugin"}, InputError, "--precision fp16"),
        ("tda-phys", {"cdc": "plugin"}, BackendError, "rppg-edge build-plugin"),
    ],
)
def test_what_cannot_be_built_is_refused_before_building(lab, model, tmp_path, name, options, error, words):
    with pytest.raises(error, match=words):
        export_engine(model(name), tmp_path / "model.engine", **options)
    assert not lab.builds


@pytest.mark.parametrize(
    ("cdc", "faults", "built", "kept"),
    [
        (None, {"fold": "slow"}, ["fold", "plugin"], "plugin"),
        (None, {"plugin": "slow"}, ["fold", "plugin"], "fold"),
        (None, {"plugin": "wrong"}, ["fold", "plugin"], "fold"),
        (None, {"fold": "unbuildable"}, ["fold", "plugin"], "plugin"),
        ("fold", {"fold": "slow"}, ["fold"], "fold"),
        ("plugin", {"plugin": "slow"}, ["plugin"], "plugin"),
    ],
)
def test_cdc_keeps_the_form_asked_for_or_else_the_faster_right_one(
    lab, model, tmp_path, caplog, monkeypatch, cdc, faults, built, kept
):
    monkeypatch.setattr(time, "perf_counter", lambda: lab.clock_s)
    lab.install_plugin()
    lab.faults = faults
    record = export_engine(model("tda-phys"), tmp_path / "model.engine", cdc=cdc)
    assert [build.form for build in lab.builds] == built
    assert bool(record.plugin_sha256) == (kept == "plugin")
    assert ("Not using --cdc" in caplog.text) == ("slow" not in faults.values())
    if len(record.step_ms) == 2:
        assert f"1.00 ms a step with --cdc {kept}; --cdc {next(iter(faults))} took 5.00 ms" in record.describe()


def test_a_plugin_engine_has_the_node_for_every_layer_and_needs_the_same_plugin(lab, model, tmp_path):
    lab.install_plugin()
    export_engine(model("tda-phys"), output := tmp_path / "model.engine", cdc="plugin")
    nodes = lab.builds[0].model.graph.node
    assert not [node for node in nodes if node.op_type == "Conv"]
    assert [len(node.input) for node in nodes if node.domain] == [3, 4, 3, 4]  # the expansions add the residual
    lab.plugin_loaded = False  # as in a new process
    reopen(output)
    lab.install_plugin(b"another library")
    with pytest.raises(ModelError, match="another plugin"):
        reopen(output)


def test_without_a_built_plugin_the_plain_convolution_is_used(lab, model):
    assert reopen(model("tda-phys")).plugin_sha256 is None
    assert [build.form for build in lab.builds] == ["fold"]


def test_weights_in_a_side_file_are_found(lab, model, tmp_path):
    onnx.save(onnx.load(model("tda-phys")), path := tmp_path / "model.onnx", save_as_external_data=True)
    lab.install_plugin()
    EngineCache(path).open(lambda built: None)
    assert [build.form for build in lab.builds] == ["fold", "plugin"]


def test_the_command_builds_from_a_checkpoint(lab, tmp_path):
    checkpoint, output = find_model("lite", ".safetensors"), tmp_path / "lite.engine"
    options = ["--format", "tensorrt", "--precision", "fp16", "-o", str(output)]
    result = CliRunner().invoke(cli, ["export", str(checkpoint), *options], catch_exceptions=False)
    assert "lite in fp16 for TensorRT 10.3.0" in result.output
    assert reopen(output).manifest.precision == "fp16"
    assert CliRunner().invoke(cli, ["export", "lite", "-o", str(output)]).exit_code == 0, "it replaces its own output"


def test_the_command_builds_from_an_onnx_file_without_torch(lab, model, tmp_path):
    program = """
import sys
sys.modules["torch"] = None
from rppg_edge.cli import main
from rppg_edge.engines.cuda import device
from tests.gpu import host_gpu, stand_in
sys.modules["tensorrt"], device.Gpu, device.driver_problem = stand_in, host_gpu.HostGpu, lambda: None
stand_in._reset()
main()
"""
    arguments = ["export", model("lite"), "--format", "tensorrt", "--precision", "fp16", "-o", tmp_path / "a.engine"]
    subprocess.run([sys.executable, "-c", program, *arguments], cwd=Path(__file__).parents[2], check=True)
    assert reopen(tmp_path / "a.engine").manifest.precision == "fp16"
