"""Train the face networks. Copy OUT/faces.npz to rppg_edge/weights to ship them. Run it again to resume."""

from pathlib import Path

import click

from rppg_training.recipes.faces.pictures import Labeller, read_backgrounds, read_footage, read_portraits
from rppg_training.recipes.faces.train import train

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command(help=__doc__)
@click.option("--portraits", type=_FOLDER, required=True, help="Pictures of people; the test fifth is left out.")
@click.option("--footage", type=_FOLDER, required=True, help="Videos of people.")
@click.option("--backgrounds", type=_FOLDER, required=True, help="Pictures without people.")
@click.option(
    "--yunet", type=click.Path(exists=True, dir_okay=False, path_type=Path), required=True, help="Labels them."
)
@click.option("--steps", type=click.IntRange(1), default=20_000, show_default=True)
@click.option("-o", "--out", type=click.Path(file_okay=False, path_type=Path), required=True)
def main(portraits: Path, footage: Path, backgrounds: Path, yunet: Path, steps: int, out: Path) -> None:
    labeller = Labeller(yunet)
    inputs = read_portraits(portraits, labeller), read_footage(footage, labeller), read_backgrounds(backgrounds)
    if not all(inputs):
        raise click.UsageError("the portraits and the footage must show faces, and the backgrounds hold a picture")
    out.mkdir(parents=True, exist_ok=True)
    for line in train(*inputs, out, steps):
        click.echo(line)


if __name__ == "__main__":
    main()
