"""Crops made on the fly, as the runtime would cut them from a synthetic video."""

import copy
import math
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from rppg_edge.engines.manifest import StreamSpec
from rppg_training.synthetic import ranges
from rppg_training.synthetic.camera import draw_frame_times_s, draw_framing, draw_track, resample
from rppg_training.synthetic.dice import TIMELINE_HZ, Dice, sample_at
from rppg_training.synthetic.portraits import load_portraits
from rppg_training.synthetic.render import Shot, View
from rppg_training.synthetic.scene import Conditions, Scene, draw_scene


class ClipBatch(NamedTuple):
    frames: Tensor  # (B, T, H, W, 3) float RGB, 0-255
    pulse: Tensor  # (B, T), about unit variance; zero without a pulse
    heart_rate_bpm: Tensor  # (B,); NaN without a pulse
    has_pulse: Tensor  # (B,)


class SyntheticClips:
    def __init__(
        self,
        portraits_dir: Path,
        spec: StreamSpec,
        clip_frames: int,
        split: str = "train",
        device: torch.device | str = "cpu",
        seed: int = 0,
        conditions: Conditions | None = None,
    ) -> None:
        self.spec = spec
        self.clip_frames = clip_frames
        self.device = torch.device(device)
        self.seed = seed
        self.conditions = conditions or Conditions()
        self.portraits = load_portraits(Path(portraits_dir), split, self.device)
        self.view = View(self.portraits, spec.crop_px, spec.crop_margin)
        self._drawn = 0

    def sample(self, batch: int, index: int | None = None) -> ClipBatch:
        """The next batch, or the one with that index, which depends only on it and the seed."""
        index = self._drawn if index is None else index
        self._drawn = index + 1
        dice, scene, times_s = self.stage(batch, 2 * index)
        severity = self.conditions.severity
        shot = Shot(
            dice, self.view, scene, draw_framing(dice, self.view.grid), draw_track(dice, scene), self.conditions
        )
        # Drawn for the face's mean, so that any crop size sees the same cameras.
        face_noise_levels = dice.log_uniform(ranges.FACE_NOISE_LEVELS.at(severity))
        frames = shot.frames(times_s, face_noise_levels * self.spec.crop_px / self.spec.crop_margin)
        return self.label(dice, scene, frames, times_s)

    def remake(self, clip_frames: int, seed: int, conditions: Conditions | None = None) -> "SyntheticClips":
        """Other clips from the same portraits, without finding their faces again."""
        clips = copy.copy(self)
        clips.clip_frames, clips.seed, clips._drawn = clip_frames, seed, 0
        clips.conditions = conditions or self.conditions
        return clips

    def stage(self, batch: int, draw: int) -> tuple[Dice, Scene, Tensor]:
        """A scene, and the times (B, T + 1) at which a camera sees it."""
        dice = Dice(batch, self.seed * 1_000_003 + draw, self.device)
        rate_hz = self.spec.frame_rate_hz
        scene = draw_scene(dice, math.ceil((self.clip_frames + 4) / rate_hz * TIMELINE_HZ), self.conditions)
        return dice, scene, draw_frame_times_s(dice, self.clip_frames + 1, rate_hz, self.conditions.severity)

    def label(self, dice: Dice, scene: Scene, crops: Tensor, times_s: Tensor) -> ClipBatch:
        rate_hz = self.spec.frame_rate_hz
        steps = (torch.arange(self.clip_frames, device=self.device) * (TIMELINE_HZ / rate_hz)).expand(dice.clips, -1)
        # A stalled camera repeats each frame under fresh times. That folds one rate onto another: the answer is none.
        held_frames = dice.uniform(ranges.STALL_FRAMES, 1)
        held_frames = (held_frames ** dice.chance(ranges.SEVERE_STALL_CHANCE * self.conditions.severity, 1)).floor()
        has_pulse = scene.has_pulse & (held_frames[:, 0] == 1)
        return ClipBatch(
            frames=resample(dice, crops, times_s, self.clip_frames, rate_hz, held_frames),
            pulse=sample_at(scene.body.pulse, steps) * has_pulse[:, None],
            heart_rate_bpm=scene.body.heart_rate_bpm.mean(1).where(has_pulse, math.nan),
            has_pulse=has_pulse,
        )
