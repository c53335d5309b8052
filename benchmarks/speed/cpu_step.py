"""What a frame of UP-Phys costs on one CPU thread: PyTorch's clip pass beside the exported step graph.

    python -m benchmarks.speed.cpu_step [CHECKPOINT]

The forms take turns, and each is charged its own CPU time. Without a checkpoint the weights are random.
"""

import statistics
import tempfile
import time
from pathlib import Path

import click
import torch
from torch import nn

from rppg_edge.engines.onnx_cpu import OnnxCpuEngine
from rppg_export import export_onnx
from rppg_training.checkpoints import load_checkpoint
from rppg_training.networks.up_phys import UpPhys, UpPhysConfig

CLIP_FRAMES = 300
UPDATE_FRAMES = 30


def published_form() -> nn.Module:
    """The backbone in stock 3-D layers and PyTorch's default memory layout. It lacks RAM, which only favours it."""

    def block(inputs: int, outputs: int, kernel: tuple[int, int, int] = (3, 3, 3)) -> list[nn.Module]:
        return [nn.Conv3d(inputs, outputs, kernel, padding="same"), nn.BatchNorm3d(outputs), nn.ELU()]

    layers = block(3, 32, (1, 5, 5))
    for inputs, time_pool in ((32, 1), (64, 2), (64, 2), (64, 1)):
        layers += [nn.AvgPool3d((time_pool, 2, 2)), *block(inputs, 64), *block(64, 64)]
    for _ in range(2):
        layers += [nn.Upsample(scale_factor=(2, 1, 1)), *block(64, 64, (3, 1, 1))]
    return nn.Sequential(*layers, nn.AvgPool3d((1, 4, 4)), nn.Conv3d(64, 1, 1)).eval()


@click.command()
@click.argument("checkpoint", required=False)
@click.option("--rounds", default=3, show_default=True)
@torch.no_grad()
def main(checkpoint: str | None, rounds: int) -> None:
    torch.set_num_threads(1)
    network = load_checkpoint(checkpoint) if checkpoint else UpPhys(UpPhysConfig()).eval()
    clip = torch.rand(1, CLIP_FRAMES, *network.spec.step_shape[1:]) * 255
    published, volume = published_form(), (clip / 128 - 1).permute(0, 4, 1, 2, 3).contiguous()
    with tempfile.TemporaryDirectory() as folder:
        engine = OnnxCpuEngine(export_onnx(network, Path(folder) / "model.onnx").path, threads=1)
    row, steps = engine.open_row(), clip.numpy().reshape(-1, *network.spec.step_shape)
    forms = {
        "PyTorch clip, as published": lambda: published(volume),
        "PyTorch clip, channels last": lambda: network(clip),
        "Step graph": lambda: [engine.step({row: step}) for step in steps],
    }
    times_ms: dict[str, list[float]] = {name: [] for name in forms}
    for _ in range(rounds):
        for name, run in forms.items():
            start_s = time.process_time()
            run()
            times_ms[name].append((time.process_time() - start_s) * 1000 / CLIP_FRAMES)
    medians_ms = {name: statistics.median(values) for name, values in times_ms.items()}
    step_ms = medians_ms.pop("Step graph")
    click.echo(f"Step graph: {step_ms:.1f} ms a frame")
    for name, clip_ms in medians_ms.items():
        click.echo(
            f"{name}: {clip_ms:.1f} ms a frame. The step graph costs {step_ms / clip_ms:.2f} of that, and is "
            f"{clip_ms * CLIP_FRAMES / (step_ms * UPDATE_FRAMES):.0f} times cheaper for an update each second."
        )


if __name__ == "__main__":
    main()
