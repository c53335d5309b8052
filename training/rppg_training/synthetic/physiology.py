"""A heart and a breath, on the timeline."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from rppg_training.synthetic import ranges
from rppg_training.synthetic.dice import TIMELINE_HZ, Dice


@dataclass(frozen=True)
class Physiology:
    """Each is (B, steps)."""

    pulse: Tensor  # about unit variance; positive is more blood
    heart_rate_bpm: Tensor
    breath: Tensor
    respiration_bpm: Tensor


def draw_physiology(dice: Dice, steps: int, rate_bpm: tuple[float, float], jump_share: float) -> Physiology:
    slow, drift, jitter, height = dice.wander(steps, 4, ranges.SLOW_CHANGE_HZ).unbind(-1)
    resting_bpm = dice.log_uniform(rate_bpm, 1)
    respiration_bpm = torch.minimum(dice.uniform(ranges.BREATHING_BPM, 1), resting_bpm / ranges.LEAST_BEATS_A_BREATH)
    respiration_bpm = respiration_bpm * (1 + ranges.BREATHING_DRIFT_SHARE * slow)
    breath = _phase_rad(dice, respiration_bpm).sin()

    time_s = torch.arange(steps, device=dice.device) / TIMELINE_HZ
    since_jump_s = time_s - dice.uniform((0, steps / TIMELINE_HZ), 1)
    jumped = torch.sigmoid(since_jump_s * dice.log_uniform(ranges.JUMP_STEEPNESS_HZ, 1))
    trend_bpm = torch.lerp(resting_bpm, dice.log_uniform(rate_bpm, 1), jumped * dice.chance(jump_share, 1))
    # A fast heart varies less; a few vary wildly from beat to beat.
    variation = dice.share(1) * (ranges.VARIES_FULLY_BPM / trend_bpm).clamp(max=1)
    quick = dice.wander(steps, 1, ranges.BEAT_JITTER_HZ)[..., 0]
    quick = quick * (dice.uniform(ranges.BEAT_JITTER_SHARE, 1) + ranges.WILD_JITTER_SHARE * dice.chance(jump_share, 1))
    jitter = quick + ranges.SLOW_JITTER_SHARE * jitter
    change = ranges.RATE_DRIFT_SHARE * drift + dice.uniform(ranges.RATE_WITH_BREATH_SHARE, 1) * breath + jitter
    heart_rate_bpm = trend_bpm * (1 + variation * change)

    swell = 1 + dice.uniform(ranges.HEIGHT_WITH_BREATH_SHARE, 1) * breath
    swell = swell + dice.uniform(ranges.HEIGHT_DRIFT_SHARE, 1) * height
    return Physiology(swell * waveform(dice, heart_rate_bpm), heart_rate_bpm, breath, respiration_bpm)


def waveform(dice: Dice, rate_bpm: Tensor) -> Tensor:
    """A unit-variance rhythm: mostly a quick rise and slow fall, sometimes a sine with any second harmonic."""
    order = torch.arange(1, 5, device=dice.device)
    typical = order ** -dice.uniform(ranges.HARMONIC_FALL, 1) * dice.uniform(ranges.HARMONIC_SCATTER, 4)
    typical = typical * (ranges.ROUNDER_FROM_BPM / rate_bpm[:, :1]).clamp(max=1) ** (order - 1)
    plain = (order == 1) + (order == 2) * dice.uniform(ranges.ODD_SECOND_HARMONIC, 1).clamp(min=0)
    unusual = dice.chance(ranges.ODD_SHAPE_CHANCE, 1)
    heights = torch.lerp(typical, plain, unusual)
    shifts_rad = dice.normal(4) * (order - 1) * (ranges.HARMONIC_SHIFT_RAD + ranges.ODD_SHIFT_RAD * unusual)
    heights = heights * (2 / heights.square().sum(1, keepdim=True)).sqrt()
    return (heights[:, None] * (_phase_rad(dice, rate_bpm)[..., None] * order + shifts_rad[:, None]).sin()).sum(-1)


def _phase_rad(dice: Dice, rate_bpm: Tensor) -> Tensor:
    cycles = (rate_bpm.double() / 60 / TIMELINE_HZ).cumsum(1) + dice.share(1)
    return (2 * math.pi * cycles.frac()).float()
