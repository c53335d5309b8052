"""Readings with their guidance, and guidance alone while there is no face to read."""

from collections.abc import Callable, Sequence

from rppg_edge.faces.face import Face
from rppg_edge.frames import Frame
from rppg_edge.guidance import OF_STATUS, Guidance, Guide
from rppg_edge.measurement import Observer
from rppg_edge.readings import Reading, Status

_PERIOD_S = 0.998  # that of readings, less the rounding of timestamps


class EverySecond(Observer):
    """Calls `tell` for each reading, and with None for each second in which there is no face."""

    def __init__(self, tell: Callable[[float, Reading | None, Guidance], object]) -> None:
        self._tell = tell
        self._guidance, self._guide = OF_STATUS[Status.NO_FACE], Guide()
        self._told_s: float | None = None

    def on_guidance(self, guidance: Guidance, guide: Guide) -> None:
        self._guidance, self._guide = guidance, guide

    def on_reading(self, reading: Reading) -> None:
        guidance = self._guide.for_face(reading.face_id)
        # The guide knows better why a face is not seen, but not of a face that is left out, or of a last reading.
        unseen = reading.status is Status.NO_FACE and guidance.status in (Status.TOO_DARK, Status.OVEREXPOSED)
        self._told_s = reading.time_s
        self._tell(
            reading.time_s,
            reading,
            guidance if unseen or guidance.status is reading.status else OF_STATUS[reading.status],
        )

    def on_frame(self, frame: Frame, time_s: float, faces: Sequence[Face]) -> None:
        if self._told_s is None:
            self._told_s = time_s
        elif not faces and abs(time_s - self._told_s) >= _PERIOD_S:
            self._told_s = time_s
            self._tell(time_s, None, self._guidance)
