"""The history that lets one module serve both a whole clip and a stream of steps."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from rppg_edge.engines.manifest import StreamSpec


class History:
    """Named state, batch first, read from the previous step and written for the next. Empty means a fresh start."""

    def __init__(self, past: dict[str, Tensor] | None = None, reset: Tensor | None = None) -> None:
        self.past = past or {}
        self.reset = reset
        self.next: dict[str, Tensor] = {}

    def recall(self, name: str, fresh: Tensor) -> Tensor:
        """What the previous step stored, or `fresh` (which has the full shape) in rows that start now."""
        if name not in self.past:
            return fresh
        if self.reset is None:
            return self.past[name]
        return torch.where(self.reset.reshape(-1, *[1] * (fresh.dim() - 1)), fresh, self.past[name])

    def store(self, name: str, value: Tensor) -> None:
        self.next[name] = value

    def extend(self, name: str, x: Tensor, length: int, dim: int, fresh: Tensor | None = None) -> Tensor:
        """Put the `length` entries that came before `x` in front of it; at a start they are `fresh`, or zeros."""
        if fresh is None:
            fresh = x.new_zeros([length if axis == dim else size for axis, size in enumerate(x.shape)])
        joined = torch.cat([self.recall(name, fresh), x], dim)
        self.store(name, joined.narrow(dim, x.shape[dim], length))
        return joined


class Network(nn.Module, ABC):
    """A pulse network. Frames are always float32 RGB, 0-255, (B, T, H, W, 3)."""

    config_type: ClassVar[type]
    config: Any  # a frozen dataclass of JSON values, and the constructor's only argument
    name: str
    spec: StreamSpec

    def __init__(self) -> None:
        super().__init__()
        # Both travel through the checkpoint into the manifest.
        self.calibration: dict[str, float] = {}
        self.provenance: dict[str, Any] = {}

    @abstractmethod
    def forward(self, frames: Tensor) -> Tensor:
        """A whole clip's pulse, (B, T), aligned with its frames."""

    @abstractmethod
    def step(self, frames: Tensor, history: History) -> Tensor:
        """The next `spec.step_frames` pulse samples, (B, step), late by `spec.delay_frames`."""

    @abstractmethod
    def for_export(self, half: bool) -> "Network":
        """An equal network for deployment: layers folded, and FP16 wherever that is safe if `half`."""
