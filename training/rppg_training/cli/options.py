"""Options that the training commands share, handed to them as dataclasses."""

from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Any

import click

from rppg_edge.cli.options import overwrite_option, require_outputs
from rppg_edge.support.files import OutputKind
from rppg_training.datasets.options import data_options
from rppg_training.datasets.splits import SPLITS
from rppg_training.datasets.videos import Videos
from rppg_training.recipes.options import RunOptions

Command = Callable[..., None]
Decorator = Callable[[Command], Command]

CHECKPOINT = OutputKind("trained checkpoint")
POSITIVE = click.FloatRange(0, 1e6, min_open=True)


def stacked(*options: Decorator) -> Decorator:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _bundled(name: str, kind: type) -> Decorator:
    """Pass the options that are fields of `kind` as one parameter."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def call(**values: Any) -> None:
            bundle = kind(**{field.name: values.pop(field.name) for field in fields(kind)})
            command(**values, **{name: bundle})

        return call

    return decorate


def _keeping_checkpoints(command: Command) -> Command:
    @wraps(command)
    def call(options: RunOptions, overwrite: bool, **values: Any) -> None:
        require_outputs((options.output, CHECKPOINT), overwrite=overwrite)
        command(options=options, **values)

    return call


video_options = stacked(
    data_options,
    click.option("--split", type=click.Choice(SPLITS), default="train", help="Of a dataset that has one."),
    _bundled("videos", Videos),
)

loop_options = stacked(
    click.option("--max-steps", type=click.IntRange(1), help="The run's length. The schedule shrinks to fit."),
    click.option("--max-minutes", type=POSITIVE, help="The same, by the clock."),
    click.option("--seed", type=click.IntRange(0, 2**31), default=RunOptions.seed),
    click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default=RunOptions.device),
    click.option("--precision", type=click.Choice(["fp32", "bf16", "fp16"]), default=RunOptions.precision),
    click.option(
        "--save-every",
        "save_every_s",
        type=click.FloatRange(0),
        default=RunOptions.save_every_s,
        help="Seconds between the states that a killed run resumes from.",
    ),
)

run_options = stacked(
    click.option("-o", "--output", type=click.Path(path_type=Path), required=True, help="The .safetensors to write."),
    loop_options,
    overwrite_option,
    _bundled("options", RunOptions),
    _keeping_checkpoints,
)
