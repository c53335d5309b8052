"""Options that several commands share. Nothing heavy is imported here, so that `--help` is quick."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

_CommandT = TypeVar("_CommandT", bound=Callable[..., Any])
_POSITIVE = click.FloatRange(0, float("inf"), min_open=True, max_open=True)


def _together(*options: Callable[[Any], Any]) -> Callable[[_CommandT], _CommandT]:
    def decorate(function: _CommandT) -> _CommandT:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


engine_options = _together(
    click.option("--model", default="lite", show_default=True, help="lite, pos, up-phys, or an exported file."),
    click.option(
        "--backend",
        type=click.Choice(["auto", "onnx-cpu", "onnx-cuda", "tensorrt"]),
        default="auto",
        show_default=True,
        help="auto takes the fastest that is installed for the model.",
    ),
)
face_options = _together(
    click.option("--detector", default="cascade", show_default=True, help="cascade, yunet, insightface, or a file."),
    click.option("--max-faces", type=click.IntRange(1), default=4, show_default=True, help="Most faces at once."),
)
source_options = _together(
    click.argument("source"),
    click.option(
        "--fps",
        "frame_rate_hz",
        type=_POSITIVE,
        metavar="RATE",
        help="The true frame rate of a folder or file whose timestamps are missing or wrong.",
    ),
    click.option("--duration", "limit_s", type=_POSITIVE, metavar="SECONDS", help="Stop after this much video."),
    click.option(
        "--timeout",
        "timeout_s",
        type=_POSITIVE,
        metavar="SECONDS",
        default=5.0,
        show_default=True,
        help="Reconnect to a stream that is silent for this long.",
    ),
)


class OutputFile(click.Path):
    """A file to write, checked before any time is spent on measuring."""

    def __init__(self, *suffixes: str) -> None:
        super().__init__(dir_okay=False, writable=True, readable=False, path_type=Path)
        self._suffixes = suffixes

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path = Path(os.fsdecode(super().convert(value, param, ctx)))
        if self._suffixes and path.suffix.lower() not in self._suffixes:
            self.fail(f"the name must end in {' or '.join(self._suffixes)}", param, ctx)
        if not path.exists() and not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
            self.fail(f"the folder {path.parent} is missing or cannot be written to", param, ctx)
        return path


class MeasuringCommand(click.Command):
    """A command that plays a source through a monitor."""

    def invoke(self, ctx: click.Context) -> Any:
        # NumPy and OpenCV each start a BLAS thread per core, which spin at first and have no work here.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        return super().invoke(ctx)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        typed = list(args)
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            from rppg_edge.sources.redaction import scrub

            message = error.format_message()
            for argument in typed:  # click quotes a stray argument, which may hold a password
                message = scrub(message, argument)
            raise click.UsageError(message, ctx) from None
