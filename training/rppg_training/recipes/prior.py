"""The recipe of the shipped `up-phys`: its coarse stand-in learns the painted pulse, and is then enlarged."""

from types import MappingProxyType

import torch
from torch import Tensor
from torch.nn import functional

from rppg_training.networks.coarse_up_phys import SHRINK, CoarseUpPhys
from rppg_training.networks.lite import LiteConfig
from rppg_training.networks.up_phys import UpPhysConfig
from rppg_training.recipes.base import Step
from rppg_training.recipes.painted import PaintedRecipe
from rppg_training.synthetic.mix import Part

# UP-Phys cannot scale its output to a pulse's size, as lite does, so its shape counts for more than its size.
_SIZE_WEIGHT = 0.4
_QUIETEST_VARIANCE = 1e-3  # below this an output's shape earns little, since no rate would be read from it


class PriorRecipe(PaintedRecipe):
    steps = 2400
    clip_frames = 128
    learning_rate = 2e-3
    parts = MappingProxyType(
        {
            "drawn": Part(1, uses=1, motion_chance=0.25),
            "footage": Part(1, uses=3, motion_chance=0.2),
            "compressed_portraits": Part(2, uses=7, motion_chance=0.1, quiet_chance=0.4),
            "compressed_still": Part(2, uses=21, quiet_chance=0.5),
            "compressed_footage": Part(2, uses=12, quiet_chance=0.4),
        }
    )

    def forward(self, batch: tuple[Tensor, Tensor], step: Step) -> dict[str, Tensor]:
        frames, truth = batch
        # One is a little sharper than what the full network's first layers make, and one a little softer.
        small = self._shrunk(frames, "nearest-exact" if step.index % 2 else "bilinear")
        with torch.autocast(frames.device.type, enabled=False):  # mixed precision would round the pulse away
            pulse = self.network(small)
        ours, true = (each - each.mean(1, keepdim=True) for each in (pulse, truth))
        fit = (ours * true).mean(1) / ((ours.var(1) + _QUIETEST_VARIANCE) * (true.var(1) + _QUIETEST_VARIANCE)).sqrt()
        # The square lets a clip whose pulse cannot be seen teach little.
        return self.mix.by_part(_SIZE_WEIGHT * (pulse - truth).square().mean(1) - fit * fit.abs())

    def finish(self) -> None:
        super().finish()
        assert isinstance(self.network, CoarseUpPhys)
        self.network = self.network.enlarged()

    def _shrunk(self, frames: Tensor, mode: str) -> Tensor:
        pictures = frames.flatten(0, 1).permute(0, 3, 1, 2)
        small: Tensor = functional.interpolate(pictures, self.network.spec.crop_px // SHRINK, mode=mode)
        return torch.unflatten(small.permute(0, 2, 3, 1), 0, frames.shape[:2])


def begin_prior() -> CoarseUpPhys:
    return CoarseUpPhys(UpPhysConfig(crop_margin=LiteConfig.crop_margin, repeat_ends=True, batch_statistics=False))
