"""Reads tensors from a file without running any code in it, and checks that they fit a network."""

import warnings
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

import torch
from safetensors.torch import load_file
from torch import Tensor

from rppg_edge import ModelError


def is_safetensors(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(9)[8:] == b"{"


def read_state_dict(path: Path) -> dict[str, Tensor]:
    """The tensors of a safetensors or PyTorch file, out of any `model` or `module` wrapper."""
    try:
        if is_safetensors(path):
            stored: Any = load_file(path)
        else:
            # Training scripts often store their options beside the weights, in this class without behaviour.
            with torch.serialization.safe_globals([Namespace]), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                stored = torch.load(path, map_location="cpu", weights_only=True, mmap=is_zipfile(path))
    except PermissionError:
        raise
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise ModelError(
            f"{path} is damaged, is not a checkpoint, or holds pickled code, which is never loaded; "
            "give a safetensors file or a plain state dict"
        ) from error
    for wrapper in ("model", "module"):
        if isinstance(stored, dict) and isinstance(stored.get(wrapper), dict):
            stored = stored[wrapper]
    if not isinstance(stored, dict) or not all(isinstance(k, str) and isinstance(v, Tensor) for k, v in stored.items()):
        raise ModelError(f"{path} holds more than named tensors; save the network's state dict alone")
    return stored


def require_fit(wanted: Mapping[str, Tensor], tensors: Mapping[str, Tensor], origin: Path, what: str) -> None:
    """Refuse, in one line, tensors that are not exactly the wanted ones, or not finite."""
    if not set(wanted) & set(tensors):
        raise ModelError(
            f"{origin} does not hold the weights of {what}, but another network's, which need its own code; load them "
            "there, and give the module to rppg_export.export_clip_network, or its ONNX file to `rppg-edge export`"
        )
    faults = {
        "missing": [key for key in wanted if key not in tensors],
        "unexpected": [key for key in tensors if key not in wanted],
        "of another shape": [key for key in wanted if key in tensors and tensors[key].shape != wanted[key].shape],
        "not finite": [key for key, tensor in tensors.items() if not tensor.sum(dtype=torch.float32).isfinite()],
    }
    found = "; ".join(f"{len(keys)} {fault}, such as {keys[0]}" for fault, keys in faults.items() if keys)
    if found:
        raise ModelError(f"{origin} does not hold the weights of {what} (tensors: {found}); check the file")
