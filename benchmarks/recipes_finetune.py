"""What `finetune` gains for lite on a simulated camera, as SNR at the true rate on portraits it never saw.

python benchmarks/recipes_finetune.py PORTRAITS FOLDER --camera banding
"""

import resource
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import click
import cv2
import numpy as np
from recipes_synthetic import run

from rppg_edge.arrays import Floats
from rppg_edge.sources import open_source
from rppg_edge.sources.writer import VideoWriter
from rppg_edge.vitals.spectrum import estimate_rate_bpm, snr_db
from rppg_training.checkpoints import load_checkpoint
from rppg_training.datasets import build_cache, find_recordings
from rppg_training.evaluation import predict_pulse, score_network


def banding(rng: np.random.Generator, side_px: int) -> Iterator[Floats]:
    """Rows and columns that change colour at random in every frame, as from a noisy readout."""
    while True:
        yield rng.normal(0, 2, (side_px, 1, 1)) * (1, -0.7, 0.5) + rng.normal(0, 1.5, (side_px, 1)) * (-0.3, 0.4, 1)


def blotches(rng: np.random.Generator, side_px: int) -> Iterator[Floats]:
    """Green and purple patches that last a few frames, as from a temporal denoiser."""
    patches = np.zeros((6, 6))
    while True:
        patches = 0.8 * patches + rng.normal(0, 0.4, patches.shape)
        yield cv2.resize(patches, (side_px, side_px))[..., None] * (-0.6, 1, -0.9)


# name: (how much of each true colour reaches red, green and blue; RGB noise in levels)
CAMERAS: dict[str, tuple[list[list[float]], Callable[[np.random.Generator, int], Iterator[Floats]]]] = {
    "banding": ([[0.55, 0.35, 0.10], [0.25, 0.50, 0.25], [0.10, 0.40, 0.50]], banding),
    "blotches": ([[0.60, 0.45, 0.00], [0.40, 0.45, 0.10], [0.30, 0.10, 0.55]], blotches),
    "swapped": ([[0.30, 0.70, 0.00], [0.60, 0.30, 0.10], [0.10, 0.40, 0.50]], blotches),
}
SIDE_PX = 128


def synth(portraits: Path, folder: Path, split: str, clips: int, seconds: int) -> Path:
    if not (folder / split).exists():
        size = ("--clips", clips, "--seconds", seconds, "--size", SIDE_PX, "--codec", "lossless")
        people = ("--portraits", portraits, "--split", split, "--pulse-share", 1, "--seed", int(split == "test"))
        run("synth", *people, *size, "-o", folder / split)
    return folder / split


def film(source: Path, folder: Path, camera: str) -> None:
    crosstalk, make_noise = CAMERAS[camera]
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.mp4"))
    for number, path in enumerate(sorted(source.glob("*.mp4"))):
        noise = make_noise(np.random.default_rng([number, *source.name.encode()]), SIDE_PX)
        writer = VideoWriter(folder / path.name, "libx264rgb", 0, options={"preset": "ultrafast"})
        with open_source(path) as frames, writer:
            for frame, time_s in frames:
                rgb = frame.to_bgr()[..., ::-1] @ np.transpose(crosstalk) + next(noise)
                writer.write(rgb[..., ::-1].round().clip(0, 255).astype(np.uint8, order="C"), time_s)


def score(model: Path | str, videos: Path, cache_dir: Path) -> str:
    """The runtime's SNR, which tapers the clip. That of `evaluate` does not, and gives the true pulse only 8 dB."""
    network = load_checkpoint(model)
    cached = build_cache(find_recordings([videos]), network.spec, cache_dir, workers=1)
    snrs_db = [
        snr_db(predict_pulse(network, each, 0, len(each)), 30, estimate_rate_bpm(np.nan_to_num(each.ppg), 30))
        for each in cached
    ]
    scores = score_network(network, cached)
    return f"SNR {np.mean(snrs_db):.2f} dB; by evaluate, SNR {scores.snr_db:.2f} dB and MAE {scores.mae_bpm:.2f} bpm"


@click.command(help=__doc__)
@click.argument("portraits", type=click.Path(exists=True, path_type=Path))
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--camera", type=click.Choice(list(CAMERAS)), default="banding")
def main(portraits: Path, folder: Path, camera: str) -> None:
    for split, clips, seconds in (("train", 12, 30), ("test", 20, 15)):
        if not (folder / camera / split).exists():
            film(synth(portraits, folder, split, clips, seconds), folder / camera / split, camera)

    cache, tuned = ("--cache-dir", folder / "crops"), folder / f"{camera}.safetensors"
    before_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    print(run("finetune", "lite", "--data", folder / camera / "train", *cache, "--workers", 1, "-o", tuned))
    print(f"finetune took {sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before_s:.0f} s of CPU")
    for name, videos in ((camera, folder / camera / "test"), ("the training camera", folder / "test")):
        for model in ("lite", tuned):
            print(f"On {name}, {Path(model).name}: {score(model, videos, folder / 'crops')}", flush=True)


if __name__ == "__main__":
    main()
