"""Fine-tuning for a network whose output's size is its confidence, which a contrastive loss would not keep.

It goes on with the loss it was trained with, on three kinds of clip made from the footage: real ones against their
labels or its own cleaned output, ones with the real pulse lifted out and another painted in, and ones left without any.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from rppg_training.datasets import CachedRecording
from rppg_training.networks.lite import Lite
from rppg_training.recipes.base import Recipe, Step
from rppg_training.recipes.finetuning.edits import paint, photograph, relight, shuffled_noise, sway
from rppg_training.recipes.finetuning.segments import SeenPulse, frames_of
from rppg_training.synthetic import ranges
from rppg_training.synthetic.dice import Dice, sample_at
from rppg_training.synthetic.physiology import draw_physiology, waveform
from rppg_training.synthetic.scene import Conditions

STEPS_PER_EPOCH = 400
LEARNING_RATE = 3e-3
_CLIP_FRAMES = 180
_REAL_CLIPS = 3
_MADE_CLIPS = 5
_WARM_UP_SHARE = 0.05
_PULSE_FREE_WEIGHT = 2.0
_SPEEDS, _NOISE_GAINS, _PULSE_GAINS = (0.8, 1.4), (0.3, 1.5), (0.4, 1.5)  # against the footage's own
_RHYTHM_BPM, _FLICKER_SHARE, _SWAY_CROPS = (35, 220), (1e-3, 2e-2), (3e-4, 5e-3)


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
        return _disturbed(frames.flip(3) if step.index % 2 else frames, targets.any(1), step), targets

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
        frames = torch.stack([self._background(*row) for row in zip(chosen, has_pulse, strict=True)])
        targets = body.pulse * has_pulse[:, None]
        signatures = torch.stack([seen.signature for seen in chosen])
        return paint(frames, signatures, targets * dice.log_uniform(_PULSE_GAINS, 1)), targets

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


def _disturbed(frames: Tensor, has_pulse: Tensor, step: Step) -> Tensor:
    """The footage may have no flicker or swaying, and the network must not forget how to refuse them."""
    dice = Dice(len(frames), 3 * step.seed + 2, torch.device("cpu"))

    def rhythm() -> Tensor:
        return waveform(dice, dice.log_uniform(_RHYTHM_BPM, 1).expand(-1, _CLIP_FRAMES))[..., None]

    tint = torch.lerp(torch.ones(3), dice.uniform(ranges.LAMP_RGB, 1, 3), dice.chance(0.6, 1, 1))
    frames = relight(frames, rhythm() * tint * dice.log_uniform(_FLICKER_SHARE, 1, 1) * dice.chance(0.4, 1, 1))
    swaying = dice.share() < torch.where(has_pulse, 0.2, 0.6)
    if swaying.any():
        motion = rhythm() * dice.normal(1, 4) * dice.log_uniform(_SWAY_CROPS, 1, 1)
        frames[swaying] = sway(frames[swaying], motion[swaying])
    return frames
