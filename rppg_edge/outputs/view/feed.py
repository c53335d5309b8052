"""Hands the newest frame and recent readings from the measuring thread to any number of open pages."""

import math
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from rppg_edge.faces.face import Face
from rppg_edge.faces.region import checked_region
from rppg_edge.frames import Frame
from rppg_edge.measuring.measurement import Measurement, Observer
from rppg_edge.outputs import text
from rppg_edge.outputs.view.kiosk import Kiosk
from rppg_edge.outputs.view.pictures import place, shrunk, to_jpeg
from rppg_edge.readings import FaceSummary, Reading, Status, Vitals
from rppg_edge.sources import Source
from rppg_edge.spot_check import SpotCheckState
from rppg_edge.streaming.guidance import OF_STATUS, Guidance, Guide

_KEPT_READINGS = 128  # so that a page opened late starts with a waveform
_SHOWN_WARNINGS = 3
_RECOVERED_S = 5.0  # of video after a live source's last warning, which is long enough to read that it has reconnected
_PICTURE_INTERVAL_S = 0.075  # every third frame at 30 fps, because a picture costs more than measuring its frame
_LATE_S = 2.0  # a face that came later than this, or left earlier, was not there for the whole source
_BEAT_S = 0.5  # a page hears at least this often, so that it can tell when the command no longer answers
_SILENCE_S = 1.5
_POLL_S = 0.2

Event = dict[str, Any]


@dataclass(frozen=True)
class _Scene:
    frame: Frame
    time_s: float
    faces: list[tuple[Face, Guidance]]
    left_out: Sequence[Face]
    guidance: Guidance
    check: SpotCheckState | None
    arrived_s: float


class Feed(Observer):
    """A picture is encoded only when a page asks, by the thread that serves it, so measuring never waits for one."""

    def __init__(
        self, source: Source, engine: str, kiosk: Kiosk | None = None, region: Sequence[float] | None = None
    ) -> None:
        self.watched = threading.Event()
        self._source, self._engine, self._kiosk, self._region = source, engine, kiosk, checked_region(region)
        self._warnings = _Warnings(source)
        self._seen_s: dict[int, tuple[float, float]] = {}  # when each face was first and last in view
        self._changed = threading.Condition()
        self._readings: deque[Reading] = deque(maxlen=_KEPT_READINGS)
        self._reading_count = 0
        self._guidance, self._guide = OF_STATUS[Status.NO_FACE], Guide()
        self._left_out: Sequence[Face] = ()
        self._scene: _Scene | None = None  # the one that pages are told of
        self._newest: _Scene | None = None
        self._end: Event | None = None
        self._closed = False
        self._pages = 0

    def on_guidance(self, guidance: Guidance, guide: Guide) -> None:
        self._guidance, self._guide = guidance, guide

    def on_reading(self, reading: Reading) -> None:
        with self._changed:
            self._readings.append(reading)
            self._reading_count += 1

    def on_left_out(self, faces: Sequence[Face]) -> None:
        self._left_out = tuple(faces)

    def on_frame(self, frame: Frame, time_s: float, faces: Sequence[Face]) -> None:
        guided = [(face, self._guide.for_face(face.face_id)) for face in faces if face.visible]
        check = self._kiosk.state if self._kiosk else None
        for face, _ in guided:
            self._seen_s[face.face_id] = self._seen_s.get(face.face_id, (time_s,))[0], time_s
        self._warnings.follow(time_s)
        self._newest = _Scene(frame, time_s, guided, self._left_out, self._guidance, check, time.monotonic())
        if not (self._scene and 0 < time_s - self._scene.time_s < _PICTURE_INTERVAL_S):
            with self._changed:
                self._scene = self._newest
                self._changed.notify_all()

    def jpeg(self, shown_width_px: int) -> bytes | None:
        return to_jpeg(shrunk(scene.frame, shown_width_px)) if (scene := self._scene) else None

    def finish(self, result: Measurement, stays: bool = False) -> None:
        """A result that `stays` is left on the page when the command has gone."""
        end: Event = {"kind": "end", "stopped": self._source.stopped, "stays": stays}
        if self._kiosk:
            # One face may have had two checks.
            faces = [_summary(face) | {"title": title, "face_id": title} for title, face in self._kiosk.results()]
            end |= {"notice": "", "faces": faces, "unfinished": self._kiosk.unfinished()}
            end["listed"] = bool(faces) and not self._source.live
        else:
            faces = [_summary(face, self._when(face, result)) for face in result.faces]
            end |= {"notice": text.why_no_face(result), "faces": faces, "unfinished": []}
        with self._changed:
            self._scene, self._end = self._newest, end
            self._changed.notify_all()

    def _when(self, face: FaceSummary, result: Measurement) -> str:
        first_s, last_s = self._seen_s.get(face.face_id, (0.0, math.inf))
        if first_s > _LATE_S or (self._newest and last_s < self._newest.time_s - _LATE_S):
            return f"In view from {first_s:.0f} to {last_s:.0f} s."
        return "Over the whole source." if result.complete else f"Over the {result.duration_s:.0f} s that were read."

    def close(self) -> None:
        """Give the open pages a moment to hear the end."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._pages, _SILENCE_S)

    def events(self) -> Iterator[Event]:
        """One page's events, each with its time of sending. A slow page misses frames but no readings."""
        with self._changed:
            self._pages += 1
        self.watched.set()
        try:
            for event in self._events():
                yield event | {"sent_s": time.monotonic()}
        finally:
            with self._changed:
                self._pages -= 1
                self._changed.notify_all()

    def _events(self) -> Iterator[Event]:
        yield {
            "kind": "about",
            "source": self._source.name,
            "engine": self._engine,
            "region": self._region,
            "kiosk": bool(self._kiosk),
        }
        warned: list[str] = []
        shown, sent_count, ended = None, 0, False
        while True:
            with self._changed:
                if self._scene is shown and (ended or not self._end) and not self._closed:
                    self._changed.wait(_BEAT_S)
                scene, end, closed = self._scene, self._end, self._closed
                fresh = list(self._readings)[max(len(self._readings) - (self._reading_count - sent_count), 0) :]
                sent_count = self._reading_count
            now_s = time.monotonic()
            if (warnings := self._warnings.current()) != warned:
                warned = warnings
                yield {"kind": "warnings", "warnings": warned}
            for reading in fresh:
                said = {"guidance": reading.status.guidance, "why_missing": text.why_missing(reading)}
                yield {"kind": "reading"} | reading.to_dict() | said
            silent = not end and (scene is None or now_s - scene.arrived_s > _SILENCE_S)
            if scene and scene is not shown and not silent:
                yield _frame_event(scene) | {"last": bool(end)}
            else:
                yield {"kind": "silence" if silent and scene else "beat"}
            if end and not ended:
                yield end
            if closed:
                return
            shown, ended = scene, bool(end)


