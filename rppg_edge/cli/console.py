"""What the measuring commands do at a terminal: progress, warnings, Ctrl-C and printing."""

import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

import click

from rppg_edge.faces.face import Face
from rppg_edge.frames import Frame
from rppg_edge.measuring.measurement import Observer
from rppg_edge.sources import Source

NO_HEART_RATE = 3


class Console:
    """Standard output. If it closes or fills up, the source stops, so that the other outputs are finished first."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.failure: OSError | None = None

    def print(self, text: str, *, to_stderr: bool = False) -> None:
        if self.failure:
            return
        try:
            click.echo(text, err=to_stderr)
        except OSError as error:
            self.failure = error
            logging.disable(logging.WARNING)  # the failure is all there is to say
            self._source.stop()
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python fails again as it exits

    def exit(self, has_rate: bool) -> NoReturn:
        if self.failure:
            raise click.ClickException(f"cannot write to standard output: {self.failure.strerror}")
        sys.exit(0 if has_rate else NO_HEART_RATE)


class _Progress(Observer):
    def __init__(self, duration_s: float) -> None:
        from tqdm import tqdm

        layout = "{percentage:3.0f}%|{bar}| {n:.0f}/{total:.0f} s of video, {remaining} left"
        self._duration_s = duration_s
        self.bar = tqdm(total=duration_s, bar_format=layout, leave=False)

    def on_frame(self, frame: Frame, time_s: float, faces: Sequence[Face]) -> None:
        self.bar.update(min(max(time_s, 0), self._duration_s) - self.bar.n)


@contextmanager
def progress(source: Source, limit_s: float | None = None) -> Iterator[Observer]:
    """A bar on standard error, if that is a terminal and the source's length is known."""
    if not (source.duration_s and sys.stderr.isatty()):
        yield Observer()
        return
    observer = _Progress(min(source.duration_s, limit_s or source.duration_s))
    with observer.bar:
        yield observer


@contextmanager
def attended(source: Source) -> Iterator[None]:
    """Print warnings, and let the first Ctrl-C or SIGTERM end the source between frames. A second one aborts."""

    def stop(*_: object) -> None:
        if source.stopped:
            raise KeyboardInterrupt
        source.stop()

    log = logging.getLogger("rppg_edge")
    handler = logging.StreamHandler()
    clear_bar = "\r\x1b[K" if sys.stderr.isatty() else ""
    handler.setFormatter(logging.Formatter(f"{clear_bar}Warning: %(message)s"))
    log.addHandler(handler)
    earlier = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        log.removeHandler(handler)
        for number, action in earlier.items():
            signal.signal(number, action)
