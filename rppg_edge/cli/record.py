"""`rppg-edge record`."""

from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from rppg_edge.cli.options import MeasuringCommand, OutputFile, held_outputs, overwrite_option, source_options


@click.command(cls=MeasuringCommand)
@click.argument("source")
@click.option("-o", "--output", required=True, type=OutputFile(".mkv"), help="The file to write.")
@source_options
@overwrite_option
def command(source: str, output: Path, opening: dict[str, Any], limit_s: float | None, overwrite: bool) -> None:
    """Save SOURCE as lossless video, with its true timestamps and its start on the wall clock, until Ctrl-C.

    SOURCE is as for `measure`. `evaluate` places an oximeter's log by that start.
    """
    from rppg_edge.cli.console import attended
    from rppg_edge.sources import open_source
    from rppg_edge.sources.recorder import RECORDING, Recorder

    recorder, count, last_s, sizes = None, 0, 0.0, set[tuple[int, int]]()
    with ExitStack() as stack:
        stack.enter_context(held_outputs((output, RECORDING), overwrite=overwrite, inputs=[source]))
        frames = stack.enter_context(open_source(source, **opening))
        stack.enter_context(attended(frames))
        for frame, last_s in frames.until(limit_s):
            if recorder is None:
                start = datetime.now().astimezone()
                recorder = stack.enter_context(Recorder(output, frame, start))
                click.echo(f"Recording since {start:%H:%M:%S}. Ctrl-C stops.", err=True)
            if (size := (frame.width, frame.height)) not in sizes:
                if sizes:
                    frames.warn(f"its size changed to {size[0]}x{size[1]} at {last_s:.1f} s; those frames are scaled")
                sizes.add(size)
            recorder.add(frame, last_s)
            count += 1
        if frames.dropped_frames:
            frames.warn(f"{frames.dropped_frames} frames were dropped; lower the resolution, or use a faster disk")
    if recorder is None:
        raise click.ClickException(f"no frame came, so {output} was not written")
    size_mb, began = output.stat().st_size / 1e6, start.isoformat(timespec="milliseconds")
    click.echo(f"Wrote {output}: {count} frames over {last_s:.1f} s, {size_mb:.1f} MB, from {began}")
