from argparse import Namespace

import huggingface_hub
import pytest
import torch
from safetensors.torch import load_file, save_file

from rppg_edge.errors import ModelError
from rppg_training.checkpoints import load_checkpoint, save_checkpoint
from rppg_training.networks.tda_phys import TdaPhys, TdaPhysConfig
from tests.networks.published import encode, native_weights, transformers_weights
from tests.networks.samples import noise_clip, tiny_tda_phys

NATIVE = native_weights()


def prefixed(prefix, weights, *extra_keys):
    return {prefix + key: tensor for key, tensor in weights.items()} | {key: torch.zeros(3) for key in extra_keys}


CLASSIFIER = {f"fc_{key}" if key.startswith("norm.") else key: tensor for key, tensor in NATIVE.items()}
DECODER = ("decoder.blocks.0.norm1.weight", "encoder_to_decoder.weight", "mask_token")
LAYOUTS = {
    "pretraining.pth": {"model": prefixed("encoder.", NATIVE, *DECODER), "args": Namespace(lr=1), "epoch": 3},
    "compiled.pth": {"model": prefixed("_orig_mod.encoder.", NATIVE, "_orig_mod.mask_token")},
    "classifier.pth": {"module": prefixed("", CLASSIFIER, "head.weight", "head.bias")},
    "backbone.pth": prefixed("backbone.", NATIVE),
    "hub.safetensors": prefixed("model.", CLASSIFIER),
    "transformers.safetensors": transformers_weights(NATIVE, bare_biases=False),
    "old.safetensors": prefixed("videomae.", transformers_weights(NATIVE, bare_biases=True), "classifier.bias"),
}


def write(path, stored):
    (save_file if path.suffix == ".safetensors" else torch.save)(stored, path)
    return str(path)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Stands in for Hugging Face, with nothing cached, and lists the downloads."""
    downloads = []

    def download(repository, file, local_files_only):
        if local_files_only:
            raise FileNotFoundError
        downloads.append((repository, file))
        return write(tmp_path / "downloaded.safetensors", NATIVE)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return downloads


@torch.no_grad()
def test_every_published_layout_gives_the_same_encoder_and_hash(tmp_path, caplog):
    windows, hashes = noise_clip(16, 16) / 128 - 1, set()
    expected = encode(NATIVE, windows)
    for name, stored in LAYOUTS.items():
        network = TdaPhys(TdaPhysConfig("tiny", write(tmp_path / name, stored)))
        backbone = network.backbone
        tokens = backbone.norm(torch.nn.Sequential(*backbone.blocks)(backbone.embed(windows)))
        torch.testing.assert_close(tokens, expected, atol=1e-3, rtol=0)
        assert network.provenance["backbone"]["weights"] == name
        assert not any(weight.requires_grad for weight in backbone.parameters())
        hashes.add(network.config.backbone_sha256)
    assert len(hashes) == 1
    assert not caplog.messages


@pytest.mark.parametrize(
    "key", ["norm.bias", "blocks.3.attn.q_bias", "blocks.8.attn.v_bias", "blocks.0.attn.qkv.weight"]
)
def test_a_missing_tensor_is_refused(tmp_path, key):
    source = write(tmp_path / "w.pth", {name: tensor for name, tensor in NATIVE.items() if name != key})
    with pytest.raises(ModelError, match="missing, such as"):
        TdaPhys(TdaPhysConfig("tiny", source))


def test_another_sizes_weights_are_refused(tmp_path):
    with pytest.raises(ModelError, match=r"VideoMAE v2 small.*another shape"):
        TdaPhys(TdaPhysConfig("small", write(tmp_path / "w.pth", NATIVE)))


def test_a_random_backbone_says_so_and_is_never_a_fallback(tmp_path, monkeypatch, caplog):
    save_checkpoint(tiny_tda_phys(), tmp_path / "a.safetensors")
    caplog.clear()
    assert load_checkpoint(tmp_path / "a.safetensors").provenance["backbone"]["weights"] == "random"
    assert "random weights" in caplog.text

    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(ModelError, match=r"vit_g_hybrid_pt_1200e.*could not be downloaded.*--backbone-weights"):
        TdaPhys(TdaPhysConfig("giant"))


def test_hub_names_are_downloaded_and_mistyped_files_are_not(hub):
    for source in ("Owner/VideoMAEv2-tiny", "hf://Owner/All/folder/vit.pth"):
        TdaPhys(TdaPhysConfig("tiny", source))
    with pytest.raises(ModelError, match="are not at"):
        TdaPhys(TdaPhysConfig("tiny", "weights/vit.pth"))
    assert hub == [("Owner/VideoMAEv2-tiny", "model.safetensors"), ("Owner/All", "folder/vit.pth")]


def test_loading_a_checkpoint_downloads_only_when_asked(tmp_path, hub):
    save_checkpoint(TdaPhys(TdaPhysConfig("tiny", "Owner/tiny")), path := tmp_path / "a.safetensors")
    with pytest.raises(ModelError, match="not in the local cache"):
        load_checkpoint(path)
    assert len(hub) == 1
    load_checkpoint(path, backbone_weights="Owner/tiny")
    assert len(hub) == 2


@torch.no_grad()
def test_a_checkpoint_holds_the_trained_parts_and_insists_on_its_backbone(tmp_path):
    network, clip = tiny_tda_phys(backbone_weights=write(tmp_path / "w.pth", NATIVE)), noise_clip(16, 16)
    save_checkpoint(network, path := tmp_path / "a.safetensors")
    assert not [key for key in load_file(path) if key.startswith("backbone")]
    assert torch.equal(load_checkpoint(path)(clip), network(clip))

    write(tmp_path / "w.pth", native_weights(seed=1))
    with pytest.raises(ModelError, match="not the backbone that these adapters were trained on"):
        load_checkpoint(path)
    (tmp_path / "moved").mkdir()
    write(tmp_path / "moved/model.safetensors", LAYOUTS["transformers.safetensors"])
    assert torch.equal(load_checkpoint(path, str(tmp_path / "moved"))(clip), network(clip))
