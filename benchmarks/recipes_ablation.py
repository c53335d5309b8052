"""The UP-Phys ablation on synthetic crops of 32 pixels: the baseline, with RAM, with a prior, and with both.

    python benchmarks/recipes_ablation.py both PORTRAITS FOLDER

Each row takes under a minute on a GPU. Results on synthetic video say nothing of real datasets.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import click
import numpy as np
import torch

from rppg_edge.engines.manifest import StreamSpec
from rppg_training.datasets import CachedRecording
from rppg_training.datasets.cache import CROP_TYPE, STEPS_PER_LEVEL
from rppg_training.datasets.labels import Labels, Signal
from rppg_training.evaluation import score_network
from rppg_training.networks.streaming import Network
from rppg_training.networks.up_phys import UpPhys, UpPhysConfig
from rppg_training.recipes import up_phys
from rppg_training.recipes.jobs import Videos, train_up_phys
from rppg_training.recipes.loop import RunOptions
from rppg_training.synthetic import Conditions, SyntheticClips

# Still people under steady light, as in UBFC-rPPG.
CONDITIONS = Conditions(severity=0.1, pulse_share=1, rhythm_share=0, rate_bpm=(45, 160))
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@dataclass(frozen=True)
class Generated(Videos):
    """Crops straight from the generator, with no video file in between."""

    count: int = 30
    seconds: int = 30
    seed: int = 0

    def load(self, spec: StreamSpec, min_seconds: float = 0, need_labels: bool = False) -> list[CachedRecording]:
        time_s = np.arange(round(self.seconds * spec.frame_rate_hz)) / spec.frame_rate_hz
        clips = SyntheticClips(self.data[0], spec, len(time_s), self.split, DEVICE, self.seed, CONDITIONS)
        batch, recordings = clips.sample(self.count), []
        for number, (frames, pulse) in enumerate(zip(batch.frames, batch.pulse.cpu().numpy(), strict=True)):
            path = self.cache_dir / f"{self.seed}-{number}.crops"
            (frames * STEPS_PER_LEVEL).round().cpu().numpy().astype(CROP_TYPE).tofile(path)
            about = ("synthetic", path.stem, path.stem, True, {}, spec.frame_rate_hz, spec.crop_px, spec.crop_margin)
            track, labels = np.zeros(len(time_s), np.int32), Labels(Signal(time_s, pulse, 1))
            recordings.append(CachedRecording(*about, path, (0, self.seconds), time_s, track, labels))
        return recordings


@click.command(help=__doc__)
@click.argument("name", type=click.Choice(["baseline", "ram", "prior", "both"]))
@click.argument("portraits", type=click.Path(exists=True, path_type=Path))
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--learning-rate", default=3e-4)
@click.option("--max-minutes", type=float)
def main(name: str, portraits: Path, folder: Path, learning_rate: float, max_minutes: float | None) -> None:
    schedule = up_phys.SCHEDULE.amended(epochs=10, learning_rate=learning_rate, anneal=True)
    (crops := folder / f"{name}.crops").mkdir(parents=True, exist_ok=True)
    torch.manual_seed(42)
    config = UpPhysConfig(ram=name in ("ram", "both"), crop_px=32)
    options = RunOptions(folder / f"{name}.safetensors", max_minutes=max_minutes)
    target, untrained = Generated((portraits,), cache_dir=crops), UpPhys(config).to(DEVICE)
    test = replace(target, split="test", count=60, seed=1).load(untrained.spec)

    def report(title: str, network: Network) -> None:
        scores = score_network(network, test)
        steps = [run["steps"] for run in network.provenance.get("training", [])]
        figures = f"MAE {scores.mae_bpm:.2f}, RMSE {scores.rmse_bpm:.2f}, SNR {scores.snr_db:.1f} dB"
        print(f"{title}: {figures}, steps {steps}", flush=True)

    if name in ("prior", "both"):
        prior = train_up_phys(config, replace(target, count=100, seconds=20, seed=2), schedule, options)
        report(name, train_up_phys(prior, target, up_phys.SCHEDULE_AFTER_PRIOR, options))
    else:
        report(name, train_up_phys(config, target, schedule, options))
        report(f"{name}, untrained", untrained)


if __name__ == "__main__":
    main()
