"""Trains the shipped `up-phys`: the paper's network and loss, on synthetic clips made on the fly.

python benchmarks/recipes_prior.py PORTRAITS up-phys.safetensors
"""

from pathlib import Path

import click
import torch

from rppg_training.networks.up_phys import UpPhys, UpPhysConfig
from rppg_training.recipes.base import Step
from rppg_training.recipes.clips import Clips
from rppg_training.recipes.loop import RunOptions, train
from rppg_training.recipes.paper import Schedule
from rppg_training.recipes.up_phys import CLIP_S, UpPhysRecipe
from rppg_training.synthetic import Conditions, SyntheticClips

STEPS = 307
SCHEDULE = Schedule(epochs=1, learning_rate=1e-3, batch_clips=4, anneal=True)
# No swaying and no flicker: the contrastive loss would take any rhythm that the whole face shares for the pulse.
CONDITIONS = Conditions(severity=0.25, pulse_share=1, rhythm_share=0, rate_bpm=(42, 180))


class PortraitClips:
    steps_per_epoch = STEPS
    prefetch_steps = 0

    def __init__(self, clips: SyntheticClips) -> None:
        self._clips = clips
        self.settings = {"data": "synthetic", "portraits": len(clips.portraits.names), "batch": SCHEDULE.batch_clips}

    def draw(self, step: Step) -> Clips:
        batch = self._clips.sample(SCHEDULE.batch_clips, step.index * step.processes + step.process)
        return Clips(batch.frames, batch.pulse, batch.heart_rate_bpm)


@click.command(help=__doc__)
@click.argument("portraits", type=click.Path(exists=True, path_type=Path))
@click.argument("output", type=click.Path(path_type=Path))
@click.option("--crop-px", default=UpPhysConfig.crop_px)
@click.option("--max-minutes", type=float)
def main(portraits: Path, output: Path, crop_px: int, max_minutes: float | None) -> None:
    def make_recipe(device: torch.device) -> UpPhysRecipe:
        network = UpPhys(UpPhysConfig(crop_px=crop_px))
        clip_frames = round(CLIP_S * network.spec.frame_rate_hz)
        clips = SyntheticClips(portraits, network.spec, clip_frames, "train", device, conditions=CONDITIONS)
        return UpPhysRecipe(network, PortraitClips(clips), SCHEDULE)

    precision = "fp16" if torch.cuda.is_available() else "fp32"
    train(make_recipe, RunOptions(output, max_minutes=max_minutes, precision=precision))


if __name__ == "__main__":
    main()
