"""Finds VideoMAE v2 weights, and reads each layout in which they are published."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from rppg_edge import ModelError
from rppg_training.networks.videomae import BackboneSize, VideoMae
from rppg_training.networks.weights import read_state_dict, require_fit

RANDOM = "random"
DEFAULT_WEIGHTS = {
    "giant": "hf://OpenGVLab/VideoMAE2/mae-g/vit_g_hybrid_pt_1200e.pth",
    "base": "hf://OpenGVLab/VideoMAE2/distill/vit_b_k710_dl_from_giant.pth",
    "small": "hf://OpenGVLab/VideoMAE2/distill/vit_s_k710_dl_from_giant.pth",
    "tiny": RANDOM,
}

_HUB_FILE = re.compile(r"hf://(?P<repository>[^/]+/[^/]+)(?:/(?P<file>.+))?")
_HUB_NAME = re.compile(r"\w[\w-]*/[\w-]+")  # without dots, so that a mistyped file name is never sent to the hub
_REPOSITORY_FILE = "model.safetensors"

_PREFIXES = re.compile(r"^((_orig_mod|module|model|backbone|videomae|encoder)\.)+")
# A key's bias shifts all of a query's scores alike, so softmax ignores it.
_UNUSED = re.compile(r"(decoder|encoder_to_decoder|head|classifier)\..*|mask_token|pos_embed|.*\.key\.bias")
_RENAMES = [
    (r"^(patch_embed\.proj|embeddings\.patch_embeddings\.projection)\.", "patch."),
    (r"^layernorm\.", "norm."),
    (r"^layer\.", "blocks."),
    (r"\.layernorm_before\.", ".norm1."),
    (r"\.layernorm_after\.", ".norm2."),
    (r"\.attention\.output\.dense\.", ".proj."),
    (r"\.intermediate\.dense\.", ".fc1."),
    (r"\.output\.dense\.", ".fc2."),
    (r"\.(attn|mlp|attention\.attention)\.", "."),
    (r"\.q_bias$", ".query.bias"),
    (r"\.v_bias$", ".value.bias"),
]


def resolve_source(source: str) -> str:
    """A form that means the same from any folder: `hf://owner/repository/file`, or a file's absolute path."""
    if source == RANDOM:
        return source
    path = Path(source).expanduser()
    if _HUB_NAME.fullmatch(source) and not path.exists():
        source = f"hf://{source}"
    if hub := _HUB_FILE.fullmatch(source):
        return f"hf://{hub['repository']}/{hub['file'] or _REPOSITORY_FILE}"
    return str((path / _REPOSITORY_FILE if path.is_dir() else path).absolute())


def locate_weights(source: str, download: bool) -> Path:
    """The local file for a resolved source."""
    remedy = "give the file, or its Hugging Face name, with --backbone-weights"
    hub = _HUB_FILE.fullmatch(source)
    if not hub:
        if not Path(source).is_file():
            raise ModelError(f"the backbone's weights are not at {source}; {remedy}")
        return Path(source)
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(hub["repository"], hub["file"], local_files_only=not download))
    except Exception as error:  # the hub's client raises its HTTP library's errors as well as its own
        cause = f"could not be downloaded ({type(error).__name__})" if download else "are not in the local cache"
        raise ModelError(f"the backbone's weights, {source}, {cause}; {remedy}") from error


def load_backbone(name: str, size: BackboneSize, path: Path) -> tuple[VideoMae, str]:
    """Also returns the SHA-256 of the weights, which is the same whatever their layout."""
    with torch.device("meta"):
        backbone = VideoMae(size)
    tensors = _to_own_layout(read_state_dict(path))
    require_fit(backbone.state_dict(), tensors, path, f"VideoMAE v2 {name}")
    digest = hashlib.sha256()
    for key in sorted(tensors):
        # A copy, so that the network does not stay mapped to a file that may change.
        tensors[key] = tensors[key].to(torch.float32, copy=True).contiguous()
        digest.update(tensors[key].detach().numpy().data)
    backbone.load_state_dict(tensors, assign=True)
    return backbone, digest.hexdigest()


def _to_own_layout(published: Mapping[str, Tensor]) -> dict[str, Tensor]:
    tensors = {}
    for key, tensor in published.items():
        key = _PREFIXES.sub("", key)
        if not _UNUSED.fullmatch(key):
            for pattern, replacement in _RENAMES:
                key = re.sub(pattern, replacement, key)
            tensors[key] = tensor
    for field in ("weight", "bias"):
        if f"fc_norm.{field}" in tensors:  # a classifier's norm, meant for the tokens' mean
            tensors.setdefault(f"norm.{field}", tensors.pop(f"fc_norm.{field}"))
    if "patch.weight" in tensors and tensors["patch.weight"].dim() == 5:
        tensors["patch.weight"] = tensors["patch.weight"].permute(0, 2, 3, 4, 1).flatten(1)
    for block in [key.removesuffix("query.bias") for key in tensors if key.endswith(".query.bias")]:
        tensors[f"{block}key.bias"] = torch.zeros_like(tensors[f"{block}query.bias"])
        for field in ("weight", "bias"):
            parts = [f"{block}{part}.{field}" for part in ("query", "key", "value")]
            if all(part in tensors for part in parts):
                tensors[f"{block}qkv.{field}"] = torch.cat([tensors.pop(part) for part in parts])
    return tensors
