"""A heart and a breath, on the timeline."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from rppg_training.synthetic.dice import TIMELINE_HZ, Dice


@dataclass(frozen=True)
class Physiology:
    """Each is (B, steps)."""

    pulse: Tensor  # about unit variance; positive is more blood
    heart_rate_bpm: Tensor
    breath: Tensor
    respiration_bpm: Tensor


def draw_physiology(dice: Dice, steps: int, rate_bpm: tuple[float, float], jump_share: float) -> Physiology:
    slow, drift, jitter, height = dice.wander(steps, 4, 0.03, 0.15).unbind(-1)
    resting_bpm = dice.log_uniform(*rate_bpm, 1)
    respiration_bpm = torch.minimum(dice.uniform(8, 26, 1), resting_bpm / 3) * (1 + 0.04 * slow)
    breath = _phase_rad(dice, respiration_bpm).sin()

    time_s = torch.arange(steps, device=dice.device) / TIMELINE_HZ
    jumped = torch.sigmoid((time_s - dice.uniform(0, steps / TIMELINE_HZ, 1)) * dice.log_uniform(1, 20, 1))
    trend_bpm = torch.lerp(resting_bpm, dice.log_uniform(*rate_bpm, 1), jumped * dice.chance(jump_share, 1))
    # A fast heart varies less; a few vary wildly from beat to beat.
    variation = dice.uniform(0, 1, 1) * (70 / trend_bpm).clamp(max=1)
    jitter = (
        dice.wander(steps, 1, 0.4, 1.0)[..., 0] * (dice.uniform(0.02, 0.07, 1) + 0.15 * dice.chance(jump_share, 1))
        + 0.02 * jitter
    )
    heart_rate_bpm = trend_bpm * (1 + variation * (0.04 * drift + dice.uniform(0.02, 0.1, 1) * breath + jitter))

    swell = 1 + dice.uniform(-0.2, 0.2, 1) * breath + dice.uniform(0, 0.12, 1) * height
    return Physiology(swell * waveform(dice, heart_rate_bpm), heart_rate_bpm, breath, respiration_bpm)


def waveform(dice: Dice, rate_bpm: Tensor) -> Tensor:
    """A unit-variance rhythm: mostly a quick rise and slow fall, sometimes a sine with any second harmonic."""
    order = torch.arange(1, 5, device=dice.device)
    typical = order ** -dice.uniform(0.9, 2.6, 1) * dice.uniform(0.6, 1.3, 4)
    typical = typical * (110 / rate_bpm[:, :1]).clamp(max=1) ** (order - 1)
    plain = (order == 1) + (order == 2) * dice.uniform(-0.3, 1.0, 1).clamp(min=0)
    unusual = dice.chance(0.25, 1)
    heights = torch.lerp(typical, plain, unusual)
    shifts_rad = dice.normal(4) * (order - 1) * (0.4 + 3 * unusual)
    heights = heights * (2 / heights.square().sum(1, keepdim=True)).sqrt()
    return (heights[:, None] * (_phase_rad(dice, rate_bpm)[..., None] * order + shifts_rad[:, None]).sin()).sum(-1)


def _phase_rad(dice: Dice, rate_bpm: Tensor) -> Tensor:
    cycles = (rate_bpm.double() / 60 / TIMELINE_HZ).cumsum(1) + dice.uniform(0, 1, 1)
    return (2 * math.pi * cycles.frac()).float()
