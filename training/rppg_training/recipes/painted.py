"""What the shipped models' recipes share: a pulse painted on portraits and on real footage, and a fitted confidence."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import torch
from torch import Tensor

from rppg_edge.support.arrays import Floats
from rppg_training.checkpoints import load_checkpoint
from rppg_training.networks.lite import Lite
from rppg_training.networks.streaming import Network
from rppg_training.recipes.base import Recipe, Step
from rppg_training.recipes.calibration import CLIP_S, fit_calibration
from rppg_training.recipes.options import RunOptions
from rppg_training.recipes.soap import Soap
from rppg_training.synthetic import SyntheticClips
from rppg_training.synthetic.mix import DRAWN, Mix, Part
from rppg_training.synthetic.takes import load_takes

_GPU_BATCH_FACTOR = 8  # a GPU is idle unless it gets much work at a time; a CPU learns more from many small steps
_WARM_UP_SHARE, _COOL_DOWN_SHARE = 0.02, 0.8  # of a run, over which the learning rate rises and falls
_CALIBRATION_CLIPS = 960
# In the fit of the confidence. At 1 it was too ready to believe a clip without a pulse, and 4 cost real seconds.
_PULSE_FREE_WEIGHT = 2.5
_FEATURES = ("bias", "strength", "log_strength", "snr", "rival", "length", "weakest", "follows")


class PaintedRecipe(Recipe):
    max_gradient_norm = 1.0
    steps: ClassVar[int]
    clip_frames: ClassVar[int]
    learning_rate: ClassVar[float]
    parts: ClassVar[Mapping[str, Part]]  # of a CPU's batch

    def __init__(
        self, network: Network, portraits: Path, footage: Path | None, device: torch.device, options: RunOptions
    ) -> None:
        """Without `footage`, only the portraits' parts of a batch are made."""
        super().__init__()
        self.network = network
        self.total_steps = options.max_steps or self.steps
        self._folder = options.run_dir / "clips"
        spec = (network if isinstance(network, Lite) else load_checkpoint("lite")).spec
        clips = SyntheticClips(portraits, spec, self.clip_frames, "train", device, options.seed, DRAWN)
        takes = load_takes(footage, load_checkpoint("lite")) if footage else []
        factor = _GPU_BATCH_FACTOR if device.type == "cuda" else 1
        parts = {name: replace(part, clips=factor * part.clips) for name, part in self.parts.items()}
        self.mix = Mix(clips, takes, parts, self.total_steps, self._folder)
        self._calibration_batches = max(1, _CALIBRATION_CLIPS // sum(part.clips for part in self.parts.values()))
        self.settings = {"recipe": network.name, **self.mix.settings}

    def make_optimizer(self) -> torch.optim.Optimizer:
        return Soap(self.parameters(), self.learning_rate, weight_decay=0.02)

    def learning_rate_scale(self, progress: float) -> float:
        return min(0.02 + progress / _WARM_UP_SHARE, 1.0, (1 - progress) / _COOL_DOWN_SHARE)

    def make_batch(self, step: Step) -> tuple[Tensor, Tensor]:
        return self.mix.draw(step.index * step.processes + step.process)

    def read(self, frames: Tensor) -> Floats:
        """The pulses of a batch of the mix."""
        pulses: Floats = self.network(frames).cpu().numpy()
        return pulses

    def finish(self) -> None:
        spec = self.network.spec
        batches = self.mix.unseen(round(CLIP_S * spec.frame_rate_hz), self._calibration_batches)
        outputs = ((frames, truth, self.read(frames)) for frames, truth in batches)
        self.network.calibration = fit_calibration(outputs, spec, _FEATURES, _PULSE_FREE_WEIGHT)
        shutil.rmtree(self._folder)
