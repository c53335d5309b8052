"""Both papers' recipes on `synth` videos: the UP-Phys ablation, TDA-Phys with the tiny backbone, and both untrained.

    python benchmarks/recipes_synthetic.py PORTRAITS FOLDER

It takes about three minutes with a GPU and 16 cores. Results on synthetic video say nothing of real datasets.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import torch

from rppg_training.checkpoints import save_checkpoint
from rppg_training.networks.tda_phys import TdaPhys, TdaPhysConfig
from rppg_training.networks.up_phys import UpPhys, UpPhysConfig

# name: (portraits, seconds, codec, the seeds of its parts of ten videos). The codecs follow UBFC-rPPG and MMSE-HR.
SETS = {
    "target": ("train", 30, "lossless", range(3)),
    "test": ("test", 30, "lossless", range(10, 14)),
    "prior": ("train", 20, "mjpeg", range(20, 30)),
}
SHORT_RUN = ("--learning-rate", 1e-3, "--anneal")


def run(*arguments: object, **environment: str) -> str:
    command = [sys.executable, "-m", "rppg_edge", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=os.environ | environment).stdout


@click.command(help=__doc__)
@click.argument("portraits", type=click.Path(exists=True, path_type=Path))
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--toy", is_flag=True, help="A few videos and steps, to check that it runs.")
def main(portraits: Path, folder: Path, toy: bool) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    target, test, prior = (folder / name for name in SETS)
    cache = ("--cache-dir", folder / "crops")
    training = (*cache, *SHORT_RUN, *(("--max-steps", 1) if toy else ()))

    def synth(name: str, seed: int) -> None:
        split, seconds, codec, _ = SETS[name]
        size = ("--clips", 2 if toy else 10, "--seconds", 11 if toy else seconds, "--size", 128)
        scene = ("--split", split, "--codec", codec, "--difficulty", 0.1, "--pulse-share", 1, "--seed", seed)
        run("synth", "--portraits", portraits, "-o", folder / name, *size, *scene, CUDA_VISIBLE_DEVICES="")

    def score(checkpoint: Path) -> None:
        table = run("evaluate", "--data", test, "--model", checkpoint, "--protocol", "clips", *cache)
        print(checkpoint.stem, table, sep="\n", flush=True)

    def ablation() -> None:
        data = ("--data", target, "--prior-data", prior, "--test-data", test)
        short = ("--crop-px", 32, "--epochs", 10)
        print(run("train", "table", "up-phys-ablation", *data, *short, *training, "-o", folder / "table"), flush=True)

    def tda_phys() -> None:
        checkpoint = folder / "tda-phys.safetensors"
        short = ("--backbone", "tiny", "--epochs", 8)
        run("train", "tda-phys", "--data", target, *short, *training, "-o", checkpoint)
        score(checkpoint)

    def untrained() -> None:
        torch.manual_seed(42)
        for network in (UpPhys(UpPhysConfig(crop_px=32)), TdaPhys(TdaPhysConfig("tiny"))):
            save_checkpoint(network, checkpoint := folder / f"untrained-{network.name}.safetensors")
            score(checkpoint)

    parts = [(name, seed) for name, (*_, seeds) in SETS.items() for seed in seeds[: 1 if toy else None]]
    with ThreadPoolExecutor(1 if toy else (os.cpu_count() or 1) + 1) as pool:
        list(pool.map(lambda part: synth(*part), [part for part in parts if not (folder / part[0]).exists()]))
        for job in [pool.submit(job) for job in (ablation, tda_phys, untrained)]:
            job.result()


if __name__ == "__main__":
    main()
