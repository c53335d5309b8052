"""Plays a whole source through a Monitor."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from threading import Timer
from typing import Any

from rppg_edge.faces.face import Face
from rppg_edge.frames import Frame
from rppg_edge.monitor import Monitor
from rppg_edge.readings import FaceSummary, Reading
from rppg_edge.sources import Source, open_source
from rppg_edge.summary import Summaries

FORMAT_VERSION = 1
_LATE_S = 2.0


@dataclass(frozen=True)
class Measurement:
    """The result for a whole source. `faces` is empty when none was seen."""

    source: str
    frames: int
    duration_s: float
    model: str
    backend: str
    faces: tuple[FaceSummary, ...]
    dropped_frames: int = 0  # by a live source, because they were not taken in time
    warnings: tuple[str, ...] = ()  # what went wrong with the source: cut off, damaged, reconnected

    @property
    def heart_rate_bpm(self) -> float | None:
        """The rate of the face that was read with most confidence."""
        read = [face for face in self.faces if face.heart_rate_bpm is not None]
        return max(read, key=lambda face: face.confidence).heart_rate_bpm if read else None

    def to_dict(self) -> dict[str, Any]:
        lists = {"warnings": list(self.warnings), "faces": [face.to_dict() for face in self.faces]}
        return {"format_version": FORMAT_VERSION} | vars(self) | lists


class Observer:
    """Follows a measurement as it runs. Override what is needed."""

    def on_reading(self, reading: Reading) -> None:
        """Called for each reading, before the frame that made it due."""

    def on_frame(self, frame: Frame, time_s: float, faces: Sequence[Face]) -> None:
        """Called for each frame, with the faces in it."""


def measure(
    source: str | int | os.PathLike[str] | Source,
    *,
    model: str | os.PathLike[str] = "lite",
    backend: str = "auto",
    detector: str = "cascade",
    max_faces: int = 4,
    frame_rate_hz: float | None = None,
    limit_s: float | None = None,
) -> Measurement:
    """Measure a source to its end, or for `limit_s`. Without that, a live one runs until its `stop` is called."""
    with ExitStack() as stack:
        if not isinstance(source, Source):
            source = stack.enter_context(open_source(source, frame_rate_hz=frame_rate_hz))
        monitor = Monitor(model=os.fspath(model), backend=backend, detector=detector, max_faces=max_faces)
        return play(source, stack.enter_context(monitor), limit_s=limit_s)


def play(
    source: Source,
    monitor: Monitor,
    observers: Sequence[Observer] = (),
    *,
    keep_readings: bool = True,
    limit_s: float | None = None,
) -> Measurement:
    """Push an open source through an open monitor. Without `keep_readings`, memory does not grow with its length."""
    summaries = Summaries(keep_readings=keep_readings)

    def report(readings: list[Reading]) -> None:
        for reading in readings:
            summaries.add(reading)
            for observer in observers:
                observer.on_reading(reading)

    frames, span_s, last_s = 0, 0.0, 0.0
    # A live source that is down delivers no frame to end on.
    deadline = Timer((limit_s or 0) + _LATE_S, source.stop)
    try:
        for frame, time_s in source:
            if frames:
                span_s += max(time_s - last_s, 0.0)
            elif limit_s and source.live:
                deadline.start()
            frames, last_s = frames + 1, time_s
            report(monitor.push(frame, time_s))
            for observer in observers:
                observer.on_frame(frame, time_s, monitor.faces)
            if limit_s and span_s >= limit_s:
                break
    finally:
        deadline.cancel()
    report(monitor.flush())
    if source.stopped and not source.live:
        source.warn(f"stopped after {span_s:.1f} s, before its end")
    return Measurement(
        source=source.name,
        frames=frames,
        duration_s=round(span_s * frames / max(frames - 1, 1), 3),  # the last frame lasts as long as the others
        model=monitor.engine.manifest.model,
        backend=monitor.engine.backend,
        faces=tuple(summaries.faces()),
        dropped_frames=source.dropped_frames,
        warnings=tuple(source.warnings),
    )
