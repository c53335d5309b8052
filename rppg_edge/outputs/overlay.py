"""Boxes, rates and guidance drawn over the video."""

import math
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from rppg_edge.faces.face import Face
from rppg_edge.frames import Frame
from rppg_edge.measuring.measurement import Observer
from rppg_edge.readings import Reading, Status
from rppg_edge.sources.writer import VideoWriter, video_kind
from rppg_edge.streaming.guidance import Guidance, Guide
from rppg_edge.support.arrays import Pixels

ANNOTATED_VIDEO = video_kind("annotated video")
_MEASURING_BGR, _WAITING_BGR, _INK_BGR = (153, 211, 52), (36, 191, 251), (32, 20, 12)
_STALE_S = 2.0  # readings come each second, so an older one belongs to before a gap
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_SUBPIXEL_BITS = 4


class Overlay:
    """Remembers each face's latest reading, and draws it by the face."""

    def __init__(self) -> None:
        self._latest: dict[int, Reading] = {}

    def add(self, reading: Reading) -> None:
        self._latest[reading.face_id] = reading

    def draw(self, bgr: Pixels, time_s: float, faces: Sequence[Face], guidance: Guidance | None = None) -> Pixels:
        """Draw on `bgr` in place, and return it."""
        self._latest = {key: r for key, r in self._latest.items() if abs(time_s - r.time_s) <= _STALE_S}
        scale = max(min(bgr.shape[:2]) / 800, 0.4)
        for face in (face for face in faces if face.visible):
            reading = self._latest.get(face.face_id)
            if reading and reading.heart_rate_bpm is not None:
                label, colour = f"{reading.heart_rate_bpm:.0f} bpm ({reading.confidence:.0%})", _MEASURING_BGR
            else:
                status = reading.status if reading else Status.WARMING_UP
                label, colour = status.replace("_", " "), _WAITING_BGR
            box = ((face.x_px - 0.5, face.y_px - 0.5), (face.size_px, face.size_px), math.degrees(face.roll_rad))
            corners = cv2.boxPoints(box)
            outline = np.rint(corners * 2**_SUBPIXEL_BITS).astype(np.int32)
            cv2.polylines(bgr, [outline], True, colour, max(round(3 * scale), 1), cv2.LINE_AA, _SUBPIXEL_BITS)
            left, top = corners.min(axis=0).tolist()
            _draw_label(bgr, f"#{face.face_id} {label}", left, top, scale, colour)
        if guidance and guidance.code != Status.OK:
            _draw_label(bgr, guidance.text, 0, bgr.shape[0], 0.75 * scale, _WAITING_BGR)
        return bgr


class AnnotatedVideo(Observer):
    """A context manager that writes every frame with the overlay. The file appears when it closes."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._overlay = Overlay()
        self._writer: VideoWriter | None = None
        self._guidance: Guidance | None = None

    def on_guidance(self, guidance: Guidance, guide: Guide) -> None:
        self._guidance = guidance

    def on_reading(self, reading: Reading) -> None:
        self._overlay.add(reading)

    def on_frame(self, frame: Frame, time_s: float, faces: Sequence[Face]) -> None:
        self._writer = self._writer or VideoWriter(self._path, crf=20, kind=ANNOTATED_VIDEO.name)
        self._writer.write(self._overlay.draw(frame.to_bgr(), time_s, faces, self._guidance), time_s)

    def __enter__(self) -> "AnnotatedVideo":
        return self

    def __exit__(self, *failure: object) -> None:
        if self._writer:
            self._writer.__exit__(*failure)


def _draw_label(bgr: Pixels, text: str, left: float, bottom: float, scale: float, colour: Sequence[int]) -> None:
    thickness = max(round(1.8 * scale), 1)
    (width, height), pad = cv2.getTextSize(text, _FONT, scale, thickness)
    x = round(max(min(left, bgr.shape[1] - width - 2 * pad), 0))
    y = round(max(bottom, height + 2 * pad))
    cv2.rectangle(bgr, (x, y - height - 2 * pad), (x + width + 2 * pad, y), colour, cv2.FILLED)
    cv2.putText(bgr, text, (x + pad, y - pad), _FONT, scale, _INK_BGR, thickness, cv2.LINE_AA)
