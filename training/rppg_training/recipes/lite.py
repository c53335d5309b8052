"""The recipe of the default model: squared error against the painted pulse."""

from dataclasses import replace
from types import MappingProxyType

import torch
from torch import Tensor

from rppg_edge import ModelError
from rppg_training.checkpoints import load_checkpoint
from rppg_training.networks.lite import Lite, LiteConfig
from rppg_training.networks.streaming import History
from rppg_training.recipes.base import Step
from rppg_training.recipes.options import RunOptions
from rppg_training.recipes.painted import Materials, PaintedRecipe
from rppg_training.synthetic.mix import Part

_MAP_FRAMES = 8  # measured to read as well as 4, in two thirds of the time
_TRAINED_RATE_SHARE = 0.55  # of the learning rate, so that a run from trained weights keeps what they know
# Such a run ends this far back towards its start. Without that, it read real pulses 0.4 dB worse than before.
_START_SHARE = 0.5
_PULSE_FREE_WEIGHT = 2.0  # a pulse that is made up does more harm than one that is missed


class LiteRecipe(PaintedRecipe):
    steps = 3600
    clip_frames = 240
    learning_rate = 2e-3  # SOAP at 3e-3 beat 1e-3, and AdamW, in runs of 170 steps
    # With 40 uses of a compressed clip, the error on new ones was half as large again as on those of training.
    parts = MappingProxyType(
        {
            "drawn": Part(3, uses=1, motion_chance=0.25),
            "footage": Part(4, uses=20, motion_chance=0.5),
            "compressed_portraits": Part(4, uses=10, motion_chance=0.1, quiet_chance=0.4),
            "compressed_still": Part(2, uses=10, quiet_chance=0.5),
            "compressed_footage": Part(3, uses=12, quiet_chance=0.4),
        }
    )

    def __init__(self, network: Lite, materials: Materials, device: torch.device, options: RunOptions) -> None:
        super().__init__(network, materials, device, options)
        self._start = [weight.detach().to(device, copy=True) for weight in network.parameters()]
        self.settings["start_share"] = _START_SHARE if network.provenance else 0.0

    def finish(self) -> None:
        super().finish()
        for weight, start in zip(self.network.parameters(), self._start, strict=True):
            weight.lerp_(start, self.settings["start_share"])

    def learning_rate_scale(self, progress: float) -> float:
        return super().learning_rate_scale(progress) * (_TRAINED_RATE_SHARE if self.network.provenance else 1.0)

    def forward(self, batch: tuple[Tensor, Tensor], step: Step) -> dict[str, Tensor]:
        frames, truth = batch
        delay = self.network.spec.delay_frames
        # Mixed precision would round the pulse away; the network lowers its own where that is safe.
        with torch.autocast(frames.device.type, enabled=False):
            pulse = self.network.step(frames, History())
        errors = (pulse[:, delay:] - truth[:, :-delay]).square().mean(1)
        return self.mix.by_part(errors.where(truth.any(1), _PULSE_FREE_WEIGHT * errors))


def begin_lite(start: str | None) -> Lite:
    """A new network, or one that goes on from a checkpoint."""
    if start is None:
        return Lite(LiteConfig(map_frames=_MAP_FRAMES))
    earlier = load_checkpoint(start)
    if not isinstance(earlier, Lite):
        raise ModelError(f"{start} holds {earlier.name}; start from lite, or from a checkpoint of `train lite`")
    network = Lite(replace(earlier.config, map_frames=_MAP_FRAMES))
    network.load_state_dict(earlier.state_dict())
    network.provenance = earlier.provenance
    return network
