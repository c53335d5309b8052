"""Hands the newest frame and recent readings from the measuring thread to any number of open pages."""

import base64
import math
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import cv2

from rppg_edge.faces.detectors.threads import opencv_on_this_thread
from rppg_edge.faces.face import Face
from rppg_edge.frames import Frame
from rppg_edge.measuring.measurement import Measurement, Observer
from rppg_edge.outputs import text
from rppg_edge.outputs.view.kiosk import Kiosk
from rppg_edge.readings import FaceSummary, Reading, Status, Vitals
from rppg_edge.sources import Source
from rppg_edge.spot_check import SpotCheckState
from rppg_edge.streaming.guidance import OF_STATUS, Guidance, Guide

_KEPT_READINGS = 128  # so that a page opened late starts with a waveform
_SHOWN_WARNINGS = 3
_LONGEST_SIDE_PX = 960
_PICTURE_INTERVAL_S = 1 / 35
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
    """Pictures are encoded by the thread that serves a page, so measuring never waits for a browser."""

    def __init__(self, source: Source, engine: str, kiosk: Kiosk | None = None) -> None:
        self.watched = threading.Event()
        self._source, self._engine, self._kiosk = source, engine, kiosk
        self._changed = threading.Condition()
        self._readings: deque[Reading] = deque(maxlen=_KEPT_READINGS)
        self._reading_count = 0
        self._guidance, self._guide = OF_STATUS[Status.NO_FACE], Guide()
        self._left_out: Sequence[Face] = ()
        self._scene: _Scene | None = None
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
        with self._changed:
            self._scene = _Scene(frame, time_s, guided, self._left_out, self._guidance, check, time.monotonic())
            self._changed.notify_all()

    def finish(self, result: Measurement, stays: bool = False) -> None:
        """A result that `stays` is left on the page when the command has gone."""
        span = "Over the whole source." if result.complete else f"Over the {result.duration_s:.0f} s that were read."
        end = {
            "kind": "end",
            "stopped": self._source.stopped,
            "stays": stays,
            "notice": self._kiosk.unfinished if self._kiosk else text.why_no_face(result),
            "faces": [_summary(face, "" if self._kiosk else span) for face in result.faces],
        }
        with self._changed:
            self._end = end
            self._changed.notify_all()

    def close(self) -> None:
        """Give the open pages a moment to hear the end."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._pages, _SILENCE_S)

    def events(self) -> Iterator[Event]:
        """One page's events, each with its time of sending. A slow page misses pictures but no readings."""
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
        needs = {vital: text.why_missing(vital, 0) for vital in text.NEEDS_S}
        yield {
            "kind": "about",
            "source": self._source.name,
            "engine": self._engine,
            "needs": needs,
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
            if (warnings := list(self._source.warnings)[-_SHOWN_WARNINGS:]) != warned:
                warned = warnings
                yield {"kind": "warnings", "warnings": [each.removeprefix(f"{self._source.name}: ") for each in warned]}
            for reading in fresh:
                yield {"kind": "reading"} | reading.to_dict() | {"guidance": reading.status.guidance}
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
            time.sleep(max(now_s + _PICTURE_INTERVAL_S - time.monotonic(), 0))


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


def _summary(face: FaceSummary, span: str) -> Event:
    found = text.describe_range(face)
    said = text.why_no_rate(face.status) if face.heart_rate_bpm is None else f"{span} {found and f'From {found}.'}"
    needs = {vital: text.why_missing(vital, face.trusted_s) for vital in text.NEEDS_S}
    return Vitals.to_dict(face) | {"readings": [], "guidance": said.strip(), "needs": needs}


def _place(face: Face) -> Event:
    return {name: getattr(face, name) for name in ("face_id", "x_px", "y_px", "size_px", "roll_rad")}


def _frame_event(scene: _Scene) -> Event:
    frame, check = scene.frame, scene.check
    with opencv_on_this_thread():
        jpeg = cv2.imencode(".jpg", frame.to_bgr(_LONGEST_SIDE_PX), [cv2.IMWRITE_JPEG_QUALITY, 80])[1]
    return {
        "kind": "frame",
        "time_s": scene.time_s,
        "width": frame.width,
        "height": frame.height,
        "faces": [_place(face) | {"guidance": guidance.text, "code": guidance.code} for face, guidance in scene.faces],
        "left_out": [_place(face) for face in scene.left_out],
        "guidance": scene.guidance.text,
        "check": check
        and {
            "progress": check.progress,
            "guidance": check.guidance,
            "face_id": check.face and check.face.face_id,
            "result": check.result and _summary(check.result, ""),
        },
        "jpeg": base64.b64encode(jpeg.tobytes()).decode(),
    }
