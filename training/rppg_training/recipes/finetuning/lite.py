"""Fine-tuning for a network whose output's size is its confidence, which a contrastive loss would not keep.

It goes on with the loss it was trained with, on three kinds of clip made from the footage: real ones against their
labels or its own cleaned output, ones with the real pulse lifted out and another painted in, and ones left without any.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from rppg_edge.engines.manifest import StreamSpec
from rppg_training.datasets import CachedRecording
from rppg_training.networks.lite import Lite
from rppg_training.recipes.base import Recipe, Step
from rppg_training.recipes.finetuning.segments import SeenPulse, frames_of, photograph, shuffled_noise
from rppg_training.synthetic import ranges
from rppg_training.synthetic.dice import Dice, sample_at
from rppg_training.synthetic.hazards import add_hazards
from rppg_training.synthetic.physiology import draw_physiology
from rppg_training.synthetic.scene import Conditions, draw_rhythm
from rppg_training.synthetic.tiles import TILE_FACES, cut_crops

STEPS_PER_EPOCH = 400
LEARNING_RATE = 3e-3
_CLIP_FRAMES = 180
_REAL_CLIPS = 3
_MADE_CLIPS = 5
_WARM_UP_SHARE = 0.05
_PULSE_FREE_WEIGHT = 2.0
_SPEEDS, _NOISE_GAINS, _PULSE_GAINS = (0.8, 1.4), (0.3, 1.5), (0.4, 1.5)  # against the footage's own
_SWAY_CHANCES = (0.1, 0.4)  # with a pulse and without
_TRACKED_SHARE = 0.15  # of a head's sway, what the tracker leaves in its crops


class SelfTraining(Recipe):
    network: Lite
    max_gradient_norm = 1.0

    def __init__(
        self,
        network: Lite,
        seen: Sequence[SeenPulse],
        pulse_free: Sequence[CachedRecording],
        steps: int,
        learning_rate: float,
    ) -> None:
        super().__init__()
        self.network, self.seen, self.pulse_free, self.learning_rate = network, seen, pulse_free, learning_rate
        self.total_steps = steps
        self.settings = {"recipe": "self-training", "learning_rate": learning_rate}

    def make_optimizer(self) -> torch.optim.Optimizer:
        self.network.pool.requires_grad_(False)  # where to look cannot be learned from a few faces
        trained = [weight for weight in self.network.parameters() if weight.requires_grad]
        return torch.optim.Adam(trained, self.learning_rate, fused=True)

    def learning_rate_scale(self, progress: float) -> float:
        return min(0.1 + progress / _WARM_UP_SHARE, 1 - progress)

    def make_batch(self, step: Step) -> tuple[Tensor, Tensor]:
        frames, targets = (torch.cat(parts) for parts in zip(self._real(step), self._made(step), strict=True))
        dice = Dice(len(frames), 3 * step.seed + 2, torch.device("cpu"))
        return disturbed(dice, frames.flip(3) if step.index % 2 else frames, targets.any(1), self.network.spec), targets

    def forward(self, batch: tuple[Tensor, Tensor], step: Step) -> dict[str, Tensor]:
        frames, targets = batch
        with torch.autocast(frames.device.type, enabled=False):  # mixed precision would round the pulse away
            errors = (self.network(frames) - targets).square().mean(1)
        return {"loss": torch.where(targets.any(1), errors, _PULSE_FREE_WEIGHT * errors).mean()}

    def _real(self, step: Step) -> tuple[Tensor, Tensor]:
        """Played faster or slower, so that the few rates in the footage are not learned by heart."""
        dice = Dice(_REAL_CLIPS, 3 * step.seed, torch.device("cpu"))
        chosen = [self.seen[index] for index in dice.index(len(self.seen))]
        last = len(chosen[0].segment) - 1
        span = (dice.log_uniform(_SPEEDS, 1) * _CLIP_FRAMES).clamp(max=last)
        positions = dice.share(1) * (last - span) + torch.linspace(0, 1, _CLIP_FRAMES) * span
        frames = torch.stack([frames_of(seen.segment) for seen in chosen])
        targets = sample_at(torch.stack([seen.cleaned for seen in chosen]), positions)
        # With more of the camera's noise than its label was read under, a clip has something to teach.
        noise = torch.stack([shuffled_noise(clip, torch.default_generator)[:_CLIP_FRAMES] for clip in frames])
        gains = dice.uniform(_NOISE_GAINS, 1, 1, 1, 1)
        return sample_at(frames, positions).addcmul_(noise, gains).clamp_(0, 255), targets

    def _made(self, step: Step) -> tuple[Tensor, Tensor]:
        dice = Dice(_MADE_CLIPS, 3 * step.seed + 1, torch.device("cpu"))
        body = draw_physiology(dice, _CLIP_FRAMES, Conditions.rate_bpm, jump_share=0.05)
        has_pulse = dice.chance(0.5).bool()
        chosen = [self.seen[index] for index in dice.index(len(self.seen))]
        frames = [self._background(*row) for row in zip(chosen, has_pulse, strict=True)]
        targets = body.pulse * has_pulse[:, None]
        rows = zip(chosen, frames, targets * dice.log_uniform(_PULSE_GAINS, 1), strict=True)
        return torch.stack([seen.painted_on(clip, pulse) for seen, clip, pulse in rows]), targets

    def _background(self, seen: SeenPulse, gets_pulse: Tensor) -> Tensor:
        kind, place = torch.rand(2).tolist()
        if self.pulse_free and not gets_pulse and kind > 0.7:
            frames = frames_of(self.pulse_free[int(torch.randint(len(self.pulse_free), ()))])
        elif kind < (0.2 if gets_pulse else 0.7):
            frames = photograph(frames_of(seen.segment), torch.default_generator)
        else:
            frames = seen.without_pulse()
        first = math.floor(place * (len(frames) - _CLIP_FRAMES + 1))
        return frames[first : first + _CLIP_FRAMES]


def disturbed(dice: Dice, frames: Tensor, has_pulse: Tensor, spec: StreamSpec) -> Tensor:
    """The footage may have none of the hazards that the network was trained to refuse, and it must not forget them."""
    rows = dice.share() < torch.where(has_pulse, *_SWAY_CHANCES)
    sway = draw_rhythm(dice, frames.shape[1]) * dice.log_uniform(ranges.SWAY_SIZE, 1) * _TRACKED_SHARE
    track = sway[..., None] * dice.normal(1, 4)
    if rows.any():  # each crop serves as its own tile
        frames[rows] = cut_crops(frames[rows], track[rows], replace(spec, crop_margin=TILE_FACES))
    return add_hazards(dice, frames, spec.crop_margin)
