"""Times the difference-convolution kernel beside cuDNN, in FP16. From the repository: python -m benchmarks.gpu.kernel

Each form runs nine layers with weights of their own, as TDA-Phys does, in a CUDA graph. The forms take turns, so that
they share the GPU's clock and temperature.
"""

import statistics
import tempfile
from functools import partial
from pathlib import Path

import click
import torch
from torch.nn import functional

from benchmarks.gpu.tdconv_reference import BACKBONES, SIDE_WIDTH, Layer, OnKernel
from rppg_plugin.build import build_kernel
from rppg_plugin.kernel import Kernel

LAYERS = 9
ROUNDS = 15
REPLAYS = 3


def forms_of(kernel, layer, tokens, workspace):
    weight, bias = (part.half() for part in layer.folded())
    weight = weight.contiguous(memory_format=torch.channels_last_3d)
    volume = tokens.unflatten(1, layer.grid).permute(0, 4, 1, 2, 3)  # tokens are channels-last already
    run = partial(OnKernel(kernel, layer), tokens, tokens.new_empty(*tokens.shape[:2], len(bias)), workspace)
    ones = (1, 1, 1)
    return {
        "published": lambda: layer.published(tokens),
        "folded": lambda: functional.conv3d(volume, weight, bias, padding=1).relu_(),
        "folded, fused": lambda: torch.cudnn_convolution_relu(volume, weight, bias, ones, ones, ones, 1),
        "portable path": lambda: run(portable=True),
        "kernel": run,
    }


def capture(calls):
    calls[0]()  # cuDNN picks its algorithm here
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for call in calls:
            call()
    return graph


def layer_ms(graph):
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    graph.replay()  # keeps the GPU busy while the rest is queued
    start.record()
    for _ in range(REPLAYS):
        graph.replay()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / REPLAYS / LAYERS


def measure(kernel, grid, ins, outs, batch):
    workspace = torch.empty(kernel.workspace_bytes(), dtype=torch.uint8, device="cuda")
    layers = [Layer.random(grid, ins, outs, device="cuda", dtype=torch.half) for _ in range(LAYERS)]
    tokens = layers[0].random_tokens(batch, ins)
    forms = [forms_of(kernel, layer, tokens, workspace) for layer in layers]
    graphs = {name: capture([layer[name] for layer in forms]) for name in forms[0]}
    rounds = [{name: layer_ms(graph) for name, graph in graphs.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(times[name] for times in rounds) for name in graphs}


@click.command(help=__doc__)
@click.option("--backbone", "backbones", type=click.Choice(list(BACKBONES)), multiple=True, default=list(BACKBONES))
@click.option("--batch", "batches", type=click.IntRange(1), multiple=True, default=[1, 19])
@click.option("--library", type=click.Path(exists=True, path_type=Path), help="A built kernel or plugin.")
def main(backbones, batches, library):
    if not torch.cuda.is_available():
        raise click.ClickException("this needs an NVIDIA GPU, and torch built for CUDA")
    with tempfile.TemporaryDirectory() as folder:
        kernel = Kernel(library or build_kernel(Path(folder), ["{}{}".format(*torch.cuda.get_device_capability())]))
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}")
    print("Median ms a layer (and times the kernel's)")
    for batch in batches:
        for name in backbones:
            grid, width = BACKBONES[name]
            for ins, outs in ((SIDE_WIDTH, width), (width, SIDE_WIDTH)):
                times = measure(kernel, grid, ins, outs, batch)
                cells = (f"{form} {ms:.4f} ({ms / times['kernel']:.2f}x)" for form, ms in times.items())
                print(f"{name}, {ins} to {outs}, batch {batch}", *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
