"""`rppg-edge measure`."""

import json
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import click

from rppg_edge.cli.options import (
    MeasuringCommand,
    OutputFile,
    engine_options,
    face_options,
    overwrite_option,
    require_outputs,
    source_options,
)


@click.command(cls=MeasuringCommand)
@source_options
@engine_options
@face_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object at the end.")
@click.option("--jsonl", "as_jsonl", is_flag=True, help="Print each reading as a line of JSON, as it comes.")
@click.option("--csv", "csv_path", type=OutputFile(), help="Write each reading as a row, as it comes.")
@click.option("--report", "report_path", type=OutputFile(".html", ".htm"), help="Write a page with charts.")
@click.option("--annotate", "video_path", type=OutputFile(".mp4", ".mkv", ".mov"), help="Write the video with boxes.")
@overwrite_option
def command(
    source: str,
    frame_rate_hz: float | None,
    limit_s: float | None,
    timeout_s: float,
    as_json: bool,
    as_jsonl: bool,
    csv_path: Path | None,
    report_path: Path | None,
    video_path: Path | None,
    overwrite: bool,
    **monitor_options: Any,
) -> None:
    """Read heart rate from SOURCE: a video file, an image folder, a camera's index, an RTSP URL, or a GStreamer
    pipeline in quotes.

    Ctrl-C stops and gives the result so far. The exit status is 0 with a heart rate, 3 without one, 2 for a usage
    error and 1 for any other failure.
    """
    if as_json and as_jsonl:
        raise click.UsageError("--json and --jsonl both use standard output; choose one")

    from rppg_edge.cli.console import Console, attended, progress
    from rppg_edge.measurement import Observer, play
    from rppg_edge.monitor import Monitor
    from rppg_edge.outputs.overlay import ANNOTATED_VIDEO, AnnotatedVideo
    from rppg_edge.outputs.report import REPORT, write_report
    from rppg_edge.outputs.tables import READINGS_TABLE, CsvTable, JsonLines
    from rppg_edge.outputs.text import describe
    from rppg_edge.sources import open_source

    outputs = (csv_path, READINGS_TABLE), (report_path, REPORT), (video_path, ANNOTATED_VIDEO)
    require_outputs(*outputs, overwrite=overwrite, inputs=[source, monitor_options["model"]])
    with ExitStack() as stack:
        frames = stack.enter_context(open_source(source, frame_rate_hz=frame_rate_hz, timeout_s=timeout_s))
        monitor = stack.enter_context(Monitor(**monitor_options))
        stack.enter_context(attended(frames))
        console = Console(frames, show_readings=not (as_json or as_jsonl))
        observers: list[Observer] = [console]
        if as_jsonl:
            observers.append(JsonLines(console.print))
        if csv_path:
            observers.append(stack.enter_context(closing(CsvTable(csv_path))))
        if video_path:
            observers.append(stack.enter_context(AnnotatedVideo(video_path)))
        with progress(frames, limit_s) as bar:
            keep_readings = as_json or report_path is not None
            result = play(frames, monitor, [*observers, bar], keep_readings=keep_readings, limit_s=limit_s)
        console.print(json.dumps(result.to_dict()) if as_json else describe(result), to_stderr=as_jsonl)
        if report_path:
            write_report(result, report_path)
    console.exit(result)
