"""The one interface behind every file, folder, camera and stream."""

import logging
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from threading import Event, Timer
from typing import TypeVar

from rppg_edge.frames import Frame

_SourceT = TypeVar("_SourceT", bound="Source")
_KEPT_WARNINGS = 100
_LATE_S = 2.0

log = logging.getLogger("rppg_edge")


class Source(ABC):
    """Yields `(frame, time_s)`, with the first frame at 0 s. A frame stays valid while it is held.

    Like an open file, it is read once: a second loop carries on where the first stopped.
    """

    live = False
    logs_warnings = True
    clock_is_wrong = False  # a live source's timestamps do not keep real time. Its frames say so too

    def __init__(self, name: str) -> None:
        self.name = name  # safe to show: it holds no password
        self.duration_s: float | None = None  # as promised by the header; for progress only
        self.played_s = 0.0
        self.dropped_frames = 0
        self.warnings: deque[str] = deque(maxlen=_KEPT_WARNINGS)
        self._stop = Event()
        self._iterator: Iterator[tuple[Frame, float]] | None = None

    @abstractmethod
    def _frames(self) -> Iterator[tuple[Frame, float]]:
        """Every frame, in order. Called once, and never advanced after `stop`."""

    def __iter__(self) -> Iterator[tuple[Frame, float]]:
        self._iterator = self._iterator or self._frames()
        while not self.stopped and (item := next(self._iterator, None)):
            yield item

    def until(self, limit_s: float | None) -> Iterator[tuple[Frame, float]]:
        """The frames of the next `limit_s`, or all of them. Meanwhile `played_s` counts the time that they span."""
        # A live source that is down delivers no frame to end on.
        deadline = Timer((limit_s or 0) + _LATE_S, self.stop)
        deadline.daemon = True
        self.played_s, last_s = 0.0, None
        try:
            for frame, time_s in self:
                yield frame, time_s
                if last_s is not None:
                    self.played_s += max(float(time_s) - last_s, 0.0)
                elif limit_s and self.live:
                    deadline.start()
                last_s = float(time_s)
                if limit_s and self.played_s >= limit_s:
                    return
        finally:
            deadline.cancel()

    @property
    def stopped(self) -> bool:
        return self._stop.is_set()

    def stop(self) -> None:
        """End the iteration before the next frame. Safe to call from another thread."""
        self._stop.set()

    def close(self) -> None:
        self.stop()
        self._iterator = None

    def warn(self, message: str) -> None:
        self.warnings.append(f"{self.name}: {message}")
        if self.logs_warnings:
            log.warning("%s", self.warnings[-1])

    def __enter__(self: _SourceT) -> _SourceT:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
