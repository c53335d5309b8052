"""The recipe of the shipped model: squared error against the true pulse, on synthetic clips made on the fly."""

from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor

from rppg_edge.arrays import Floats
from rppg_training.networks.lite import Lite
from rppg_training.networks.streaming import History
from rppg_training.recipes.base import Recipe, Step
from rppg_training.recipes.calibration import CLIP_S, fit_calibration
from rppg_training.synthetic import ClipBatch, Conditions, SyntheticClips
from rppg_training.synthetic.compressed import CompressedClips

_STEPS = 7500
_CLIP_FRAMES = 256
# A codec takes so much of the pulse that, with every other disturbance too, there would be little to learn from.
_UNDER_A_CODEC = Conditions(severity=0.5)
_CALIBRATION_BATCHES = 24
_FEATURES = ("bias", "strength", "log_strength", "snr", "rival", "drift", "length")


class LiteRecipe(Recipe):
    def __init__(self, portraits: Path, device: torch.device, seed: int) -> None:
        super().__init__()
        self.network = Lite()
        self.total_steps = _STEPS
        self.max_gradient_norm = 1.0
        # A GPU is idle unless it gets much work at a time; a CPU learns more from many small steps.
        on_gpu = device.type == "cuda"
        self._plain_clips, self._codec_clips, self._steps_per_draw = (80, 48, 6) if on_gpu else (5, 3, 1)
        self._clips = SyntheticClips(portraits, self.network.spec, _CLIP_FRAMES, "train", device, seed)
        self._compressed = CompressedClips(
            self._clips.remake(_CLIP_FRAMES, seed, _UNDER_A_CODEC), self._codec_clips // 3, 12, reels_kept=200
        )
        self._drawn: tuple[int, ClipBatch] | None = None
        self.settings = {
            "recipe": "lite",
            "data": "synthetic",
            "portraits": len(self._clips.portraits.names),
            "batch": self._plain_clips + self._codec_clips,
        }

    def make_optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=4e-3, betas=(0.9, 0.98), weight_decay=0.02, fused=True)

    def learning_rate_scale(self, progress: float) -> float:
        return min(0.02 + progress / 0.02, 1.0, (1 - progress) / 0.7)

    def make_batch(self, step: Step) -> dict[str, Tensor]:
        index = step.index * step.processes + step.process
        draw, part = divmod(index, self._steps_per_draw)
        if self._drawn is None or self._drawn[0] != draw:
            self._drawn = draw, self._clips.sample(self._plain_clips * self._steps_per_draw, draw)
        plain, rows = self._drawn[1], slice(part * self._plain_clips, (part + 1) * self._plain_clips)
        compressed = self._compressed.sample(self._codec_clips, index)
        return {
            "frames": torch.cat([plain.frames[rows], compressed.frames]),
            "pulse": torch.cat([plain.pulse[rows], compressed.pulse]),
        }

    def forward(self, batch: dict[str, Tensor], step: Step) -> dict[str, Tensor]:
        delay = self.network.spec.delay_frames
        # Mixed precision would round the pulse away; the network lowers its own where that is safe.
        with torch.autocast(batch["frames"].device.type, enabled=False):
            pulse = self.network.step(batch["frames"], History())
        errors = (pulse[:, delay:] - batch["pulse"][:, :-delay]).square().mean(1)
        return {"loss": errors.mean(), "compressed": errors[self._plain_clips :].mean()}

    def finish(self) -> None:
        self._compressed.close()
        self.network.calibration = fit_calibration(self._unseen_outputs(), self.network.spec, _FEATURES)

    def _unseen_outputs(self) -> Iterator[tuple[ClipBatch, Floats]]:
        """Longer clips than those of training, from another seed, plain and compressed."""
        frames, seed = round(CLIP_S * self.network.spec.frame_rate_hz), self._clips.seed + 1
        clips, reel_clips = self._clips.remake(frames, seed), self._codec_clips // 3
        compressed = CompressedClips(clips.remake(frames, seed, _UNDER_A_CODEC), reel_clips, 1, reels_kept=1)
        compressed.last_reel = _CALIBRATION_BATCHES - 1
        for index in range(_CALIBRATION_BATCHES):
            for batch in (compressed.sample(reel_clips, index), clips.sample(3 * reel_clips, index)):
                yield batch, self.network(batch.frames).cpu().numpy()
        compressed.close()
