"""`rppg-edge measure`."""

import json
import sys

import click

from rppg_edge.measurement import measure


@click.command()
@click.argument("source")
@click.option("--model", default="lite")
@click.option("--backend", default="auto")
@click.option("--detector", default="cascade")
@click.option("--json", "as_json", is_flag=True)
def command(source: str, model: str, backend: str, detector: str, as_json: bool) -> None:
    """Read heart rate from a video file."""
    result = measure(source, model=model, backend=backend, detector=detector)
    click.echo(json.dumps(result.to_dict()) if as_json else result.faces)
    sys.exit(3 if result.heart_rate_bpm is None else 0)
