"""When a camera takes its frames, and how imperfectly a tracker frames the face in them."""

import torch
from torch import Tensor

from rppg_training.synthetic.dice import Dice, sample_at
from rppg_training.synthetic.render import rigid_maps
from rppg_training.synthetic.scene import Scene


def draw_frame_times_s(dice: Dice, count: int, rate_hz: float, severity: float) -> Tensor:
    """(B, count) times from zero, never closer on average than 1 / rate_hz: some slow, uneven or with drops."""
    slowdown = dice.uniform(1, 1.3, 1) ** dice.chance(0.15 * severity, 1)
    slowdown = slowdown * dice.uniform(1.5, 2.6, 1) ** dice.chance(0.13 * severity, 1)
    halved = torch.arange(count, device=dice.device) > dice.uniform(0, count, 1)
    gaps = slowdown * (1 + halved * dice.chance(0.04 * severity, 1) * (slowdown < 1.3))
    uneven = dice.chance(0.2 * severity, 1)
    gaps = gaps * (1 + uneven * (dice.uniform(-0.15, 0.2, count) + dice.chance(0.03, count)))
    return (gaps.cumsum(1) - gaps[:, :1]) / rate_hz


def resample(dice: Dice, frames: Tensor, times_s: Tensor, count: int, rate_hz: float, held_frames: Tensor) -> Tensor:
    """Frames on the model's even grid, as the runtime makes them; in a few clips the camera repeats frames instead."""
    grid_s = torch.arange(count, device=dice.device) // held_frames * held_frames / rate_hz
    after = torch.searchsorted(times_s, grid_s).clamp(1, times_s.shape[1] - 1)
    start_s, end_s = times_s.gather(1, after - 1), times_s.gather(1, after)
    positions = after - 1 + (grid_s - start_s) / (end_s - start_s)
    return sample_at(frames, torch.lerp(positions, positions.round(), dice.chance(0.2, 1)))


def draw_framing(dice: Dice, grid: Tensor) -> Tensor:
    """Where each pixel of a crop rests, (B, P, 2): detectors disagree on a face's place, size and roll."""
    at = grid.expand(dice.clips, -1, -1)
    error = dice.normal(4) * grid.new_tensor([0.04, 0.05, 0.08, 0.09])
    return at + (error[..., None, None] * rigid_maps(at)).sum(1)


def draw_track(dice: Dice, scene: Scene) -> Tensor:
    """How the crop follows the head, (B, steps, 4): mostly closely, and always with some jitter."""
    steps = scene.head.shape[1]
    slack = dice.normal(1, 4) * dice.log_uniform(0.005, 0.15, 1, 1) + dice.chance(0.05, 1, 4) * dice.uniform(0, 1, 1, 4)
    jitter = dice.wander(steps, 4, 0.2, 15) * dice.log_uniform(5e-5, 2e-3, 1, 1)
    return scene.head * (1 - slack) + jitter
