"""Trains TDA-Phys with the tiny backbone on `synth` videos, and scores it on others of unseen portraits.

    python benchmarks/recipes_synthetic.py PORTRAITS FOLDER [CHECKPOINT]...

Both untrained networks, and any checkpoints given, are scored on the same videos.
"""

import json
import subprocess
import sys
from pathlib import Path

import click
import torch

from rppg_training.checkpoints import save_checkpoint
from rppg_training.networks.tda_phys import TdaPhys, TdaPhysConfig
from rppg_training.networks.up_phys import UpPhys, UpPhysConfig


def run(*arguments: object) -> str:
    command = [sys.executable, "-m", "rppg_edge", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def synth(portraits: Path, folder: Path, split: str, clips: int, seconds: int, *options: object) -> Path:
    if not (folder / split).exists():
        size = ("--clips", clips, "--seconds", seconds, "--size", 128, "--codec", "lossless")
        people = ("--portraits", portraits, "--split", split, "--pulse-share", 1, "--seed", int(split == "test"))
        run("synth", *people, *size, *options, "-o", folder / split)
    return folder / split


def score(model: Path | str, videos: Path, cache_dir: Path) -> str:
    protocol = ("--protocol", "clips", "--cache-dir", cache_dir, "--workers", 1)
    scores = json.loads(run("evaluate", "--data", videos, "--model", model, *protocol, "--json"))["overall"]
    return (
        f"{Path(model).name}: MAE {scores['mae_bpm']:.2f}, RMSE {scores['rmse_bpm']:.2f}, SNR {scores['snr_db']:.2f} dB"
    )


@click.command(help=__doc__)
@click.argument("portraits", type=click.Path(exists=True, path_type=Path))
@click.argument("folder", type=click.Path(path_type=Path))
@click.argument("checkpoints", type=click.Path(exists=True, path_type=Path), nargs=-1)
def main(portraits: Path, folder: Path, checkpoints: tuple[Path, ...]) -> None:
    rates = ("--rates", 45, 160)
    seen = synth(portraits, folder, "train", 20, 12, *rates, "--difficulty", 0.1)
    trained, cache_dir = folder / "tda-phys.safetensors", folder / "crops"
    short = ("--backbone", "tiny", "--epochs", 8, "--learning-rate", 1e-3, "--anneal")
    run("train", "tda-phys", "--data", seen, *short, "--cache-dir", cache_dir, "--workers", 1, "-o", trained)

    torch.manual_seed(42)
    untrained = []
    for network in (TdaPhys(TdaPhysConfig("tiny")), UpPhys(UpPhysConfig(crop_px=32))):
        untrained.append(folder / f"untrained-{network.name}.safetensors")
        save_checkpoint(network, untrained[-1])
    for difficulty in (0, 0.1):
        unseen = synth(portraits, folder / str(difficulty), "test", 20, 20, *rates, "--difficulty", difficulty)
        for checkpoint in (trained, *untrained, *checkpoints):
            print(f"Difficulty {difficulty}, {score(checkpoint, unseen, cache_dir)}", flush=True)


if __name__ == "__main__":
    main()
