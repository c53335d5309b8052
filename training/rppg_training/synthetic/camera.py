"""When a camera takes its frames, and how imperfectly a tracker frames the face in them."""

import torch
from torch import Tensor

from rppg_training.synthetic import ranges
from rppg_training.synthetic.dice import Dice, sample_at
from rppg_training.synthetic.render import rigid_maps
from rppg_training.synthetic.scene import Scene


def draw_frame_times_s(dice: Dice, count: int, rate_hz: float, severity: float) -> Tensor:
    """(B, count) times from zero, never closer on average than 1 / rate_hz: some slow, uneven or with drops."""
    slowdown = dice.uniform(ranges.SLOWER_GAP, 1) ** dice.chance(ranges.SEVERE_SLOWER_CHANCE * severity, 1)
    slowdown = slowdown * dice.uniform(ranges.SLOW_GAP, 1) ** dice.chance(ranges.SEVERE_SLOW_CHANCE * severity, 1)
    is_quick = slowdown < ranges.SLOWER_GAP[1]
    halved = torch.arange(count, device=dice.device) > dice.uniform((0, count), 1)
    gaps = slowdown * (1 + halved * dice.chance(ranges.SEVERE_HALVING_CHANCE * severity, 1) * is_quick)
    uneven = dice.chance(ranges.SEVERE_UNEVEN_CHANCE * severity, 1)
    delays = dice.uniform(ranges.UNEVEN_GAP, count) + dice.chance(ranges.DROPPED_FRAME_CHANCE, count)
    gaps = gaps * (1 + uneven * delays)
    return (gaps.cumsum(1) - gaps[:, :1]) / rate_hz


def resample(dice: Dice, frames: Tensor, times_s: Tensor, count: int, rate_hz: float, held_frames: Tensor) -> Tensor:
    """Frames on the model's even grid, as the runtime makes them; in a few clips the camera repeats frames instead."""
    grid_s = torch.arange(count, device=dice.device) // held_frames * held_frames / rate_hz
    after = torch.searchsorted(times_s, grid_s).clamp(1, times_s.shape[1] - 1)
    start_s, end_s = times_s.gather(1, after - 1), times_s.gather(1, after)
    positions = after - 1 + (grid_s - start_s) / (end_s - start_s)
    return sample_at(frames, torch.lerp(positions, positions.round(), dice.chance(ranges.REPEATED_FRAMES_CHANCE, 1)))


def draw_framing(dice: Dice, grid: Tensor) -> Tensor:
    """Where each pixel of a crop rests, (B, P, 2): detectors disagree on a face's place, size and roll."""
    at = grid.expand(dice.clips, -1, -1)
    error = dice.normal(4) * grid.new_tensor(ranges.FRAMING_SPREAD)
    return at + (error[..., None, None] * rigid_maps(at)).sum(1)


def draw_track(dice: Dice, scene: Scene) -> Tensor:
    """How the crop follows the head, (B, steps, 4): mostly closely, and always with some jitter."""
    steps = scene.head.shape[1]
    slack = dice.normal(1, 4) * dice.log_uniform(ranges.TRACK_SLACK_SHARE, 1, 1)
    slack += dice.chance(ranges.LOOSE_AXIS_CHANCE, 1, 4) * dice.share(1, 4)
    jitter = dice.wander(steps, 4, ranges.TRACK_JITTER_HZ) * dice.log_uniform(ranges.TRACK_JITTER_SIZE, 1, 1)
    return scene.head * (1 - slack) + jitter
