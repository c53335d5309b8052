"""UP-Phys and Contrast-Phys: contrastive training, with no labels."""

import hashlib
import math

import torch
from torch import Tensor

from rppg_training.losses.contrastive import contrastive_terms, irrelevant_power_ratio, sample_segments
from rppg_training.networks.streaming import Network
from rppg_training.networks.up_phys import UpPhys
from rppg_training.recipes.base import Step
from rppg_training.recipes.clips import Clips
from rppg_training.recipes.paper import PaperRecipe, Schedule

CLIP_S = 10
SCHEDULE = Schedule(epochs=30, learning_rate=1e-5, batch_clips=2)
SCHEDULE_AFTER_PRIOR = SCHEDULE.amended(epochs=1)
_BLOOD_RGB = (0.0012, 0.003, 0.002)  # about the share of each colour that a beat absorbs


def weights_digest(network: Network) -> str:
    digest = hashlib.sha256()
    for tensor in network.state_dict().values():
        digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()[:16]


class UpPhysRecipe(PaperRecipe):
    network: UpPhys

    def make_optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.network.parameters(), self.schedule.learning_rate, weight_decay=0.01, fused=True)

    def forward(self, batch: Clips, step: Step) -> dict[str, Tensor]:
        rate_hz = self.network.spec.frame_rate_hz
        block = self.network.block(batch.frames)
        within, between = contrastive_terms(sample_segments(block), rate_hz)
        ipr = irrelevant_power_ratio(block[:, -1].detach(), rate_hz).mean()
        return {"loss": within - between, "within": within, "between": between, "ipr": ipr}

    def finish(self) -> None:
        """The loss leaves the sign free. Turn it so that the output rises with more blood, as beat finding expects."""
        weight = self.network.end.weight
        frames = self.clips.draw(Step(0, 0.0, 0)).frames[:1, :128].to(weight.device)
        blood = torch.arange(frames.shape[1]).to(frames).mul(math.tau * 1.25 / self.network.spec.frame_rate_hz).sin()
        flushed = frames * (1 - blood[:, None, None, None] * frames.new_tensor(_BLOOD_RGB))
        if ((self.network(flushed) - self.network(frames)) * blood).sum() < 0:
            weight.neg_()
            self.network.end.bias.neg_()
