"""`rppg-edge measure` on several videos."""

import json
import signal
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import click
from tqdm import tqdm

from rppg_edge.cli.console import NO_HEART_RATE
from rppg_edge.cli.measure import Outputs
from rppg_edge.measuring.many import Batch
from rppg_edge.measuring.measurement import FORMAT_VERSION, Measurement
from rppg_edge.outputs import tables, text
from rppg_edge.outputs.waveform import Sample
from rppg_edge.streaming.guidance import OF_STATUS


def measure_videos(names: list[str], batch: Batch, jobs: int | None, outputs: Outputs) -> None:
    """Each video's rows are written as soon as it and those before it are done."""
    done = failed = rated = 0
    documents = []
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        stack.callback(signal.signal, signal.SIGTERM, earlier)
        writer = _Writer(outputs, stack)
        bar = stack.enter_context(tqdm(total=len(names), unit="video", leave=False, disable=None))
        for result, samples in stack.enter_context(closing(batch.run(names, None, jobs))):
            writer.write(result, samples)
            if outputs.as_json:
                documents.append(result.to_dict())
            done, failed, rated = done + 1, failed + bool(result.error), rated + (result.heart_rate_bpm is not None)
            bar.update()
    if outputs.as_json:
        click.echo(json.dumps({"format_version": FORMAT_VERSION, "videos": documents}))
    count = f"{done} videos: {rated} with a heart rate, {done - rated - failed} without, {failed} failed"
    if done < len(names):
        raise click.ClickException(f"stopped with {len(names) - done} to go, after {count}")
    click.echo(count, err=True)
    sys.exit(0 if rated else 1 if failed == done else NO_HEART_RATE)


class _Writer:
    def __init__(self, outputs: Outputs, stack: ExitStack) -> None:
        def table(path: Path | None, columns: Sequence[str]) -> tables.CsvTable | None:
            return stack.enter_context(closing(tables.CsvTable(path, columns))) if path else None

        self._outputs = outputs
        self._summary = table(outputs.summary_path, tables.SUMMARY_COLUMNS)
        self._readings = table(outputs.csv_path, ("source", *tables.READING_COLUMNS))
        self._waveform = table(outputs.waveform_path, ("source", *tables.WAVEFORM_COLUMNS))

    def write(self, result: Measurement, samples: list[Sample]) -> None:
        named = {"source": result.source}
        readings = sorted((each for face in result.faces for each in face.readings), key=lambda each: each.time_s)
        if self._summary:
            self._summary.write(tables.summary_rows(result))
        if self._readings:
            self._readings.write(named | reading.to_dict() for reading in readings)
        if self._waveform:
            self._waveform.write(named | tables.sample_row(sample) for sample in samples)

        for problem in [*result.warnings, *filter(None, [result.error])]:
            problem = problem if result.source in problem else f"{result.source}: {problem}"
            tqdm.write(text.printable(f"Warning: {problem}"), sys.stderr)
        if self._outputs.as_jsonl:
            for reading in readings:
                tqdm.write(tables.json_line(reading.time_s, reading, OF_STATUS[reading.status], **named))
        elif not (self._outputs.as_json or result.error):
            for line in text.describe_faces(result):
                tqdm.write(text.printable(f"{result.source}: {line}"))
        sys.stdout.flush()
