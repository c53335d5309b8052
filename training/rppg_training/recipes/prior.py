"""The recipe of the shipped `up-phys`: a coarse stand-in learns the painted pulse, and then the full network does."""

from types import MappingProxyType

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrize

from rppg_edge import ModelError
from rppg_edge.engines.manifest import StreamSpec
from rppg_training.checkpoints import load_checkpoint
from rppg_training.networks.coarse_up_phys import SHRINK, TIME_BASIS, CoarseUpPhys
from rppg_training.networks.lite import LiteConfig
from rppg_training.networks.up_phys import UpPhys, UpPhysConfig
from rppg_training.recipes.base import Step
from rppg_training.recipes.options import RunOptions
from rppg_training.recipes.painted import Materials, PaintedRecipe
from rppg_training.synthetic.mix import Part

# UP-Phys cannot scale its output to a pulse's size, as lite does, so its shape counts for more than its size.
_SIZE_WEIGHT = 0.4
_QUIETEST_VARIANCE = 1e-3  # below this an output's shape earns little, since no rate would be read from it


class _Stage(PaintedRecipe):
    clip_frames = 128

    def forward(self, batch: tuple[Tensor, Tensor], step: Step) -> dict[str, Tensor]:
        frames, truth = batch
        with torch.autocast(frames.device.type, enabled=False):  # mixed precision would round the pulse away
            pulse = self.network(frames)
        ours, true = (each - each.mean(1, keepdim=True) for each in (pulse, truth))
        fit = (ours * true).mean(1) / ((ours.var(1) + _QUIETEST_VARIANCE) * (true.var(1) + _QUIETEST_VARIANCE)).sqrt()
        # The square lets a clip whose pulse cannot be seen teach little.
        return self.mix.by_part(_SIZE_WEIGHT * (pulse - truth).square().mean(1) - fit * fit.abs())


class CoarseStage(_Stage):
    steps = 2400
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

    def clip_spec(self) -> StreamSpec:
        return load_checkpoint("lite").spec

    def make_batch(self, step: Step) -> tuple[Tensor, Tensor]:
        frames, truth = super().make_batch(step)
        # One is a little sharper than what the full network's first layers make, and one a little softer.
        mode = "nearest-exact" if step.index % 2 else "bilinear"
        pictures = frames.flatten(0, 1).permute(0, 3, 1, 2)
        small = functional.interpolate(pictures, self.network.spec.crop_px // SHRINK, mode=mode)
        return torch.unflatten(small.permute(0, 2, 3, 1), 0, frames.shape[:2]), truth

    def finish(self) -> None:
        super().finish()
        assert isinstance(self.network, CoarseUpPhys)
        self.network = self.network.enlarged()


class FullStage(_Stage):
    """Every weight is free, and the crops have their full size. A stored clip takes 16 MB, so each is used more."""

    steps = 1500
    learning_rate = 4e-4  # a kernel has nine times the stand-in's taps, so a step moves its output three times as far
    gpu_batch_factor = 2
    reel_frames = 164
    parts = MappingProxyType(
        {
            "drawn": Part(2, uses=1, motion_chance=0.2),
            "footage": Part(1, uses=12, motion_chance=0.1),
            "compressed_portraits": Part(2, uses=10, quiet_chance=0.4),
            "compressed_still": Part(1, uses=10, quiet_chance=0.5),
            "compressed_footage": Part(2, uses=12, quiet_chance=0.4),
        }
    )

    def __init__(self, network: UpPhys, materials: Materials, device: torch.device, options: RunOptions) -> None:
        super().__init__(network, materials, device, options)
        parametrize.register_parametrization(self._first_over_time(), "weight", _OverTimeBasis())

    def finish(self) -> None:
        super().finish()
        with torch.enable_grad():  # or the weight would come back as a buffer
            parametrize.remove_parametrizations(self._first_over_time(), "weight")

    def _first_over_time(self) -> nn.Module:
        return self.network.get_submodule("layers.loop1a.conv")


class _OverTimeBasis(nn.Module):
    """Trains a kernel's level, slope and bend over time, each at its own scale, as the stand-in does."""

    def forward(self, weight: Tensor) -> Tensor:
        return torch.einsum("oibhw,bt->oithw", weight, weight.new_tensor(TIME_BASIS)).contiguous()

    def right_inverse(self, kernel: Tensor) -> Tensor:
        return torch.einsum("oithw,tb->oibhw", kernel, kernel.new_tensor(TIME_BASIS).inverse()).contiguous()


def begin_prior(start: str | None) -> UpPhys:
    """A new stand-in, or the full network of a checkpoint."""
    if start is None:
        return CoarseUpPhys(UpPhysConfig(crop_margin=LiteConfig.crop_margin, repeat_ends=True, batch_statistics=False))
    network = load_checkpoint(start)
    if not isinstance(network, UpPhys) or not network.config.repeat_ends:
        raise ModelError(f"{start} was not made by `train prior`; start from up-phys, or from a checkpoint that was")
    return network
