"""`rppg-edge synth`."""

from pathlib import Path

import click
from tqdm import tqdm

from rppg_edge.cli.options import overwrite_option, require_outputs
from rppg_edge.support.files import OutputKind

CODEC_NAMES = ("lossless", "h264-high", "h264-medium", "h264-low", "h265", "mjpeg")
SPLIT_NAMES = ("train", "test", "all")
_CLIP = OutputKind("synthetic clip")
_SHARE = click.FloatRange(0, 1)
_RATE_BPM = click.FloatRange(30, 240)


@click.command(context_settings={"show_default": True})
@click.option("--portraits", type=click.Path(path_type=Path), required=True, help="A folder of portrait pictures.")
@click.option("--clips", type=click.IntRange(1, 100_000), required=True, help="How many videos to write.")
@click.option("-o", "--output", type=click.Path(file_okay=False, path_type=Path), required=True, help="Their folder.")
@click.option("--seconds", type=click.FloatRange(1, 600), default=20.0, help="The length of each.")
@click.option("--size", type=click.IntRange(64, 1024), default=256, help="Frame side in pixels; the face takes half.")
@click.option(
    "--split", type=click.Choice(SPLIT_NAMES), default="train", help="No recipe trains on the test portraits."
)
@click.option("--difficulty", type=_SHARE, default=0.3, help="From 0, still and well lit, to 1, as hard as training.")
@click.option("--pulse-share", type=_SHARE, default=0.85, help="The share of clips that have a pulse.")
@click.option("--rates", type=(_RATE_BPM, _RATE_BPM), default=(42, 190), help="The lowest and highest rate in bpm.")
@click.option("--codec", type=click.Choice(["mixed", *CODEC_NAMES]), default="mixed")
@click.option("--seed", type=click.IntRange(0, 2**31), default=0)
@overwrite_option
def command(
    portraits: Path,
    clips: int,
    output: Path,
    seconds: float,
    size: int,
    split: str,
    difficulty: float,
    pulse_share: float,
    rates: tuple[float, float],
    codec: str,
    seed: int,
    overwrite: bool,
) -> None:
    """Write synthetic face videos, each with a CSV of pulse, rate and face box, and a JSON of its conditions."""
    import torch

    from rppg_training.synthetic import Conditions
    from rppg_training.synthetic.portraits import load_portraits
    from rppg_training.synthetic.videos import CODECS, VideoOptions, write_videos

    earlier = sorted(output.glob(f"clip-{seed}-*"))
    if earlier and not overwrite:
        raise click.UsageError(
            f"{output} already holds clips of seed {seed}; give another --seed or folder, or add --overwrite"
        )
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    people = load_portraits(portraits, split, device, most=2 * clips, seed=seed)
    output.mkdir(parents=True, exist_ok=True)
    require_outputs(*((path, _CLIP) for path in earlier or [output / f"clip-{seed}-00000.csv"]), overwrite=overwrite)
    stems, suffixes = {f"clip-{seed}-{number:05d}" for number in range(clips)}, {each[0] for each in CODECS.values()}
    for path in earlier:
        if path.stem in stems and path.suffix in suffixes:  # or a video in another container would take the new labels
            path.unlink()
    conditions = Conditions(difficulty, pulse_share, rate_bpm=(min(rates), max(rates)))
    options = VideoOptions(seconds, size - size % 2, codec, conditions, seed)
    written = list(tqdm(write_videos(people, output, clips, options), total=clips, unit="clip", disable=None))
    click.echo(f"Wrote {len(written)} clips to {output}")
