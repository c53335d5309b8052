"""`rppg-edge demo`."""

from pathlib import Path
from tempfile import TemporaryDirectory

import click

from rppg_edge.cli.options import MeasuringCommand, OutputFile, engine_options, overwrite_option, require_outputs

_SECONDS = 12
_TOLERANCE_BPM = 3.0


@click.command(cls=MeasuringCommand)
@engine_options
@click.option("--bpm", "rate_bpm", type=click.FloatRange(40, 200), default=72.0, show_default=True, help="To paint.")
@click.option("--save", "clip_path", type=OutputFile(".mp4", ".mkv", ".mov"), help="Keep the clip in this file.")
@overwrite_option
def command(model: str, backend: str, rate_bpm: float, clip_path: Path | None, overwrite: bool) -> None:
    """Make a clip of a drawn face with a known pulse, measure it, and show both rates."""
    from rppg_edge.cli.console import Console, progress
    from rppg_edge.measuring.measurement import play
    from rppg_edge.monitor import Monitor
    from rppg_edge.outputs.text import describe
    from rppg_edge.painting import painted_frames
    from rppg_edge.sources import open_source
    from rppg_edge.sources.writer import VideoWriter, video_kind

    kind = video_kind("demo clip")
    require_outputs((clip_path, kind), overwrite=overwrite)
    with Monitor(model=model, backend=backend) as monitor, TemporaryDirectory() as folder:
        click.echo(f"Making a {_SECONDS} s clip of a drawn face with a pulse too faint to see...", err=True)
        path = clip_path or Path(folder) / "demo.mp4"
        with VideoWriter(path, crf=12, options={"preset": "ultrafast"}, kind=kind.name) as writer:
            for bgr, time_s in painted_frames(rate_bpm, _SECONDS, 320, 240, face_px=120):
                writer.write(bgr, time_s)
        with open_source(path) as source, progress(source) as bar:
            result = play(source, monitor, [bar])

    console = Console(source)
    measured_bpm = result.heart_rate_bpm
    console.print(describe(result))
    console.print(f"\nPainted:  {rate_bpm:.1f} bpm")
    console.print(f"Measured: {'none' if measured_bpm is None else f'{measured_bpm:.1f} bpm'}")
    if measured_bpm is not None and abs(measured_bpm - rate_bpm) > _TOLERANCE_BPM:
        raise click.ClickException("the measured rate is wrong; run `rppg-edge doctor`")
    console.print("\nNext: `rppg-edge measure VIDEO` reads a file, and `rppg-edge view 0` a webcam.")
    console.exit(measured_bpm is not None)
