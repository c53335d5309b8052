"""TDA-Phys: the adapters and head learn from a contact waveform, with PhysFormer's losses."""

import torch
from torch import Tensor

from rppg_training.losses.physformer import frequency_losses, pearson_loss, waveform_rate_bpm
from rppg_training.recipes.base import Step
from rppg_training.recipes.clips import Clips
from rppg_training.recipes.paper import PaperRecipe, Schedule

CLIP_FRAMES = 160
SCHEDULE = Schedule(epochs=50, learning_rate=1e-4, batch_clips=1)
_WAVEFORM_ONLY_SHARE = 30 / 50
_SLOWEST_LABEL_BPM = 30  # oximeters report a few beats a minute when they lose the pulse


class TdaPhysRecipe(PaperRecipe):
    def make_optimizer(self) -> torch.optim.Optimizer:
        trained = [weight for weight in self.network.parameters() if weight.requires_grad]
        return torch.optim.Adam(trained, self.schedule.learning_rate, weight_decay=5e-5, fused=True)

    def forward(self, batch: Clips, step: Step) -> dict[str, Tensor]:
        rate_hz = self.network.spec.frame_rate_hz
        mirrored = torch.rand(len(batch.frames), 1, 1, 1, 1, device=batch.frames.device) < 0.5
        pulse = self.network(torch.where(mirrored, batch.frames.flip(3), batch.frames))
        labelled = batch.heart_rate_bpm >= _SLOWEST_LABEL_BPM
        rate_bpm = batch.heart_rate_bpm.where(labelled, waveform_rate_bpm(batch.ppg, rate_hz))
        waveform = pearson_loss(pulse, batch.ppg)
        entropy, divergence = frequency_losses(pulse, rate_bpm, rate_hz)
        loss = waveform if step.progress < _WAVEFORM_ONLY_SHARE else (waveform + entropy + divergence) / 2
        return {"loss": loss, "pearson": waveform, "cross_entropy": entropy, "divergence": divergence}
