"""The product's GPU runtime beside the papers' networks in PyTorch: python -m benchmarks.gpu.engines

The product is timed through `Engine.step`, from float crops in ordinary host memory to pulse samples back there.
The baselines' input is on the GPU already. Weights are random. The two take turns, and medians are reported.
"""

import itertools
import statistics
import time
from pathlib import Path

import click
import numpy as np
import torch

from benchmarks.gpu.baselines import CLIP_FRAMES, contrast_phys_pass, random_tda_phys, tda_phys_window
from rppg_edge.bench.machine import describe
from rppg_edge.engines.select import open_engine
from rppg_edge.support.files import cache_dir
from rppg_export.exporter import write_step_graph
from rppg_training.networks.up_phys import UpPhys, UpPhysConfig

ROUNDS = 5
ROUND_S = 0.1


def exported(path, make_network):
    """The engine checks it against PyTorch's answers when it opens, so the slow check on the CPU is left out."""
    if not path.exists():
        write_step_graph(make_network(), path, "fp16", f"{path.stem}.weights")
    return path


def stepper(engine, face_count):
    rows, chance = [engine.open_row() for _ in range(face_count)], np.random.default_rng(0)
    shape = engine.manifest.spec.step_shape
    calls = itertools.cycle([{row: chance.random(shape, np.float32) * 255 for row in rows} for _ in range(2)])
    return lambda: engine.step(next(calls))


def medians_ms(calls):
    times_s = {name: [] for name in calls}
    for _, (name, call) in itertools.product(range(ROUNDS), calls.items()):
        call()  # warms up, and moves the rows' state into place
        end_s = time.perf_counter() + ROUND_S
        while (start_s := time.perf_counter()) < end_s:
            call()
            times_s[name].append(time.perf_counter() - start_s)
    return {name: statistics.median(times) * 1000 for name, times in times_s.items()}


def time_up_phys(folder, backend):
    path = exported(folder / "up-phys.onnx", lambda: UpPhys(UpPhysConfig()).eval())
    with open_engine(path, backend) as engine:
        steppers = {count: stepper(engine, count) for count in (1, 4, 16, 64, 128)}
        times_ms = medians_ms({"authors": contrast_phys_pass()} | steppers)
    pass_ms = times_ms.pop("authors")
    print(
        f"UP-Phys: the authors' {CLIP_FRAMES}-frame pass takes {pass_ms:.2f} ms, {CLIP_FRAMES / pass_ms:.1f} frames/ms"
    )
    for count, step_ms in times_ms.items():
        frames_per_ms = count * engine.manifest.spec.step_frames / step_ms
        print(
            f"  {count:3} faces: {step_ms:6.3f} ms a step, 1/{pass_ms / step_ms:.1f} of the pass; "
            f"{frames_per_ms:.1f} frames/ms, {frames_per_ms * pass_ms / CLIP_FRAMES:.2f} times the authors'"
        )


def time_tda_phys(folder, backend, backbone):
    path = exported(folder / f"tda-phys-{backbone}.onnx", lambda: random_tda_phys(backbone))
    with open_engine(path, backend) as engine:
        published_ms, step_ms = medians_ms({"published": tda_phys_window(backbone), 1: stepper(engine, 1)}).values()
    print(
        f"TDA-Phys {backbone}: a window takes {published_ms:.2f} ms as published and {step_ms:.2f} ms here, "
        f"{published_ms / step_ms:.2f} times faster (error {engine.check_errors[1]:.2g} against FP32)"
    )


@click.command(help=__doc__)
@click.option("--backend", type=click.Choice(["onnx-cuda", "tensorrt"]), default="onnx-cuda")
@click.option("--backbone", type=click.Choice(["small", "base", "giant"]), default="giant")
@click.option("--models", type=click.Path(exists=True, path_type=Path), help="Keeps the exports. Default: the cache.")
def main(backend, backbone, models):
    print(describe(with_gpu=True), f"torch {torch.__version__}, {backend}")
    torch.manual_seed(0)
    folder = models or cache_dir("benchmarks")
    time_up_phys(folder, backend)
    time_tda_phys(folder, backend, backbone)


if __name__ == "__main__":
    main()
