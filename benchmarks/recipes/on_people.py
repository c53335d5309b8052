"""The recipes on real people: each trains on the first four of a UBFC-rPPG folder, and is scored on the rest.

    python -m benchmarks.recipes.on_people UBFC FOLDER [ROW...]

FOLDER keeps the checkpoints and crops, so a stopped run goes on. UBFC-rPPG is for research: ship none of them.
"""

import json
import subprocess
import sys
from pathlib import Path

import click

from rppg_edge.sources.folders import natural_key

TRAINING_PEOPLE = 4
# With no prior, the paper's 30 epochs at 128 px would take five hours of one core.
SHORT_RUN = ("--crop-px", 32, "--epochs", 8, "--learning-rate", 3e-4, "--anneal")
# A row is a shipped model, or the command that makes one.
ROWS = {
    "pos": "pos",
    "no-prior": ("train", "up-phys", *SHORT_RUN),
    "prior": "up-phys",
    "prior-and-epoch": ("train", "up-phys", "--prior", "up-phys"),
    "lite": "lite",
    "lite-tuned": ("finetune", "lite"),
    "lite-tuned-labels": ("finetune", "lite", "--labels"),
    "tda-phys-tiny": ("train", "tda-phys", "--backbone", "tiny", "--epochs", 8, "--learning-rate", 1e-3, "--anneal"),
}


def run(*arguments) -> str:
    command = [sys.executable, "-m", "rppg_edge", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@click.command(help=__doc__)
@click.argument("ubfc", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.argument("rows", nargs=-1, type=click.Choice(list(ROWS)))
def main(ubfc: Path, folder: Path, rows: tuple[str, ...]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    people = sorted(ubfc.glob("subject*"), key=natural_key)
    training, test = (
        [*(word for person in side for word in ("--data", person)), "--cache-dir", folder / "crops"]
        for side in (people[:TRAINING_PEOPLE], people[TRAINING_PEOPLE:])
    )
    for name in rows or ROWS:
        model = ROWS[name]
        if not isinstance(model, str):
            checkpoint = folder / f"{name}.safetensors"
            if not checkpoint.exists():
                print(run(*model, *training, "-o", checkpoint), file=sys.stderr)
            model = checkpoint.with_suffix(".onnx")
            run("export", checkpoint, "-o", model)
        report = json.loads(run("evaluate", *test, "--split", "all", "--protocol", "clips", "--model", model, "--json"))
        figures = (f"{report['overall'][key]:.2f}" for key in ("mae_bpm", "rmse_bpm", "snr_db"))
        print(f"| {name} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()
