"""What the shipped models' recipes share: a pulse painted on portraits and on real footage."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import torch
from torch import Tensor

from rppg_edge.engines.manifest import StreamSpec
from rppg_edge.vitals.policy import UNIT_PULSE
from rppg_training.checkpoints import load_checkpoint
from rppg_training.networks.streaming import Network
from rppg_training.recipes.base import Recipe, Step
from rppg_training.recipes.options import RunOptions
from rppg_training.recipes.soap import Soap
from rppg_training.synthetic import SyntheticClips
from rppg_training.synthetic.mix import DRAWN, Mix, Part
from rppg_training.synthetic.recorded import load_records
from rppg_training.synthetic.takes import load_takes

_WARM_UP_SHARE, _COOL_DOWN_SHARE = 0.05, 0.8  # of a run, over which the learning rate rises and falls


@dataclass(frozen=True)
class Materials:
    """The folders that pulses are painted from."""

    portraits: Path
    footage: Path | None = None  # without it, only the portraits' parts of a batch are made
    pulses: Sequence[Path] = ()


class PaintedRecipe(Recipe):
    max_gradient_norm = 1.0
    steps: ClassVar[int]
    clip_frames: ClassVar[int]
    reel_frames: ClassVar[int] = 304  # of a stored clip, which leaves room to play it faster
    learning_rate: ClassVar[float]
    parts: ClassVar[Mapping[str, Part]]  # of a CPU's batch
    # A GPU is idle unless it gets much work at a time; a CPU learns more from many small steps.
    gpu_batch_factor: ClassVar[int] = 8

    def __init__(self, network: Network, materials: Materials, device: torch.device, options: RunOptions) -> None:
        super().__init__()
        self.network = network
        self.total_steps = options.max_steps or self.steps
        self._folder = options.run_dir / "clips"
        spec = self.clip_spec()
        conditions = replace(DRAWN, records=load_records(materials.pulses))
        clips = SyntheticClips(materials.portraits, spec, self.clip_frames, "train", device, options.seed, conditions)
        takes = load_takes(materials.footage, load_checkpoint("lite"), device) if materials.footage else []
        factor = self.gpu_batch_factor if device.type == "cuda" else 1
        parts = {name: replace(part, clips=factor * part.clips) for name, part in self.parts.items()}
        self.mix = Mix(clips, takes, parts, self.total_steps, self._folder, self.reel_frames)
        self.settings = {"recipe": network.name, "clip_px": spec.crop_px, **self.mix.settings}

    def clip_spec(self) -> StreamSpec:
        return self.network.spec

    def make_optimizer(self) -> torch.optim.Optimizer:
        return Soap(self.parameters(), self.learning_rate, weight_decay=0.02)

    def learning_rate_scale(self, progress: float) -> float:
        return min(0.02 + progress / _WARM_UP_SHARE, 1.0, (1 - progress) / _COOL_DOWN_SHARE)

    def make_batch(self, step: Step) -> tuple[Tensor, Tensor]:
        return self.mix.draw(step.index * step.processes + step.process)

    def finish(self) -> None:
        self.network.calibration = dict(UNIT_PULSE)
        shutil.rmtree(self._folder)
