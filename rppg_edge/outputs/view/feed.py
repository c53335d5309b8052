"""Hands the newest frame and recent readings from the measuring thread to any number of open pages."""

import base64
import math
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from threading import Condition
from typing import Any

import cv2

from rppg_edge.faces.face import Face
from rppg_edge.frames import Frame
from rppg_edge.measurement import Measurement, Observer
from rppg_edge.readings import FaceSummary, Reading
from rppg_edge.sources import Source

_KEPT_READINGS = 128  # so that a page opened late starts with a waveform
_LONGEST_SIDE_PX = 960
_PICTURE_INTERVAL_S = 1 / 35
_SILENCE_S = 1.5

Event = dict[str, Any]


class Feed(Observer):
    """Pictures are encoded by the thread that serves a page, so measuring never waits for a browser."""

    def __init__(self, source_name: str, model: str, backend: str) -> None:
        self._about = {"source": source_name, "model": model, "backend": backend}
        self._changed = Condition()
        self._readings: deque[Reading] = deque(maxlen=_KEPT_READINGS)
        self._reading_count = 0
        self._scene: tuple[Frame, float, tuple[Face, ...]] | None = None
        self._result: Measurement | None = None

    def on_reading(self, reading: Reading) -> None:
        with self._changed:
            self._readings.append(reading)
            self._reading_count += 1

    def on_frame(self, frame: Frame, time_s: float, faces: Sequence[Face]) -> None:
        with self._changed:
            self._scene = frame, time_s, tuple(faces)
            self._changed.notify_all()

    def finish(self, result: Measurement) -> None:
        with self._changed:
            self._result = result
            self._changed.notify_all()

    def events(self) -> Iterator[Event]:
        """One page's events. A slow page misses pictures but no readings."""
        yield {"kind": "about"} | self._about
        shown: object = None
        sent_count = 0
        while True:
            with self._changed:
                if self._scene is shown and self._result is None:
                    self._changed.wait(_SILENCE_S)
                scene, result = self._scene, self._result
                fresh = list(self._readings)[max(len(self._readings) - (self._reading_count - sent_count), 0) :]
                sent_count = self._reading_count
            next_s = time.monotonic() + _PICTURE_INTERVAL_S
            for reading in fresh:
                yield {"kind": "reading"} | _with_guidance(reading)
            if scene is not None and scene is not shown:
                yield _frame_event(*scene)
            elif result is None:
                yield {"kind": "silence"}
            if result is not None:
                yield {"kind": "end", "faces": [_with_guidance(face) for face in result.faces]}
                return
            shown = scene
            time.sleep(max(next_s - time.monotonic(), 0))


class RealTime(Observer):
    """Slows a source that is not live to its own speed. It neither waits out a long gap nor hurries to catch up."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._origin_s = -math.inf

    def on_frame(self, frame: Frame, time_s: float, faces: Sequence[Face]) -> None:
        early_s = self._origin_s + time_s - time.monotonic()
        if abs(early_s) > 1:
            self._origin_s = time.monotonic() - time_s
        elif early_s > 0 and not self._source.live:
            time.sleep(early_s)


def _with_guidance(result: Reading | FaceSummary) -> Event:
    return result.to_dict() | {"guidance": result.status.guidance}


def _frame_event(frame: Frame, time_s: float, faces: Sequence[Face]) -> Event:
    picture: cv2.typing.MatLike = frame.to_bgr()
    if (scale := _LONGEST_SIDE_PX / max(frame.width, frame.height)) < 1:
        picture = cv2.resize(picture, None, fx=scale, fy=scale)
    jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 80])[1]
    return {
        "kind": "frame",
        "time_s": time_s,
        "width": frame.width,
        "height": frame.height,
        "faces": [asdict(face) for face in faces if face.visible],
        "jpeg": base64.b64encode(jpeg.tobytes()).decode(),
    }
