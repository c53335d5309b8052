"""`rppg-edge measure`."""

import json
import os
import re
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from rppg_edge.cli.options import (
    MeasuringCommand,
    OutputFile,
    Refusal,
    engine_options,
    face_options,
    overwrite_option,
    require_outputs,
    source_options,
)


@dataclass(frozen=True)
class Outputs:
    as_json: bool
    as_jsonl: bool
    csv_path: Path | None
    summary_path: Path | None
    waveform_path: Path | None
    report_path: Path | None
    with_pictures: bool
    video_path: Path | None


@click.command(cls=MeasuringCommand)
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@source_options
@engine_options
@face_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object at the end.")
@click.option("--jsonl", "as_jsonl", is_flag=True, help="Print each reading as a line of JSON, as it comes.")
@click.option("--csv", "csv_path", type=OutputFile(), help="Write each reading as a row, as it comes.")
@click.option("--summary", "summary_path", type=OutputFile(), help="Write a row for each face of each video.")
@click.option(
    "--waveform", "waveform_path", type=OutputFile(), help="Write a row for each pulse sample, trusted or not."
)
@click.option("--report", "report_path", type=OutputFile(".html", ".htm"), help="Write a page with charts.")
@click.option("--report-pictures", "with_pictures", is_flag=True, help="Put a picture of each face in the report.")
@click.option("--annotate", "video_path", type=OutputFile(".mp4", ".mkv", ".mov"), help="Write the video with boxes.")
@click.option("--jobs", type=click.IntRange(1), help="Videos measured at once.  [default: one per core]")
@overwrite_option
def command(
    sources: tuple[str, ...],
    frame_rate_hz: float | None,
    limit_s: float | None,
    timeout_s: float,
    jobs: int | None,
    overwrite: bool,
    **options: Any,
) -> None:
    """Read heart rate from SOURCE: a video file, an image folder, a camera's index, an RTSP URL, or a GStreamer
    pipeline in quotes. Several videos, or a folder of them, are measured on every core.

    Ctrl-C stops and gives the result so far. The exit status is 0 with a heart rate, 3 without one, 2 for a usage
    error and 1 for any other failure.
    """
    outputs = Outputs(**{name: options.pop(name) for name in Outputs.__dataclass_fields__})
    if outputs.as_json and outputs.as_jsonl:
        raise click.UsageError("--json and --jsonl both use standard output; choose one")
    if outputs.with_pictures and not outputs.report_path:
        raise click.UsageError("--report-pictures needs --report")

    from rppg_edge.measuring.many import Batch, find_videos
    from rppg_edge.outputs import tables
    from rppg_edge.outputs.overlay import ANNOTATED_VIDEO
    from rppg_edge.outputs.report import REPORT

    names = find_videos(sources)
    if len(sources) > 1 and (
        "!" in sources or not any(os.path.lexists(name) or re.match(r"\w+://", name) for name in names)
    ):
        raise Refusal(f"these {len(sources)} sources are not files; check the paths, or put a pipeline in quotes")
    require_outputs(
        (outputs.csv_path, tables.READINGS_TABLE),
        (outputs.summary_path, tables.SUMMARY_TABLE),
        (outputs.waveform_path, tables.WAVEFORM_TABLE),
        (outputs.report_path, REPORT),
        (outputs.video_path, ANNOTATED_VIDEO),
        overwrite=overwrite,
        inputs=[*names, options["model"]],
    )
    if names == [sources[0]]:
        _measure_one(names[0], frame_rate_hz, limit_s, timeout_s, outputs, options)
    elif outputs.report_path or outputs.video_path:
        raise Refusal("--report and --annotate take one source; for several videos, use --summary")
    else:
        from rppg_edge.cli.measure_many import measure_videos

        keep_readings = outputs.as_json or outputs.as_jsonl or bool(outputs.csv_path)
        batch = Batch(options, frame_rate_hz, limit_s, keep_readings, bool(outputs.waveform_path), timeout_s)
        measure_videos(names, batch, jobs, outputs)


def _measure_one(
    name: str,
    frame_rate_hz: float | None,
    limit_s: float | None,
    timeout_s: float,
    outputs: Outputs,
    monitor_options: dict[str, Any],
) -> None:
    from rppg_edge.cli.console import Console, attended, progress
    from rppg_edge.measuring.measurement import Observer, play
    from rppg_edge.monitor import Monitor
    from rppg_edge.outputs import tables, text
    from rppg_edge.outputs.guided import EverySecond
    from rppg_edge.outputs.overlay import AnnotatedVideo
    from rppg_edge.outputs.report import Portraits, write_report
    from rppg_edge.outputs.waveform import Waveform
    from rppg_edge.sources import open_source

    with ExitStack() as stack:
        source = stack.enter_context(open_source(name, frame_rate_hz=frame_rate_hz, timeout_s=timeout_s))
        monitor = stack.enter_context(Monitor(**monitor_options))
        stack.enter_context(attended(source))
        console, portraits = Console(source), Portraits()
        observers: list[Observer] = [portraits] if outputs.with_pictures else []
        if outputs.as_jsonl:
            observers.append(EverySecond(lambda *second: console.print(tables.json_line(*second))))
        elif not outputs.as_json:
            observers.append(
                EverySecond(lambda *second: console.print(text.describe_second(*second)) if source.live else None)
            )
        if outputs.csv_path:
            observers.append(
                stack.enter_context(closing(tables.ReadingsTable(outputs.csv_path, tables.READING_COLUMNS)))
            )
        if outputs.waveform_path:
            table = stack.enter_context(closing(tables.CsvTable(outputs.waveform_path, tables.WAVEFORM_COLUMNS)))
            waveform = Waveform(monitor, lambda sample: table.write([tables.sample_row(sample)]))
            observers += [table, stack.enter_context(closing(waveform))]
        if outputs.video_path:
            observers.append(stack.enter_context(AnnotatedVideo(outputs.video_path)))
        with progress(source, limit_s) as bar:
            keep_readings = outputs.as_json or outputs.report_path is not None
            result = play(source, monitor, [*observers, bar], keep_readings=keep_readings, limit_s=limit_s)
        console.print(
            json.dumps(result.to_dict()) if outputs.as_json else text.describe(result), to_stderr=outputs.as_jsonl
        )
        if outputs.summary_path:
            with closing(tables.CsvTable(outputs.summary_path, tables.SUMMARY_COLUMNS)) as summary:
                summary.write(tables.summary_rows(result))
        if outputs.report_path:
            write_report(result, outputs.report_path, portraits.jpegs)
    console.exit(result.heart_rate_bpm is not None)
