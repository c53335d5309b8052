"""Checkpoints: safetensors files that carry their own versioned configuration."""

import hashlib
import json
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from rppg_edge import InputError, ModelError
from rppg_edge.engines.manifest import require_version
from rppg_edge.engines.select import find_model
from rppg_edge.support.files import atomic_path
from rppg_training.networks.streaming import Network
from rppg_training.networks.up_phys import UpPhys, UpPhysConfig, rename_contrast_phys
from rppg_training.networks.videomae_weights import locate_weights, resolve_source
from rppg_training.networks.weights import is_safetensors, read_state_dict, require_fit

FORMAT_VERSION = 1
_METADATA_KEY = "rppg_edge.checkpoint"
_NO_BACKBONE = "{} uses no pretrained backbone; leave out --backbone-weights"

# A network's name, and the module and class that build it.
_NETWORKS = {
    "lite": ("lite", "Lite"),
    "up-phys": ("up_phys", "UpPhys"),
    "contrast-phys": ("up_phys", "UpPhys"),
    "tda-phys": ("tda_phys", "TdaPhys"),
}


def save_checkpoint(network: Network, path: str | Path) -> None:
    header = {
        "format_version": FORMAT_VERSION,
        "network": network.name,
        "config": asdict(network.config),
        "calibration": network.calibration,
        "provenance": network.provenance,
    }
    tensors = {key: tensor.detach().cpu().contiguous() for key, tensor in _stored_tensors(network).items()}
    with atomic_path(Path(path)) as scratch:
        scratch.write_bytes(save(tensors, {_METADATA_KEY: json.dumps(header)}))


def load_checkpoint(source: str | Path, backbone_weights: str | None = None) -> Network:
    """Load a checkpoint, a shipped one by name, or a published Contrast-Phys state dict: on the CPU, in eval mode.

    A TDA-Phys checkpoint names its pretrained backbone; `backbone_weights` says where else to get that.
    """
    path = find_model(source, ".safetensors")
    if not is_safetensors(path):
        if backbone_weights:
            raise InputError(_NO_BACKBONE.format(path))
        return _import_contrast_phys(path)
    try:
        header = _read_header(path)
        if backbone_weights:
            if not header["config"].get("backbone_sha256"):
                raise InputError(_NO_BACKBONE.format(path))
            found = locate_weights(resolve_source(backbone_weights), download=True)
            header["config"]["backbone_weights"] = str(found)
        network = _build(header, path)
        network.calibration, network.provenance = dict(header["calibration"]), dict(header["provenance"])
    except InputError:
        raise
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise ModelError(f"{path} is damaged ({error!r}); copy or train it again") from error
    tensors = read_state_dict(path)
    require_fit(_stored_tensors(network), tensors, path, network.name)
    network.load_state_dict(network.state_dict() | tensors)
    return network.eval()


def _stored_tensors(network: Network) -> dict[str, Tensor]:
    """All but a pretrained backbone, which its hash stands for. A random one exists nowhere else, so it stays."""
    pretrained = getattr(network.config, "backbone_sha256", None)
    return {key: x for key, x in network.state_dict().items() if not (pretrained and key.startswith("backbone."))}


def _read_header(path: Path) -> dict[str, Any]:
    with safe_open(path, "pt") as file:
        metadata = file.metadata() or {}
    if _METADATA_KEY not in metadata:
        raise ModelError(f"{path} is not an rppg-edge checkpoint; give a file written by `rppg-edge train`")
    header: dict[str, Any] = json.loads(metadata[_METADATA_KEY])
    require_version(header["format_version"], FORMAT_VERSION, path)
    return header


def _build(header: dict[str, Any], path: Path) -> Network:
    if header["network"] not in _NETWORKS:
        raise ModelError(f"{path} holds {header['network']!r}, which this release lacks; upgrade rppg-edge")
    module, name = _NETWORKS[header["network"]]
    network_type = getattr(import_module(f"rppg_training.networks.{module}"), name)
    if unknown := sorted(set(header["config"]) - set(network_type.config_type.__dataclass_fields__)):
        raise ModelError(f"{path} has the setting {unknown[0]!r}, which this release lacks; upgrade rppg-edge")
    values = {key: tuple(value) if isinstance(value, list) else value for key, value in header["config"].items()}
    network: Network = network_type(network_type.config_type(**values))
    return network


def _import_contrast_phys(path: Path) -> Network:
    tensors = rename_contrast_phys(read_state_dict(path))
    network = UpPhys(UpPhysConfig(ram=False))
    require_fit(network.state_dict(), tensors, path, "Contrast-Phys")
    network.load_state_dict(tensors)
    network.provenance = {"imported_from": path.name, "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}
    return network.eval()
