"""Trains both papers' networks on `synth` videos, and scores them on videos of unseen portraits.

    python benchmarks/recipes_synthetic.py PORTRAITS FOLDER

Both untrained networks and the shipped up-phys are scored too. It takes three minutes with a GPU and 16 cores.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import torch

from rppg_edge.engines.select import find_model
from rppg_training.checkpoints import save_checkpoint
from rppg_training.networks.tda_phys import TdaPhys, TdaPhysConfig
from rppg_training.networks.up_phys import UpPhys, UpPhysConfig

DIFFICULTIES = (0, 0.1)
TRAINING_PARTS = 8
# name: (parts of the training videos that it sees, options)
RUNS = {
    "up-phys": (TRAINING_PARTS, ("--crop-px", 32, "--epochs", 20, "--learning-rate", 3e-4, "--workers", 6)),
    "tda-phys": (2, ("--backbone", "tiny", "--epochs", 8, "--learning-rate", 1e-3, "--workers", 2)),
}


def run(*arguments: object, **environment: str) -> str:
    command = [sys.executable, "-m", "rppg_edge", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=os.environ | environment).stdout


@click.command(help=__doc__)
@click.argument("portraits", type=click.Path(exists=True, path_type=Path))
@click.argument("folder", type=click.Path(path_type=Path))
def main(portraits: Path, folder: Path) -> None:
    cache = ("--cache-dir", folder / "crops")

    def synth(name: str, split: str, clips: int, seconds: int, difficulty: float, seed: int) -> None:
        size = ("--clips", clips, "--seconds", seconds, "--size", 128, "--codec", "lossless")
        scene = ("--split", split, "--difficulty", difficulty, "--rates", 45, 160, "--pulse-share", 1, "--seed", seed)
        run("synth", "--portraits", portraits, "-o", folder / name, *size, *scene, CUDA_VISIBLE_DEVICES="")

    def score(title: str, checkpoint: Path, difficulty: float) -> None:
        data = ("--data", folder / f"test-{difficulty}", *cache, "--workers", 2)
        scores = json.loads(run("evaluate", *data, "--model", checkpoint, "--protocol", "clips", "--json"))["overall"]
        figures = ", ".join(f"{name} {scores[name]:.2f}" for name in ("mae_bpm", "rmse_bpm", "snr_db", "videos"))
        print(f"{title}, difficulty {difficulty}: {figures}", flush=True)

    def train(name: str) -> None:
        (parts, options), checkpoint = RUNS[name], folder / f"{name}.safetensors"
        data = [word for part in range(parts) for word in ("--data", folder / f"train-{part}")]
        run("train", name, *data, *cache, *options, "--anneal", "-o", checkpoint)
        for job in [pool.submit(score, name, checkpoint, difficulty) for difficulty in DIFFICULTIES]:
            job.result()

    parts = [(f"train-{seed}", "train", 12, 12, 0.1, seed) for seed in range(TRAINING_PARTS)]
    parts += [(f"test-{level}", "test", 8, 20, level, seed) for level in DIFFICULTIES for seed in range(10, 14)]
    with ThreadPoolExecutor(len(parts)) as pool:
        list(pool.map(lambda part: synth(*part), parts))
        jobs = [pool.submit(train, name) for name in RUNS]
        others = {"shipped up-phys": find_model("up-phys", ".safetensors")}
        torch.manual_seed(42)
        for network in (UpPhys(UpPhysConfig(crop_px=32)), TdaPhys(TdaPhysConfig("tiny"))):
            others[title := f"untrained {network.name}"] = folder / f"untrained-{network.name}.safetensors"
            save_checkpoint(network, others[title])
        jobs += [pool.submit(score, *other, difficulty) for other in others.items() for difficulty in DIFFICULTIES]
        for job in jobs:
            job.result()


if __name__ == "__main__":
    main()
