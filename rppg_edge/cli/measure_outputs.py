"""What `rppg-edge measure` was asked to write, for one source or for many."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import click

from rppg_edge.cli.options import held_outputs
from rppg_edge.outputs import tables
from rppg_edge.outputs.overlay import ANNOTATED_VIDEO
from rppg_edge.outputs.report import REPORT


@dataclass(frozen=True)
class Tables:
    readings: tables.CsvTable | None
    summary: tables.CsvTable | None
    waveform: tables.CsvTable | None

    def finish(self) -> None:
        """The run did not fail, so its tables may replace earlier ones."""
        for table in filter(None, (self.readings, self.summary, self.waveform)):
            if not table.finish():
                click.echo(f"Warning: this run has no face's rows for {table.path}, so it stays as it was", err=True)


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
    overwrite: bool

    @contextmanager
    def opened(self, inputs: Sequence[str], *, live: bool, many: bool) -> Iterator[Tables]:
        """Refuse any output that would lose a file, and hold the tables against other commands."""
        outputs = [
            (self.csv_path, tables.READINGS_TABLE),
            (self.summary_path, tables.SUMMARY_TABLE),
            (self.waveform_path, tables.WAVEFORM_TABLE),
            (self.report_path, REPORT),
            (self.video_path, ANNOTATED_VIDEO),
        ]
        if live:  # the earlier file is most likely this camera's log
            outputs = [
                (path, replace(kind, name=f"live source's {kind.name}", recognise=None)) for path, kind in outputs
            ]
        with ExitStack() as stack:

            def table(path: Path | None, columns: Sequence[str]) -> tables.CsvTable | None:
                return stack.enter_context(closing(tables.CsvTable(path, columns, live=live))) if path else None

            stack.enter_context(held_outputs(*outputs, overwrite=self.overwrite, inputs=inputs))
            named = ("source",) if many else ()
            yield Tables(
                table(self.csv_path, (*named, *tables.READING_COLUMNS)),
                table(self.summary_path, tables.SUMMARY_COLUMNS),
                table(self.waveform_path, (*named, *tables.WAVEFORM_COLUMNS)),
            )
