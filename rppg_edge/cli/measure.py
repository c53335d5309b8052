"""`rppg-edge measure`."""

import os
import re
from typing import Any

import click

from rppg_edge.cli.options import (
    MeasuringCommand,
    OutputFile,
    Refusal,
    engine_options,
    face_options,
    overwrite_option,
    source_options,
)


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
    sources: tuple[str, ...], opening: dict[str, Any], limit_s: float | None, jobs: int | None, **options: Any
) -> None:
    """Read heart rate from SOURCE: a video file, an image folder, a camera's index, an RTSP URL, or a GStreamer
    pipeline in quotes. Several videos, or a folder of them, are measured on every core.

    Ctrl-C stops and gives the result so far. The exit status is 0 with a heart rate, 3 without one, 2 for a usage
    error and 1 for any other failure.
    """
    from rppg_edge.cli.measure_outputs import Outputs
    from rppg_edge.measuring.many import Batch, find_videos
    from rppg_edge.sources import may_be_live

    outputs = Outputs(**{name: options.pop(name) for name in Outputs.__dataclass_fields__})
    if outputs.as_json and outputs.as_jsonl:
        raise click.UsageError("--json and --jsonl both use standard output; choose one")
    if outputs.with_pictures and not outputs.report_path:
        raise click.UsageError("--report-pictures needs --report")
    names = find_videos(sources)
    if len(sources) > 1 and (
        "!" in sources or not any(os.path.lexists(name) or re.match(r"\w+://", name) for name in names)
    ):
        raise Refusal(f"these {len(sources)} sources are not files; check the paths, or put a pipeline in quotes")
    many = len(sources) > 1 or names != [sources[0]]
    if many and (outputs.report_path or outputs.video_path):
        raise Refusal("--report and --annotate take one source; for several videos, use --summary")

    with outputs.opened([*names, options["model"]], live=any(map(may_be_live, names)), many=many) as tables:
        if many:
            from rppg_edge.cli.measure_many import measure_videos

            keep_readings = outputs.as_json or outputs.as_jsonl or bool(outputs.csv_path)
            batch = Batch(options, opening, limit_s, keep_readings, bool(outputs.waveform_path))
            measure_videos(names, batch, jobs, outputs, tables)
        else:
            from rppg_edge.cli.measure_one import measure_source

            measure_source(names[0], opening, limit_s, options, outputs, tables)
