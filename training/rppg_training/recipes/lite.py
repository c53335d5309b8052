"""The recipe of the shipped model: squared error against a pulse that is painted on portraits and on real footage."""

import math
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from rppg_edge.arrays import Floats
from rppg_edge.errors import ModelError
from rppg_training.checkpoints import load_checkpoint
from rppg_training.networks.lite import Lite, LiteConfig
from rppg_training.networks.streaming import History
from rppg_training.recipes.base import Recipe, Step
from rppg_training.recipes.calibration import CLIP_S, fit_calibration
from rppg_training.recipes.loop import RunOptions
from rppg_training.recipes.soap import Soap
from rppg_training.synthetic import Conditions, SyntheticClips
from rppg_training.synthetic.bank import ClipBank
from rppg_training.synthetic.dice import Dice
from rppg_training.synthetic.hazards import add_hazards, add_noise, borrow_motion, other_camera, quieten
from rppg_training.synthetic.reels import Reels
from rppg_training.synthetic.scene import draw_scene
from rppg_training.synthetic.takes import load_takes, paint

_STEPS = 10_000
_CLIP_FRAMES, _REEL_FRAMES, _REEL_CLIPS = 240, 304, 2
_MAP_FRAMES = 8  # measured to read as well as 4, in two thirds of the time
_GPU_BATCH_FACTOR = 8  # a GPU is idle unless it gets much work at a time; a CPU learns more from many small steps
_LEARNING_RATE = 3e-3  # did better than a third of it, and than AdamW, in runs of 170 steps
_CALIBRATION_BATCHES = 60
# In the fit of the confidence. At 1 it was too ready to believe a clip without a pulse, and 4 cost real seconds.
_PULSE_FREE_WEIGHT = 2.5
_FEATURES = ("bias", "strength", "log_strength", "snr", "rival", "length", "weakest", "follows")

# Wider than the rates that are reported, so that a rate out of range is seen for what it is.
_DRAWN = Conditions(rate_bpm=(30.0, 250.0))
_ON_FOOTAGE = Conditions(severity=0.8, pulse_share=0.8, rate_bpm=(42.0, 190.0), darkness=0.8)
# A codec takes so much of the pulse that, with every other disturbance too, there would be little to learn from.
_UNDER_A_CODEC = Conditions(severity=0.5, pulse_share=0.85, rate_bpm=(44.0, 180.0), darkness=1.3)
_STILL_UNDER_A_CODEC = replace(_UNDER_A_CODEC, severity=0.2, darkness=1.0)  # most of its blocks are never updated


@dataclass(frozen=True)
class _Part:
    """One kind of clip in a batch."""

    clips: int  # in a CPU's batch
    uses: int  # of each clip over a run, if they are made beforehand
    motion_chance: float  # that motion is borrowed from footage
    quiet_chance: float = 0.0  # that every change is made smaller


_PARTS = {
    "drawn": _Part(3, 1, 0.25),
    "footage": _Part(4, 20, 0.5),
    "compressed_portraits": _Part(4, 40, 0.1, 0.4),
    "compressed_still": _Part(2, 40, 0.0, 0.5),
    "compressed_footage": _Part(3, 50, 0.0, 0.4),
}


