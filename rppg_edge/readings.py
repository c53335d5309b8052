"""What the SDK reports."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Any


class Status(str, Enum):
    """Why a reading has, or lacks, a heart rate. Compares equal to its text."""

    OK = "ok"
    WARMING_UP = "warming_up"
    NO_FACE = "no_face"
    FACE_TOO_SMALL = "face_too_small"
    TOO_DARK = "too_dark"
    OVEREXPOSED = "overexposed"
    TOO_MUCH_MOTION = "too_much_motion"
    UNSTABLE_LIGHT = "unstable_light"
    FRAME_RATE_TOO_LOW = "frame_rate_too_low"
    NO_PULSE = "no_pulse"

    def __str__(self) -> str:
        return self.value

    @property
    def guidance(self) -> str:
        """What the person should do about it."""
        return _GUIDANCE[self]


_GUIDANCE = {
    Status.OK: "Measuring.",
    Status.WARMING_UP: "Hold still for a few seconds.",
    Status.NO_FACE: "Face the camera.",
    Status.FACE_TOO_SMALL: "Move closer to the camera.",
    Status.TOO_DARK: "Put more light on the face.",
    Status.OVEREXPOSED: "Lower the light or the exposure.",
    Status.TOO_MUCH_MOTION: "Keep the head and the camera still.",
    Status.UNSTABLE_LIGHT: "Use a steady light.",
    Status.FRAME_RATE_TOO_LOW: "Raise the camera's frame rate.",
    Status.NO_PULSE: "No pulse found: show bare skin in even light, and compress the video less.",
}


@dataclass(frozen=True, slots=True)
class Reading:
    """One face's vitals at one moment. A value that cannot be trusted is None, and `status` says why."""

    face_id: int
    time_s: float
    status: Status
    heart_rate_bpm: float | None = None
    confidence: float = 0.0
    respiration_bpm: float | None = None
    rmssd_ms: float | None = None
    sdnn_ms: float | None = None
    # Trusted samples and beats that no earlier reading of this face has carried.
    pulse: tuple[float, ...] = field(default=(), repr=False)
    pulse_times_s: tuple[float, ...] = field(default=(), repr=False)
    beat_times_s: tuple[float, ...] = field(default=(), repr=False)

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


@dataclass(frozen=True, slots=True)
class FaceSummary:
    """One face's vitals over the good stretches of a whole source."""

    face_id: int
    status: Status
    heart_rate_bpm: float | None = None
    confidence: float = 0.0
    respiration_bpm: float | None = None
    rmssd_ms: float | None = None
    sdnn_ms: float | None = None
    readings: tuple[Reading, ...] = field(default=(), repr=False)

    def to_dict(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return values | {"readings": [reading.to_dict() for reading in self.readings]}
