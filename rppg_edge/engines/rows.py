"""An engine whose rows share nothing, so that threads can step different rows at the same time."""

import threading
from abc import abstractmethod
from collections.abc import Callable, Mapping
from itertools import count

from rppg_edge.engines.base import Engine
from rppg_edge.errors import InputError
from rppg_edge.support.arrays import Floats

Stream = Callable[[Floats], Floats]


def require_steppable(frames: Mapping[int, Floats], open_rows: Mapping[int, object], shape: tuple[int, ...]) -> None:
    """Refuse a whole call before any of its rows has advanced."""
    for row, crops in frames.items():
        if row not in open_rows:
            raise InputError(f"row {row} is not open; take one with open_row() from an engine that is not closed")
        if crops.shape != shape:
            raise InputError(f"row {row} needs frames of shape {shape}, but got {crops.shape}")


class SeparateRowsEngine(Engine):
    def __init__(self) -> None:
        self._streams: dict[int, Stream] = {}
        self._row_numbers = count()
        self._lock = threading.Lock()
        self._closed = False

    @abstractmethod
    def _start_stream(self) -> Stream:
        """A fresh state, and the function that advances it by one step."""

    def open_row(self) -> int:
        with self._lock:
            if self._closed:
                raise InputError("the engine is closed; open a new one")
            row = next(self._row_numbers)
            self._streams[row] = self._start_stream()
        return row

    def close_row(self, row: int) -> None:
        self._streams.pop(row, None)

    def step(self, frames: Mapping[int, Floats]) -> dict[int, Floats]:
        streams = self._streams
        require_steppable(frames, streams, self.manifest.spec.step_shape)
        return {row: streams[row](crops) for row, crops in frames.items()}

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._streams = {}