class LiteRecipe(Recipe):
    max_gradient_norm = 1.0

    def __init__(
        self, portraits: Path, footage: Path | None, start: str | None, device: torch.device, options: RunOptions
    ) -> None:
        """Without `footage`, only the portraits' parts of a batch are made. `start` is a checkpoint to go on from."""
        super().__init__()
        self.network = _begin(start)
        self.total_steps = min(_STEPS, options.max_steps or _STEPS)
        self._factor = _GPU_BATCH_FACTOR if device.type == "cuda" else 1
        self._clips = SyntheticClips(portraits, self.network.spec, _CLIP_FRAMES, "train", device, options.seed, _DRAWN)
        self._takes = load_takes(footage, load_checkpoint("lite")) if footage else []
        self._parts = {name: part for name, part in _PARTS.items() if self._takes or "footage" not in name}
        self._folder = options.run_dir / "clips"
        self._banks = self._make_banks(options.seed, _REEL_FRAMES, self.total_steps, reused=True)
        self.settings = {
            "recipe": "lite",
            "portraits": len(self._clips.portraits.names),
            "footage_frames": sum(len(take.track) for take in self._takes),
            "batch": self._factor * sum(part.clips for part in self._parts.values()),
        }

    def make_optimizer(self) -> torch.optim.Optimizer:
        return Soap(self.parameters(), _LEARNING_RATE, weight_decay=0.02)

    def learning_rate_scale(self, progress: float) -> float:
        return min(0.02 + progress / 0.02, 1.0, (1 - progress) / 0.8)

    def make_batch(self, step: Step) -> tuple[Tensor, Tensor]:
        return self._draw(self._clips, self._banks, step.index * step.processes + step.process)

    def forward(self, batch: tuple[Tensor, Tensor], step: Step) -> dict[str, Tensor]:
        frames, truth = batch
        delay = self.network.spec.delay_frames
        # Mixed precision would round the pulse away; the network lowers its own where that is safe.
        with torch.autocast(frames.device.type, enabled=False):
            pulse = self.network.step(frames, History())
        errors = (pulse[:, delay:] - truth[:, :-delay]).square().mean(1)
        by_part = errors.split([self._factor * part.clips for part in self._parts.values()])
        return {"loss": errors.mean()} | {name: each.mean() for name, each in zip(self._parts, by_part, strict=True)}

    def finish(self) -> None:
        self.network.calibration = fit_calibration(
            self._unseen_outputs(), self.network.spec, _FEATURES, _PULSE_FREE_WEIGHT
        )
        shutil.rmtree(self._folder)

    def _make_banks(self, seed: int, frames: int, batches: int, reused: bool) -> dict[str, ClipBank]:
        plain = Reels(self._clips.remake(frames, seed, _ON_FOOTAGE), self._takes, _REEL_CLIPS)
        compressed = Reels(self._clips.remake(frames, seed, _UNDER_A_CODEC), self._takes, _REEL_CLIPS)
        still = Reels(self._clips.remake(frames, seed + 2, _STILL_UNDER_A_CODEC), self._takes, _REEL_CLIPS)
        makers = {
            "footage": plain.bare_footage,
            "compressed_portraits": compressed.compressed_portraits,
            "compressed_still": still.compressed_portraits,
            "compressed_footage": compressed.compressed_footage,
        }
        banks = {}
        for name in makers.keys() & self._parts.keys():
            part = self._parts[name]
            reels = math.ceil(batches * self._factor * part.clips / _REEL_CLIPS / (part.uses if reused else 3))
            banks[name] = ClipBank(makers[name], reels, self._folder / f"{seed}-{frames}" / name)
        return banks

    def _draw(
        self, clips: SyntheticClips, banks: dict[str, ClipBank], index: int, guarded: bool = False
    ) -> tuple[Tensor, Tensor]:
        count, all_frames, pulses = clips.clip_frames, [], []
        for number, (name, part) in enumerate(self._parts.items()):
            dice = Dice(self._factor * part.clips, hash((clips.seed, index, number)) % 2**63, clips.device)
            frames, pulse = banks[name].sample(dice, count) if name in banks else clips.sample(dice.clips, index)[:2]
            frames = quieten(dice, frames, part.quiet_chance)
            if self._takes and part.motion_chance:
                frames[..., :3] = borrow_motion(dice, frames[..., :3], banks["footage"], part.motion_chance)
            if name == "footage":
                scene = draw_scene(dice, count, _ON_FOOTAGE)
                frames[..., :3] = other_camera(dice, frames[..., :3])
                frames = add_noise(dice, paint(dice, frames, scene.blood, _ON_FOOTAGE.darkness))
                pulse = scene.body.pulse * scene.has_pulse[:, None]
            all_frames.append(add_hazards(dice, frames, clips.spec.crop_margin, guarded))
            pulses.append(pulse)
        return torch.cat(all_frames), torch.cat(pulses)

    def _unseen_outputs(self) -> Iterator[tuple[Tensor, Tensor, Floats]]:
        """Longer clips than those of training, from another seed."""
        count, seed = round(CLIP_S * self.network.spec.frame_rate_hz), self._clips.seed + 1
        clips = self._clips.remake(count, seed)
        banks = self._make_banks(seed, count + 8, _CALIBRATION_BATCHES, reused=False)
        for index in range(_CALIBRATION_BATCHES):
            frames, truth = self._draw(clips, banks, index, guarded=True)
            yield frames, truth, self.network(frames).cpu().numpy()


def _begin(start: str | None) -> Lite:
    if start is None:
        return Lite(LiteConfig(map_frames=_MAP_FRAMES))
    earlier = load_checkpoint(start)
    if not isinstance(earlier, Lite):
        raise ModelError(f"{start} holds {earlier.name}; start from lite, or from a checkpoint of `train lite`")
    network = Lite(replace(earlier.config, map_frames=_MAP_FRAMES))
    network.load_state_dict(earlier.state_dict())
    network.provenance = earlier.provenance
    return network
