"""`rppg-edge measure` on several videos."""

import json
import signal
import sys
from contextlib import ExitStack, closing, suppress

import click
from tqdm import tqdm

from rppg_edge.cli.console import NO_HEART_RATE
from rppg_edge.cli.measure_outputs import Outputs, Tables
from rppg_edge.measuring.many import Batch
from rppg_edge.measuring.measurement import FORMAT_VERSION, Measurement
from rppg_edge.measuring.waveform import Sample
from rppg_edge.outputs import text
from rppg_edge.outputs.tables import json_line, sample_row, summary_rows
from rppg_edge.streaming.guidance import OF_STATUS


def measure_videos(names: list[str], batch: Batch, jobs: int | None, outputs: Outputs, tables: Tables) -> None:
    """Each video's rows are written as soon as it and those before it are done."""
    done = failed = rated = 0
    documents = []
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        stack.callback(signal.signal, signal.SIGTERM, earlier)
        bar = stack.enter_context(tqdm(total=len(names), unit="video", leave=False, disable=None))
        for result, samples in stack.enter_context(closing(batch.run(names, None, jobs))):
            _write(result, samples, outputs, tables)
            if outputs.as_json:
                documents.append(result.to_dict())
            done, failed, rated = done + 1, failed + bool(result.error), rated + (result.heart_rate_bpm is not None)
            bar.update()
    if outputs.as_json:
        click.echo(json.dumps({"format_version": FORMAT_VERSION, "videos": documents}))
    count = f"{done} videos: {rated} with a heart rate, {done - rated - failed} without, {failed} failed"
    if done < len(names):
        raise click.ClickException(f"stopped with {len(names) - done} to go, after {count}")
    tables.finish()
    click.echo(count, err=True)
    sys.exit(0 if rated else 1 if failed == done else NO_HEART_RATE)


def _write(result: Measurement, samples: list[Sample], outputs: Outputs, tables: Tables) -> None:
    named = {"source": result.source}
    readings = sorted((each for face in result.faces for each in face.readings), key=lambda each: each.time_s)
    if tables.summary:
        tables.summary.write(summary_rows(result))
    if tables.readings:
        tables.readings.write(named | reading.to_dict() for reading in readings)
    if tables.waveform:
        tables.waveform.write(named | sample_row(sample) for sample in samples)

    for problem in [*result.warnings, *filter(None, [result.error])]:
        problem = problem if result.source in problem else f"{result.source}: {problem}"
        tqdm.write(text.printable(f"Warning: {problem}"), sys.stderr)
    if outputs.as_jsonl:
        for reading in readings:
            tqdm.write(json_line(reading.time_s, reading, OF_STATUS[reading.status], **named))
    elif not (outputs.as_json or result.error):
        for line in text.describe_faces(result):
            tqdm.write(text.printable(f"{result.source}: {line}"))
    sys.stdout.flush()
