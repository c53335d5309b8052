"""Options that several commands share. Nothing heavy is imported here, so that `--help` is quick."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

import click

from rppg_edge.engines.backends import BACKENDS
from rppg_edge.errors import InputError
from rppg_edge.faces.region import RegionShares, checked_region
from rppg_edge.support.files import OutputKind, check_outputs, held

_CommandT = TypeVar("_CommandT", bound=Callable[..., Any])
POSITIVE = click.FloatRange(0, float("inf"), min_open=True, max_open=True)


def _together(*options: Callable[[Any], Any]) -> Callable[[_CommandT], _CommandT]:
    def decorate(function: _CommandT) -> _CommandT:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


engine_options = _together(
    click.option(
        "--model",
        default="lite",
        show_default=True,
        help="lite, pos, chrom, an exported file, or up-phys: a 16 px network that was trained with labels and "
        "written into the paper's 128 px layout.",
    ),
    click.option(
        "--backend",
        type=click.Choice(BACKENDS),
        default="auto",
        show_default=True,
        help="auto takes the fastest that is installed for the model.",
    ),
)
detector_option = click.option("--detector", default="auto", show_default=True, help="Or yunet, insightface, a file.")


def _region(_: click.Context, __: click.Parameter, text: str | None) -> RegionShares | None:
    try:
        return None if text is None else checked_region([float(part) for part in text.split(",")])
    except ValueError:
        raise click.BadParameter(
            f"{text!r} is no rectangle inside the frame; give four shares of it, as in 0,0,0.5,1"
        ) from None


face_options = _together(
    detector_option,
    click.option("--max-faces", type=click.IntRange(1), default=4, show_default=True, help="Most faces at once."),
    click.option(
        "--region",
        metavar="X,Y,W,H",
        callback=_region,
        help="Measure only faces centred in this rectangle, in shares of the frame: 0,0,0.5,1 is its left half.",
    ),
)


def _gather_opening(function: Callable[..., Any]) -> Callable[..., Any]:
    """The command gets `open_source`'s options as one dict, `opening`."""

    @wraps(function)
    def command(**options: Any) -> Any:
        opening = {name: options.pop(name) for name in ("frame_rate_hz", "timeout_s", "ca_file")}
        return function(opening=opening | {"verify_tls": not options.pop("no_verify_tls")}, **options)

    return command


source_options = _together(
    click.option(
        "--fps",
        "frame_rate_hz",
        type=POSITIVE,
        metavar="RATE",
        help="The true frame rate of a folder, file or stream whose timestamps are missing or wrong.",
    ),
    click.option("--duration", "limit_s", type=POSITIVE, metavar="SECONDS", help="Stop after this much video."),
    click.option(
        "--timeout",
        "timeout_s",
        type=POSITIVE,
        metavar="SECONDS",
        default=5.0,
        show_default=True,
        help="Reconnect to a stream that is silent for this long.",
    ),
    click.option(
        "--ca-file",
        type=click.Path(exists=True, dir_okay=False),
        help="Trust an rtsps:// camera by this PEM file: its own certificate, or its signer's.",
    ),
    click.option(
        "--no-verify-tls", is_flag=True, help="Accept any rtsps:// certificate, and so anyone who poses as the camera."
    ),
    _gather_opening,
)


overwrite_option = click.option(
    "--overwrite", is_flag=True, help="Let an output replace a file of another kind, or one that cannot be made again."
)


class OutputFile(click.Path):
    """The name of a file to write. The command passes it to `require_outputs`."""

    def __init__(self, *suffixes: str) -> None:
        super().__init__(dir_okay=False, readable=False, path_type=Path)
        self._suffixes = suffixes

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path = Path(os.fsdecode(super().convert(value, param, ctx)))
        if self._suffixes and path.suffix.lower() not in self._suffixes:
            self.fail(f"the name must end in {' or '.join(self._suffixes)}", param, ctx)
        return path


def require_outputs(
    *outputs: tuple[Path | None, OutputKind], overwrite: bool, inputs: Iterable[str | os.PathLike[str]] = ()
) -> None:
    """`check_outputs` for a command, where a refusal is a usage error."""
    try:
        check_outputs(*outputs, overwrite=overwrite, inputs=inputs)
    except InputError as error:
        raise Refusal(str(error)) from error


@contextmanager
def held_outputs(
    *outputs: tuple[Path | None, OutputKind], overwrite: bool, inputs: Sequence[str] = ()
) -> Iterator[None]:
    """`require_outputs`, and for the length of the block no other command can take those that are written in place."""
    require_outputs(*outputs, overwrite=overwrite, inputs=inputs)
    with ExitStack() as stack:
        try:
            for path, kind in outputs:
                if path and (kind.streamed or kind.in_place):
                    stack.enter_context(held(path))
        except InputError as error:
            raise Refusal(str(error)) from error
        require_outputs(*outputs, overwrite=overwrite)  # another command may have written one since the first check
        yield


class Refusal(click.ClickException):
    """A usage error in one line, for which the usage text would be no help."""

    exit_code = 2


def refuse_repeated_options(command: click.Command, args: Sequence[str]) -> None:
    """Click keeps only an option's last value, so `--model lite --model pos` would run POS without a word."""
    context = click.Context(command, resilient_parsing=True, ignore_unknown_options=True)
    _, rest, given = command.make_parser(context).parse_args(list(args))
    for option, count in Counter(given).items():
        if count > 1 and isinstance(option, click.Option) and not (option.multiple or option.is_flag or option.count):
            raise Refusal(f"{max(option.opts, key=len)} was given {count} times, and takes one value; give it once")
    if isinstance(command, click.Group) and rest and (inner := command.get_command(context, rest[0])):
        refuse_repeated_options(inner, rest[1:])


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
