import json

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from rppg_edge.errors import ModelError
from rppg_training.checkpoints import load_checkpoint, save_checkpoint
from rppg_training.networks.lite import Lite
from tests.networks.samples import noise_clip, small_up_phys, tiny_tda_phys


@pytest.fixture
def path(tmp_path):
    save_checkpoint(small_up_phys(), tmp_path / "a.safetensors")
    return tmp_path / "a.safetensors"


@torch.no_grad()
@pytest.mark.parametrize("make", [Lite, small_up_phys, lambda: small_up_phys(ram=False), tiny_tda_phys])
def test_a_network_comes_back_whole(tmp_path, make):
    network = make().eval()
    network.calibration, network.provenance = {"bias": -2.0}, {"steps": [1, 2]}
    save_checkpoint(network, tmp_path / "a.safetensors")
    loaded, clip = load_checkpoint(tmp_path / "a.safetensors"), noise_clip(32, network.spec.crop_px)
    for field in ("name", "config", "spec", "calibration", "provenance"):
        assert getattr(loaded, field) == getattr(network, field)
    assert torch.equal(loaded(clip), network(clip))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"format_version": 2}, "format 2.*upgrade"),
        ({"network": "later"}, "'later'.*upgrade"),
        ({"config": {"later": 1}}, "'later'.*upgrade"),
        ({"config": {"width": 16, "crop_px": 32}}, "another shape"),
        ({"config": None}, "damaged"),
    ],
)
def test_a_header_that_does_not_fit_is_refused(path, change, words):
    with safe_open(path, "pt") as file:
        metadata = {key: json.dumps(json.loads(text) | change) for key, text in file.metadata().items()}
    save_file(load_file(path), other := path.with_stem("b"), metadata)
    with pytest.raises(ModelError, match=words):
        load_checkpoint(other)


@pytest.mark.parametrize("size", [0, 5, 100, -1])
def test_a_file_cut_short_is_refused(path, size):
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(ModelError, match="damaged"):
        load_checkpoint(path)


def test_foreign_files_are_refused(tmp_path):
    save_file({"weight": torch.ones(2)}, tmp_path / "a.safetensors")
    with pytest.raises(ModelError, match="not an rppg-edge checkpoint"):
        load_checkpoint(tmp_path / "a.safetensors")
    torch.save({"weight": torch.ones(2)}, tmp_path / "a.pt")
    with pytest.raises(ModelError, match=r"Contrast-Phys, but another network"):
        load_checkpoint(tmp_path / "a.pt")


def test_diverged_weights_are_refused(tmp_path):
    network = small_up_phys()
    network.end.bias.data[0] = torch.nan
    save_checkpoint(network, tmp_path / "a.safetensors")
    with pytest.raises(ModelError, match=r"not finite, such as end\.bias"):
        load_checkpoint(tmp_path / "a.safetensors")


def test_pickled_code_is_not_run(tmp_path):
    class MakesFile:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"weight": MakesFile()}, tmp_path / "a.pt")
    with pytest.raises(ModelError, match="pickled code"):
        load_checkpoint(tmp_path / "a.pt")
    assert not (tmp_path / "ran").exists()
