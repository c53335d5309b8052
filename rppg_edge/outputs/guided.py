"""Readings with their guidance, and guidance alone while there is no face to read."""

import math
from collections.abc import Callable, Sequence

from rppg_edge.faces.face import Face
from rppg_edge.frames import Frame
from rppg_edge.measuring.measurement import Observer
from rppg_edge.readings import Reading, Status
from rppg_edge.streaming.guidance import OF_STATUS, Guidance, Guide

_PERIOD_S = 0.998  # that of readings, less the rounding of timestamps


class EverySecond(Observer):
    """Calls `tell` for each reading, and with None for each second in which there is no face, or one is left out."""

    def __init__(self, tell: Callable[[float, Reading | None, Guidance], object]) -> None:
        self._tell = tell
        self._guidance, self._guide = OF_STATUS[Status.NO_FACE], Guide()
        self._told_s: float | None = None
        self._crowded, self._crowded_s = False, -math.inf

    def on_guidance(self, guidance: Guidance, guide: Guide) -> None:
        self._guidance, self._guide = guidance, guide

    def on_reading(self, reading: Reading) -> None:
        guidance = self._guide.for_face(reading.face_id)
        # The guide knows better why a face is not seen, but has not seen a source's last readings.
        unseen = reading.status is Status.NO_FACE and guidance.status in (Status.TOO_DARK, Status.OVEREXPOSED)
        self._told_s = reading.time_s
        self._tell(
            reading.time_s,
            reading,
            guidance if unseen or guidance.status is reading.status else OF_STATUS[reading.status],
        )

    def on_left_out(self, faces: Sequence[Face]) -> None:
        self._crowded = bool(faces)

    def on_frame(self, frame: Frame, time_s: float, faces: Sequence[Face]) -> None:
        if self._crowded and abs(time_s - self._crowded_s) >= _PERIOD_S:
            self._crowded_s = time_s
            self._tell(time_s, None, OF_STATUS[Status.TOO_MANY_FACES])
        if self._told_s is None:
            self._told_s = time_s
        elif not faces and abs(time_s - self._told_s) >= _PERIOD_S:
            self._told_s = time_s
            self._tell(time_s, None, self._guidance)
