"""What a recipe gives the training loop."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from rppg_training.networks.streaming import Network


@dataclass(frozen=True)
class Step:
    """One optimiser step in one process."""

    index: int
    progress: float  # from 0 towards 1 over the run, however it was shortened
    seed: int  # differs by run seed, step and process; torch's global generators start the step from it
    process: int = 0
    processes: int = 1


class Recipe(nn.Module, ABC):
    """A network with its data, loss, optimiser and schedule.

    A batch must depend only on its `Step`. That is what lets a killed run resume to the same result.
    """

    network: Network
    total_steps: int  # the length of a full run in one process; several processes share the steps out
    settings: dict[str, Any]  # JSON values that tell this run from another; they go into the checkpoint
    max_gradient_norm: float | None = None
    # Above 0, `make_batch` runs this far ahead in threads, and may draw only on generators of its own.
    prefetch_steps: int = 0

    @abstractmethod
    def make_optimizer(self) -> torch.optim.Optimizer:
        """Called once the recipe is on its device."""

    def learning_rate_scale(self, progress: float) -> float:
        return 1.0

    @abstractmethod
    def make_batch(self, step: Step) -> Any:
        """Runs outside mixed precision. The loop moves the tensors in the result to the device."""

    @abstractmethod
    def forward(self, batch: Any, step: Step) -> dict[str, Tensor]:
        """Scalars to log, of which "loss" is minimised. Runs under mixed precision, if that is on."""

    def finish(self) -> None:
        """Runs in the main process, in eval mode and without gradients, just before the network is saved."""
