"""Readings as rows, each written out as soon as it exists, so that an interruption loses nothing."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from rppg_edge.faces.face import Face
from rppg_edge.files import OutputKind, starts_with
from rppg_edge.frames import Frame
from rppg_edge.measurement import FORMAT_VERSION, Observer
from rppg_edge.readings import Reading

_COLUMNS = ("time_s", "face_id", "status", "heart_rate_bpm", "confidence", "respiration_bpm", "rmssd_ms", "sdnn_ms")
# The whole header must match: a table to which someone has added a column is theirs.
READINGS_TABLE = OutputKind("table of readings", starts_with(f"{','.join(_COLUMNS)}\n".encode()), streamed=True)


class JsonLines(Observer):
    """One JSON object for each reading, given to `write_line`."""

    def __init__(self, write_line: Callable[[str], object]) -> None:
        self._write_line = write_line

    def on_reading(self, reading: Reading) -> None:
        self._write_line(json.dumps({"format_version": FORMAT_VERSION} | reading.to_dict()))


class CsvTable(Observer):
    """One row for each reading; a value that cannot be trusted is empty. No cell holds text from outside.

    The file is made at the first frame, so a source that fails to start leaves an earlier file as it was.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: BinaryIO | None = None
        self._size = 0

    def on_frame(self, frame: Frame, time_s: float, faces: Sequence[Face]) -> None:
        self._open()

    def on_reading(self, reading: Reading) -> None:
        values = (getattr(reading, column) for column in _COLUMNS)
        cells = ["" if v is None else f"{v:.3f}" if isinstance(v, float) else str(v) for v in values]
        self._write(self._open(), cells)

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _open(self) -> BinaryIO:
        if self._file is None:
            self._file = self._path.open("wb", buffering=0)
            self._write(self._file, _COLUMNS)
        return self._file

    def _write(self, file: BinaryIO, cells: Sequence[str]) -> None:
        row = f"{','.join(cells)}\n".encode()
        try:
            written = 0
            while written < len(row):
                written += file.write(row[written:])
        except OSError as error:
            with suppress(OSError):
                file.truncate(self._size)  # half a row could read as a different number
            raise OSError(error.errno, error.strerror, str(self._path)) from error
        self._size += len(row)
