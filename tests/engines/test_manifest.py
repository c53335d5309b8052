import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from rppg_edge.engines.manifest import Manifest, read_manifest
from rppg_edge.engines.select import open_engine
from rppg_edge.errors import ModelError
from tests.engines.graphs import SPEC, write_summing_model


@pytest.fixture
def model(tmp_path):
    return write_summing_model(tmp_path / "sum.onnx", provenance={"note": "naïve\n"}, calibration={"bias": -1.5})


def test_reads_what_onnx_wrote(model):
    manifest = read_manifest(model)
    assert (manifest.model, manifest.spec, len(manifest.known_pulse)) == ("sum", SPEC, 16)
    assert (manifest.provenance, manifest.calibration) == ({"note": "naïve\n"}, {"bias": -1.5})


def test_a_file_cut_anywhere_is_refused(model):
    whole = model.read_bytes()
    for size in range(0, len(whole), 7):
        model.write_bytes(whole[:size])
        with pytest.raises(ModelError, match="rppg-edge export"):
            read_manifest(model)


def test_random_bytes_are_refused(tmp_path):
    random = np.random.default_rng(0)
    for size in random.integers(1, 3000, 200):
        (tmp_path / "x.onnx").write_bytes(random.bytes(size))
        with pytest.raises(ModelError):
            read_manifest(tmp_path / "x.onnx")


def test_any_flipped_bit_in_the_graph_is_refused(model):
    whole, graph = model.read_bytes(), onnx.load(model).graph.SerializeToString()
    start = whole.index(graph)
    for index in range(start, start + len(graph), 5):
        model.write_bytes(whole[:index] + bytes([whole[index] ^ 1]) + whole[index + 1 :])
        with pytest.raises(ModelError, match="damaged or changed"):
            open_engine(model)


def test_a_foreign_model_is_named_as_such(model):
    foreign = onnx.load(model)
    del foreign.metadata_props[:]
    onnx.save(foreign, model)
    with pytest.raises(ModelError, match="no rppg-edge manifest"):
        read_manifest(model)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    with pytest.raises(ModelError, match=r"format 2.*upgrade"):
        read_manifest(write_summing_model(tmp_path / "new.onnx", format_version=2))


def test_unknown_keys_are_ignored(model):
    stored = json.loads(read_manifest(model).to_json())
    stored["later"] = stored["spec"]["later"] = 1
    assert Manifest.from_json(json.dumps(stored), model) == read_manifest(model)


@pytest.mark.parametrize(
    "change",
    [{"spec": {}}, {"spec": vars(SPEC) | {"step_frames": 0}}, {"known_pulse": ["a"]}, {"format_version": "1"}],
)
def test_a_damaged_manifest_is_refused(model, change):
    text = json.dumps(json.loads(read_manifest(model).to_json()) | change)
    with pytest.raises(ModelError, match="damaged manifest"):
        Manifest.from_json(text, Path("m.onnx"))
