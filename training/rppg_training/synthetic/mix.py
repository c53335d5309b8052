"""Batches that mix every kind of clip: drawn and filmed, with and without a codec, and with every hazard."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from rppg_training.synthetic.bank import ClipBank
from rppg_training.synthetic.clips import SyntheticClips
from rppg_training.synthetic.dice import Dice
from rppg_training.synthetic.hazards import add_hazards, add_noise, borrow_motion, other_camera, quieten
from rppg_training.synthetic.reels import Reels
from rppg_training.synthetic.scene import Conditions, draw_scene
from rppg_training.synthetic.takes import Take, paint

# Wider than the rates that are reported, so that a rate out of range is seen for what it is.
DRAWN = Conditions(rate_bpm=(30.0, 250.0), darkness=1.25)
_ON_FOOTAGE = Conditions(severity=0.8, pulse_share=0.8, rate_bpm=(42.0, 190.0), darkness=1.0)
# A codec takes so much of the pulse that, with every other disturbance too, there would be little to learn from.
UNDER_A_CODEC = Conditions(severity=0.5, pulse_share=0.85, rate_bpm=(44.0, 180.0), darkness=1.45)
_STILL_UNDER_A_CODEC = replace(UNDER_A_CODEC, severity=0.2, darkness=1.2)  # most of its blocks are never updated

_REEL_CLIPS = 4


@dataclass(frozen=True)
class Part:
    """One kind of clip in a batch."""

    clips: int
    uses: int  # of each clip over a run, if they are made beforehand
    motion_chance: float = 0.0  # that motion is borrowed from footage
    quiet_chance: float = 0.0  # that every change is made smaller


class Mix:
    """The parts are named drawn, footage, compressed_portraits, compressed_still and compressed_footage."""

    def __init__(
        self,
        clips: SyntheticClips,
        takes: list[Take],
        parts: Mapping[str, Part],
        batches: int,
        folder: Path,
        reel_frames: int,
    ) -> None:
        """Makes enough clips for that many batches, and keeps them in `folder`. Footage's parts need `takes`."""
        self._clips, self._takes, self._folder = clips, takes, folder
        self.parts = {name: part for name, part in parts.items() if takes or "footage" not in name}
        self.settings = {
            "portraits": len(clips.portraits.names),
            "footage_frames": sum(len(take.track) for take in takes),
            "recorded_pulse_s": round(sum(record.duration_s for record in clips.conditions.records)),
            "batch": sum(part.clips for part in self.parts.values()),
        }

        def reels(conditions: Conditions, seed: int = clips.seed) -> Reels:
            return Reels(clips.remake(reel_frames, seed, self._with_records(conditions)), takes, _REEL_CLIPS)

        compressed = reels(UNDER_A_CODEC)
        makers = {
            "footage": reels(_ON_FOOTAGE).bare_footage,
            "compressed_portraits": compressed.compressed_portraits,
            "compressed_still": reels(_STILL_UNDER_A_CODEC, clips.seed + 2).compressed_portraits,
            "compressed_footage": compressed.compressed_footage,
        }
        self._banks = {
            name: ClipBank(
                makers[name],
                math.ceil(batches * part.clips / _REEL_CLIPS / part.uses),
                folder / str(clips.seed) / name,
            )
            for name, part in self.parts.items()
            if name in makers
        }

    def draw(self, index: int) -> tuple[Tensor, Tensor]:
        """Frames and their true pulses, part after part."""
        clips, count, all_frames, pulses = self._clips, self._clips.clip_frames, [], []
        for number, (name, part) in enumerate(self.parts.items()):
            dice = Dice(part.clips, hash((clips.seed, index, number)) % 2**63, clips.device)
            bank = self._banks.get(name)
            frames, pulse = bank.sample(dice, count) if bank else clips.sample(dice.clips, index)[:2]
            frames = quieten(dice, frames, part.quiet_chance)
            if self._takes and part.motion_chance:
                frames[..., :3] = borrow_motion(dice, frames[..., :3], self._banks["footage"], part.motion_chance)
            if name == "footage":
                scene = draw_scene(dice, count, self._with_records(_ON_FOOTAGE))
                frames[..., :3] = other_camera(dice, frames[..., :3])
                frames = add_noise(dice, paint(dice, frames, scene.blood, _ON_FOOTAGE.darkness))
                pulse = scene.body.pulse * scene.has_pulse[:, None]
            all_frames.append(add_hazards(dice, frames, clips.spec.crop_margin))
            pulses.append(pulse)
        return torch.cat(all_frames), torch.cat(pulses)

    def by_part(self, losses: Tensor) -> dict[str, Tensor]:
        """The mean of a batch's losses as "loss", and each part's under its name."""
        split = losses.split([part.clips for part in self.parts.values()])
        return {"loss": losses.mean()} | {name: each.mean() for name, each in zip(self.parts, split, strict=True)}

    def _with_records(self, conditions: Conditions) -> Conditions:
        return replace(conditions, records=self._clips.conditions.records)
