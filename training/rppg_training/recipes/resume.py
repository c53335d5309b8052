"""A run's state between steps, in one safetensors file, so that resuming loads no pickle."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from rppg_edge import InputError, ModelError
from rppg_edge.support.files import atomic_path

FORMAT_VERSION = 1


@dataclass
class Position:
    steps_done: int = 0
    elapsed_s: float = 0.0


def changing_tensors(module: nn.Module) -> dict[str, Tensor]:
    """Trained parameters and buffers. A frozen backbone is left out: it can weigh gigabytes."""
    frozen = {name for name, weight in module.named_parameters(remove_duplicate=False) if not weight.requires_grad}
    return {name: tensor for name, tensor in module.state_dict().items() if name not in frozen}


@dataclass
class RunState:
    path: Path
    settings: dict[str, Any]
    module: nn.Module
    optimizer: torch.optim.Optimizer
    scaler: torch.amp.GradScaler | None

    def save(self, position: Position) -> None:
        tensors = {f"module/{name}": tensor for name, tensor in changing_tensors(self.module).items()}
        for index, moments in self.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{index}/{name}": tensor for name, tensor in moments.items()}
        header = {
            "format_version": FORMAT_VERSION,
            "settings": self.settings,
            "position": asdict(position),
            "scaler": self.scaler.state_dict() if self.scaler else None,
        }
        copies = {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
        with atomic_path(self.path) as scratch:
            save_file(copies, scratch, {"run": json.dumps(header)})

    def restore(self) -> Position:
        """Go back to the last saved step, or stay at the start if there is none."""
        if not self.path.exists():
            return Position()
        header, tensors = self._read()
        saved, wanted = header["settings"], json.loads(json.dumps(self.settings))
        if changed := sorted(key for key in saved | wanted if saved.get(key) != wanted.get(key)):
            raise InputError(
                f"{self.path} holds an unfinished run that differs in {', '.join(changed)}; "
                "repeat its command to resume it, or delete that file to start afresh"
            )
        for name, tensor in changing_tensors(self.module).items():
            tensor.copy_(tensors[f"module/{name}"])
        optimizer_state = self.optimizer.state_dict()
        for key, tensor in tensors.items():
            if key.startswith("optimizer/"):
                _, index, name = key.split("/")
                optimizer_state["state"].setdefault(int(index), {})[name] = tensor.clone()
        self.optimizer.load_state_dict(optimizer_state)
        if self.scaler:
            self.scaler.load_state_dict(header["scaler"])
        return Position(**header["position"])

    def _read(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        try:
            with safe_open(self.path, "pt") as file:
                header = json.loads((file.metadata() or {})["run"])
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        except (SafetensorError, KeyError, ValueError) as error:
            raise ModelError(f"cannot resume from {self.path}, which is damaged; delete it to start afresh") from error
        if header["format_version"] > FORMAT_VERSION:
            raise ModelError(f"{self.path} comes from a later release; upgrade rppg-edge, or delete it to start afresh")
        return header, tensors