class _Warnings:
    """A source's latest warnings. A live source's go once its video has run well again for a while."""

    def __init__(self, source: Source) -> None:
        self._source = source
        # Warnings are told apart by identity, because a fault that returns has the same words.
        self._newest: str | None = None
        self._newest_gone: str | None = None
        self._since_s = 0.0

    def follow(self, time_s: float) -> None:
        newest = self._source.warnings[-1] if self._source.warnings else None
        if newest is not self._newest or self._source.clock_is_wrong:
            self._newest, self._since_s = newest, time_s
        elif self._source.live and time_s - self._since_s >= _RECOVERED_S:
            self._newest_gone = newest

    def current(self) -> list[str]:
        latest = list(self._source.warnings)[-_SHOWN_WARNINGS:]
        standing = list(takewhile(lambda warning: warning is not self._newest_gone, reversed(latest)))
        return [warning.removeprefix(f"{self._source.name}: ") for warning in reversed(standing)]


class RealTime(Observer):
    """Holds a source that is not live until it is watched, then slows it to its own speed.

    It neither waits out a long gap nor hurries to catch up.
    """

    def __init__(
        self, source: Source, watched: threading.Event | None = None, longest_wait_s: float | None = None
    ) -> None:
        self._source, self._watched = source, watched
        self._wait_until_s = time.monotonic() + (longest_wait_s or math.inf)
        self._origin_s = -math.inf

    def on_frame(self, frame: Frame, time_s: float, faces: Sequence[Face]) -> None:
        if self._source.live:
            return
        while self._watched and not self._source.stopped and time.monotonic() < self._wait_until_s:
            if self._watched.wait(_POLL_S):
                self._watched = None
        early_s = self._origin_s + time_s - time.monotonic()
        if abs(early_s) > 1:
            self._origin_s = time.monotonic() - time_s
        elif early_s > 0:
            time.sleep(early_s)


def _summary(face: FaceSummary, when: str = "") -> Event:
    found = text.why_no_rate(face.status) if face.heart_rate_bpm is None else text.range_sentence(face)
    said = {"guidance": f"{when} {found}".strip(), "why_missing": text.why_missing(face)}
    return Vitals.to_dict(face) | {"readings": []} | said


def _frame_event(scene: _Scene) -> Event:
    check = scene.check
    return {
        "kind": "frame",
        "time_s": scene.time_s,
        "width": scene.frame.width,
        "height": scene.frame.height,
        "faces": [place(face) | {"guidance": guidance.text, "code": guidance.code} for face, guidance in scene.faces],
        "left_out": [place(face) for face in scene.left_out],
        "guidance": scene.guidance.text,
        "check": check
        and {
            "progress": check.progress,
            "guidance": check.guidance,
            "face_id": check.face and check.face.face_id,
            "result": check.result and _summary(check.result),
        },
    }
