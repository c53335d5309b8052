"""`rppg-edge doctor`."""

import json
from dataclasses import asdict
from itertools import chain

import click

from rppg_edge.doctor.self_test import SUBJECTS, run_self_test
from rppg_edge.doctor.system import inspect_system

_COLOURS = {"ok": "green", "warning": "yellow", "FAILED": "red"}


@click.command()
@click.option("--model", default="lite", show_default=True, help="The shipped model or ONNX file to test with.")
@click.option("--json", "as_json", is_flag=True, help="Print the findings as one JSON list.")
def command(model: str, as_json: bool) -> None:
    """Report versions and known clashes, write and read a video, and measure a known pulse on each backend.

    Exits with 1 if something that is installed does not work. TensorRT's first test builds an engine.
    """
    findings = []
    for finding in chain(inspect_system(), (run_self_test(subject, model) for subject in SUBJECTS)):
        findings.append(finding)
        if not as_json:
            state = click.style(f"{finding.state:8}", fg=_COLOURS.get(finding.state))
            click.echo(f"{finding.subject:12}{state}{finding.detail}")
    if as_json:
        click.echo(json.dumps([asdict(finding) for finding in findings]))
    if failed := [finding.subject for finding in findings if finding.state == "FAILED"]:
        raise click.ClickException(f"{', '.join(failed)} failed; the report gives the remedy")
