"""`rppg-edge measure` on one source."""

import json
from contextlib import ExitStack, closing
from typing import Any

from rppg_edge.cli.console import Console, attended, progress
from rppg_edge.cli.measure_outputs import Outputs, Tables
from rppg_edge.measuring.measurement import Observer, play
from rppg_edge.measuring.waveform import Waveform
from rppg_edge.monitor import Monitor
from rppg_edge.outputs import text
from rppg_edge.outputs.guided import EverySecond
from rppg_edge.outputs.overlay import AnnotatedVideo
from rppg_edge.outputs.report import Portraits, write_report
from rppg_edge.outputs.tables import ReadingRows, json_line, sample_row, summary_rows
from rppg_edge.sources import open_source


def measure_source(
    name: str,
    opening: dict[str, Any],
    limit_s: float | None,
    monitor_options: dict[str, Any],
    outputs: Outputs,
    tables: Tables,
) -> None:
    with ExitStack() as stack:
        source = stack.enter_context(open_source(name, **opening))
        monitor = stack.enter_context(Monitor(**monitor_options))
        stack.enter_context(attended(source))
        console, portraits = Console(source), Portraits()
        observers: list[Observer] = [portraits] if outputs.with_pictures else []
        if outputs.as_jsonl:
            observers.append(EverySecond(lambda *second: console.print(json_line(*second))))
        elif not outputs.as_json:
            observers.append(
                EverySecond(lambda *second: console.print(text.describe_second(*second)) if source.live else None)
            )
        if tables.readings:
            observers += [tables.readings, ReadingRows(tables.readings)]
        if samples := tables.waveform:
            waveform = Waveform(monitor, lambda sample: samples.write([sample_row(sample)]))
            observers += [samples, stack.enter_context(closing(waveform))]
        if outputs.video_path:
            observers.append(stack.enter_context(AnnotatedVideo(outputs.video_path)))
        with progress(source, limit_s) as bar:
            keep_readings = outputs.as_json or outputs.report_path is not None
            result = play(source, monitor, [*observers, bar], keep_readings=keep_readings, limit_s=limit_s)
        console.print(
            json.dumps(result.to_dict()) if outputs.as_json else text.describe(result), to_stderr=outputs.as_jsonl
        )
        if tables.summary:
            tables.summary.write(summary_rows(result))
        if outputs.report_path:
            write_report(result, outputs.report_path, portraits.jpegs)
    if not console.failure:
        tables.finish()
    console.exit(result.heart_rate_bpm is not None)
