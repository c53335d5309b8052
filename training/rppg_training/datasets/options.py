"""The command-line options shared by every command that reads recordings."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

_CommandT = TypeVar("_CommandT", bound=Callable[..., Any])

_OPTIONS = (
    click.option(
        "--data",
        type=click.Path(exists=True, path_type=Path),
        multiple=True,
        required=True,
        help="A dataset's folder, or a plain folder of videos. May be repeated.",
    ),
    click.option(
        "--cache-dir",
        type=click.Path(file_okay=False, path_type=Path),
        help="Where face crops are kept.  [default: ~/.cache/rppg-edge/crops]",
    ),
    click.option("--detector", default="auto", show_default=True, help="Face detector, by name or file."),
    click.option("--workers", type=click.IntRange(1), help="Videos read at once.  [default: one per core, up to 8]"),
    click.option(
        "--skip-unusable", is_flag=True, help="Leave out recordings that cannot be used, instead of stopping."
    ),
)


def data_options(command: _CommandT) -> _CommandT:
    """Add the parameters `data`, `cache_dir`, `detector`, `workers` and `skip_unusable`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
