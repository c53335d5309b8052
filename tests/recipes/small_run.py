"""A small UP-Phys run. As a script, each process also saves the weights that it ends with."""

import os
import signal
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file

from rppg_training.networks.up_phys import UpPhys, UpPhysConfig
from rppg_training.recipes.clips import Clips
from rppg_training.recipes.loop import RunOptions, train
from rppg_training.recipes.paper import Schedule
from rppg_training.recipes.up_phys import UpPhysRecipe

STEPS = 6


class NoiseClips:
    steps_per_epoch = STEPS
    prefetch_steps = 0

    def __init__(self, on_step, crop_px=32):
        self.on_step, self.crop_px, self.settings = on_step, crop_px, {}

    def draw(self, step):
        self.on_step(step)
        frames = 255 * torch.rand(2, 40, self.crop_px, self.crop_px, 3)
        return Clips(frames, torch.randn(2, 40), torch.tensor([60, torch.nan]))


def small_run(output, on_step=lambda step: None, learning_rate=1e-3, **options):
    def make_recipe(device):
        network = UpPhys(UpPhysConfig(crop_px=32, width=8))
        return UpPhysRecipe(network, NoiseClips(on_step), Schedule(1, learning_rate, 2, anneal=True))

    return train(make_recipe, RunOptions(output, **{"device": "cpu", "save_every_s": 0} | options))


if __name__ == "__main__":
    torch.set_num_threads(1)
    output, fatal_step = Path(sys.argv[1]), int(sys.argv[2])
    network = small_run(output, lambda step: step.index == fatal_step and os.kill(os.getpid(), signal.SIGKILL))
    save_file(network.state_dict(), output.with_stem(f"process-{os.environ.get('RANK', 0)}"))
