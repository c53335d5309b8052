"""Whether FP16 changes a heart rate, with every activation rounded as a GPU rounds it.

    python -m benchmarks.accuracy.half_precision CHECKPOINT VIDEO...

ONNX Runtime's CPU provider keeps FP32 between operators, so this runs the exported form of the network in PyTorch.
"""

import click

from rppg_edge.measuring.measurement import play
from rppg_edge.monitor import Monitor
from rppg_edge.sources import open_source
from rppg_export.reference import HalfProducts
from rppg_training.checkpoints import load_checkpoint
from rppg_training.evaluation.engine import NetworkEngine
from rppg_training.networks.streaming import Network


def rates_bpm(network: Network, video: str) -> list[float | None]:
    """The first face's rate over the whole video, and then each of its readings."""
    with open_source(video) as source, Monitor(engine=NetworkEngine(network)) as monitor, HalfProducts():
        face = play(source, monitor).faces[0]
    return [result.heart_rate_bpm for result in (face, *face.readings)]


@click.command()
@click.argument("checkpoint")
@click.argument("videos", nargs=-1, required=True)
def main(checkpoint: str, videos: tuple[str, ...]) -> None:
    network = load_checkpoint(checkpoint)
    for video in videos:
        full, half = (rates_bpm(network.for_export(half), video) for half in (False, True))
        pairs = list(zip(full, half, strict=True))[1:]
        gaps = [abs(a - b) for a, b in pairs if a is not None and b is not None]
        lone = sum((a is None) != (b is None) for a, b in pairs)
        click.echo(
            f"{video}: {full[0]} bpm in FP32, {half[0]} in FP16; {len(gaps)} readings differ by at most "
            f"{max(gaps, default=0):.2f} bpm; {lone} were given in one precision only"
        )


if __name__ == "__main__":
    main()
