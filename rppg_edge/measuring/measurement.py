"""Plays a whole source through a Monitor."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Protocol

from rppg_edge.engines.base import Engine
from rppg_edge.faces.face import Face
from rppg_edge.frames import Frame
from rppg_edge.measuring.summary import Summaries
from rppg_edge.monitor import Monitor
from rppg_edge.readings import FaceSummary, Reading, Status
from rppg_edge.sources import Source, open_source, require_positive, require_tls_for
from rppg_edge.sources.iterable import FrameIterable, TimedFrames
from rppg_edge.streaming.guidance import Guidance, Guide

FORMAT_VERSION = 1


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
    warnings: tuple[str, ...] = ()  # what went wrong with the source: cut off, reconnected, a face left out
    detector: str | None = None
    size_px: tuple[int, int] | None = None  # the last frame's width and height
    scene_status: Status = Status.NO_FACE  # why no face was seen, for most of the time that none was
    complete: bool = True  # read to its end, and with no fault on the way
    error: str | None = None  # from `measure_many`: why the source could not be read

    @property
    def heart_rate_bpm(self) -> float | None:
        """The rate of the face that was read with most confidence."""
        read = [face for face in self.faces if face.heart_rate_bpm is not None]
        return max(read, key=lambda face: face.confidence).heart_rate_bpm if read else None

    def to_dict(self) -> dict[str, Any]:
        lists = {"warnings": list(self.warnings), "faces": [face.to_dict() for face in self.faces]}
        return {"format_version": FORMAT_VERSION} | vars(self) | lists


class Observer:
    """Follows a measurement as it runs. Override what is needed. Each frame brings these calls, in this order."""

    def on_guidance(self, guidance: Guidance, guide: Guide) -> None:
        """What to tell the nearest person, or why nobody is seen. `guide` has the same for each face."""

    def on_reading(self, reading: Reading) -> None:
        """Called for each reading that the frame made due, and for the last ones after the last frame."""

    def on_left_out(self, faces: Sequence[Face]) -> None:
        """Called with the faces, usually none, that are seen but have no place."""

    def on_frame(self, frame: Frame, time_s: float, faces: Sequence[Face]) -> None:
        """Called with the faces in the frame."""


class MonitorLike(Protocol):
    """What `play` needs of a Monitor."""

    engine: Engine

    @property
    def detector_name(self) -> str | None: ...

    @property
    def faces(self) -> list[Face]: ...

    @property
    def left_out(self) -> list[Face]: ...

    def push(self, frame: Frame, time_s: float) -> list[Reading]: ...

    def flush(self) -> list[Reading]: ...


def measure(
    source: str | int | os.PathLike[str] | Source | TimedFrames,
    *,
    frame_rate_hz: float | None = None,
    limit_s: float | None = None,
    pixel_format: str = "bgr",
    ca_file: str | os.PathLike[str] | None = None,
    verify_tls: bool = True,
    **monitor_options: Any,
) -> Measurement:
    """Measure a source to its end, or for `limit_s`. Without that, a live one runs until its `stop` is called.

    `source` may also be any iterable of `(frame, time_s)`, whose arrays are in `pixel_format`. `frame_rate_hz`,
    `ca_file` and `verify_tls` are `open_source`'s. Other options, such as `region`, are `Monitor`'s.
    """
    require_positive(frame_rate=frame_rate_hz, limit=limit_s)
    require_tls_for([source], ca_file, verify_tls)
    with ExitStack() as stack:
        if isinstance(source, Source):
            frames = source
        elif isinstance(source, str | int | os.PathLike) or not isinstance(source, Iterable):
            frames = open_source(source, frame_rate_hz=frame_rate_hz, ca_file=ca_file, verify_tls=verify_tls)
            stack.enter_context(frames)
        else:
            frames = FrameIterable(source, pixel_format, frame_rate_hz)
        return play(frames, stack.enter_context(Monitor(**monitor_options)), limit_s=limit_s)


def play(
    source: Source,
    monitor: MonitorLike,
    observers: Sequence[Observer] = (),
    *,
    keep_readings: bool = True,
    limit_s: float | None = None,
) -> Measurement:
    """Push an open source through an open monitor. Without `keep_readings`, memory does not grow with its length."""
    summaries, guide = Summaries(keep_readings=keep_readings), Guide()
    faceless: Counter[Status] = Counter()

    def report(readings: list[Reading]) -> None:
        for reading in readings:
            summaries.add(reading)
            for observer in observers:
                observer.on_reading(reading)

    frames, size_px, crowded = 0, None, False
    for frame, time_s in source.until(limit_s):
        readings = monitor.push(frame, time_s)
        if size_px and size_px != (frame.width, frame.height):
            summaries.rescale(frame.width / size_px[0], frame.height / size_px[1])
        frames, size_px = frames + 1, (frame.width, frame.height)
        guidance = guide.update(frame, time_s, monitor.faces, readings)
        if not monitor.faces:
            faceless[guidance.status] += 1
        for observer in observers:
            observer.on_guidance(guidance, guide)
        report(readings)
        if (left_out := monitor.left_out) and not crowded:
            crowded = True
            source.warn(
                f"a face was left out at {source.played_s:.1f} s; raise --max-faces (max_faces=) to read more at once"
            )
        for observer in observers:
            observer.on_left_out(left_out)
            observer.on_frame(frame, time_s, monitor.faces)
    report(monitor.flush())
    span_s, faces = source.played_s, summaries.faces()
    if source.clock_is_wrong:  # it was as wrong for the rates that came before that was known
        faces = [
            FaceSummary(face.face_id, Status.WRONG_CLOCK, readings=face.readings, box_id=face.box_id, box=face.box)
            for face in faces
        ]
    if source.stopped and not source.live:
        source.warn(f"stopped after {span_s:.1f} s, before its end")
    return Measurement(
        source=source.name,
        frames=frames,
        duration_s=round(span_s * frames / max(frames - 1, 1), 3),  # the last frame lasts as long as the others
        model=monitor.engine.manifest.model,
        backend=monitor.engine.backend,
        faces=tuple(faces),
        dropped_frames=source.dropped_frames,
        warnings=tuple(source.warnings),
        detector=monitor.detector_name,
        size_px=size_px,
        scene_status=max(faceless, key=faceless.__getitem__, default=Status.NO_FACE),
        complete=not (source.stopped or len(source.warnings) > crowded or (limit_s and span_s >= limit_s)),
    )
