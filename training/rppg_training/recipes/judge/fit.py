"""Fits a panel of small perceptrons, and writes the judge's file."""

import math
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from rppg_edge.support.arrays import Floats
from rppg_edge.support.files import atomic_path
from rppg_edge.vitals.judge import FORMAT_VERSION, Panel

_MEMBERS, _BATCH = 8, 256
_LEARNING_RATE, _WEIGHT_DECAY = 4e-3, 0.15
# In standard deviations. Real cameras differ from any trial, so no fine detail of one number may decide.
_INPUT_NOISE = 0.2
_REASON_WEIGHT = 0.3  # of naming the right reason, beside telling right from wrong


def fit_panel(
    names: tuple[str, ...], evidence: Floats, outcomes: Floats, weights: Floats, widths: tuple[int, ...], steps: int
) -> Panel:
    """Outcome 0 is a right answer, and the others are reasons. `widths` are of each layer's output."""
    generator = torch.Generator().manual_seed(0)
    mean, spread = evidence.mean(0), evidence.std(0) + 1e-6
    inputs, costs = (torch.tensor(each, dtype=torch.float32) for each in ((evidence - mean) / spread, weights))
    truth = torch.tensor(outcomes).long()
    layers = [
        (torch.randn(_MEMBERS, before + 1, after, generator=generator) / math.sqrt(before)).requires_grad_()
        for before, after in pairwise((len(names), *widths))
    ]
    optimizer = torch.optim.AdamW(layers, _LEARNING_RATE, weight_decay=_WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _LEARNING_RATE, steps, pct_start=0.05)
    for _ in range(steps):
        rows = torch.randint(len(inputs), (_MEMBERS, _BATCH), generator=generator)
        values = inputs[rows] + _INPUT_NOISE * torch.randn(_BATCH, len(names), generator=generator)
        for number, layer in enumerate(layers):
            values = (values.relu() if number else values) @ layer[:, :-1] + layer[:, -1:]
        _losses(values.flatten(0, 1), truth[rows].flatten(), costs[rows].flatten()).mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    first, *rest = (layer.detach().numpy() for layer in layers)
    first[:, :-1] /= spread[:, None]
    first[:, -1] -= mean @ first[:, :-1]
    return Panel(names, (first, *rest))


def _losses(scores: Tensor, truth: Tensor, costs: Tensor) -> Tensor:
    is_wrong = (truth > 0).float()
    against = scores[:, 1:].logsumexp(1) - scores[:, 0]
    reason = functional.cross_entropy(scores[:, 1:], (truth - 1).clamp(min=0), reduction="none")
    return (
        functional.binary_cross_entropy_with_logits(against, is_wrong, costs, reduction="none")
        + _REASON_WEIGHT * is_wrong * reason
    )


def save_panels(panels: Mapping[str, Panel], path: Path) -> None:
    arrays: dict[str, NDArray[Any]] = {"format_version": np.array(FORMAT_VERSION)}
    for name, panel in panels.items():
        arrays[f"{name}.names"] = np.array(panel.names)
        arrays |= {f"{name}.layer{number}": layer for number, layer in enumerate(panel.layers)}
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)
