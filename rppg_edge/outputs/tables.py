"""Results as rows, each written out as soon as it exists, so that an interruption loses nothing."""

import csv
import io
import json
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from rppg_edge.faces.face import Face
from rppg_edge.frames import Frame
from rppg_edge.measuring.measurement import FORMAT_VERSION, Measurement, Observer
from rppg_edge.measuring.waveform import Sample
from rppg_edge.readings import SLOW_VITALS, Reading
from rppg_edge.streaming.guidance import Guidance
from rppg_edge.support.files import OutputKind, atomic_path, starts_with

_BOX = ("x", "y", "width", "height")
_VITALS = ("face_id", "status", "heart_rate_bpm", "confidence", *SLOW_VITALS)
_RUN = ("duration_s", "model", "backend", "detector")
READING_COLUMNS = ("time_s", *_VITALS)
WAVEFORM_COLUMNS = ("time_s", "face_id", "pulse", "trusted")
SUMMARY_COLUMNS = ("source", *_VITALS, "lowest_bpm", "highest_bpm", "trusted_s", *_BOX, *_RUN, "message")
_FORMULA = re.compile(r"[-+=@\t\r]")


def _kind(name: str, columns: Sequence[str]) -> OutputKind:
    """The whole header must match: a table to which someone has added a column is theirs."""
    return OutputKind(name, starts_with(f"(source,)?{','.join(columns)}\n".encode()), streamed=True)


READINGS_TABLE = _kind("table of readings", READING_COLUMNS)
WAVEFORM_TABLE = _kind("table of a waveform", WAVEFORM_COLUMNS)
SUMMARY_TABLE = _kind("summary table", SUMMARY_COLUMNS)
_HEADERS = "|".join(map(",".join, (READING_COLUMNS, WAVEFORM_COLUMNS, SUMMARY_COLUMNS)))
_HAS_ROWS = starts_with(f"(source,)?({_HEADERS})\n.".encode())


def json_line(time_s: float, reading: Reading | None, guidance: Guidance, **more: object) -> str:
    """A reading with its guidance. Without a face it has the same keys, and `face_id` is null."""
    values = reading.to_dict() if reading else Reading(0, time_s, guidance.status).to_dict() | {"face_id": None}
    said = {"code": guidance.code, "guidance": guidance.text, "advice": guidance.advice}
    return json.dumps({"format_version": FORMAT_VERSION} | more | values | said)


def sample_row(sample: Sample) -> dict[str, Any]:
    return asdict(sample) | {
        "time_s": f"{sample.time_s:.4f}",
        "pulse": f"{sample.pulse:.6g}",
        "trusted": int(sample.trusted),
    }


def summary_rows(result: Measurement) -> list[dict[str, Any]]:
    """One for each face, or one that says why there is none."""
    about = {"source": result.source, "message": result.error or "; ".join(result.warnings)}
    if result.error:
        return [about | {"status": "failed"}]
    run = about | {name: getattr(result, name) for name in _RUN}
    faces = [
        {name: getattr(face, name, None) for name in SUMMARY_COLUMNS} | dict(zip(_BOX, face.box or (), strict=False))
        for face in result.faces
    ]
    return [face | run for face in faces or [{"status": result.scene_status}]]


class CsvTable(Observer):
    """A value that cannot be trusted is an empty cell.

    The file is written from the first frame or row on. But where it holds an earlier table, the rows wait in a scratch
    file until `finish`, so that a run that fails or sees nobody loses nothing. A `live` run cannot be repeated, so its
    rows wait only until one is a face's.
    """

    def __init__(self, path: Path, columns: Sequence[str], *, live: bool = False) -> None:
        self.path, self._columns, self._live = path, columns, live
        self._waits = path.is_file() and bool(_HAS_ROWS(path))
        self._has_face = False
        self._file: IO[bytes] | None = None
        self._size = 0

    def on_frame(self, frame: Frame, time_s: float, faces: Sequence[Face]) -> None:
        if self._file is None:
            self.write([])

    def write(self, rows: Iterable[Mapping[str, Any]]) -> None:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        if self._file is None:
            writer.writerow(self._columns)
        for row in rows:
            writer.writerow([_cell(column, row.get(column)) for column in self._columns])
            self._has_face |= row.get("face_id") is not None
        self._append(text.getvalue().encode(errors="backslashreplace"))
        if self._waits and self._live and self._has_face:
            assert self._file
            with self._file as scratch:
                scratch.seek(0)
                self._file, self._size, self._waits = None, 0, False
                self._append(scratch.read())

    def finish(self) -> bool:
        """Whether the file now holds this run's rows, and not an earlier run's."""
        if self._waits and self._has_face and self._file:
            self._file.seek(0)
            with atomic_path(self.path) as scratch, scratch.open("wb") as file:
                shutil.copyfileobj(self._file, file)
        return self._has_face or not self._waits

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _append(self, data: bytes) -> None:
        if self._file is None and self._waits:
            self._file = TemporaryFile(buffering=0, dir=self.path.resolve().parent)  # noqa: SIM115
        elif self._file is None:
            self._file = self.path.open("wb", buffering=0)
        written = 0
        try:
            while written < len(data):
                written += self._file.write(data[written:])
        except OSError as error:
            with suppress(OSError):
                self._file.truncate(self._size)  # half a row could read as a different number
            raise OSError(error.errno, error.strerror, str(self.path)) from error
        self._size += len(data)


class ReadingRows(Observer):
    """Gives a table a row for each reading."""

    def __init__(self, table: CsvTable) -> None:
        self._table = table

    def on_reading(self, reading: Reading) -> None:
        self._table.write([reading.to_dict()])


def _cell(column: str, value: object) -> str:
    text = "" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value).replace("\r", "\\r")
    if column in ("source", "message", "model", "detector") and _FORMULA.match(text):  # a spreadsheet would run it
        return f"./{text}" if column == "source" else f"'{text}"
    return text
