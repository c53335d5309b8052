"""What the SDK reports."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Any

Box = tuple[float, float, float, float]  # x, y, width and height in pixels
BoxId = str | int


class Status(str, Enum):
    """Why a reading has, or lacks, a heart rate. Compares equal to its text."""

    OK = "ok"
    WARMING_UP = "warming_up"
    NO_FACE = "no_face"
    FACE_TOO_SMALL = "face_too_small"
    TOO_MANY_FACES = "too_many_faces"
    TOO_DARK = "too_dark"
    OVEREXPOSED = "overexposed"
    TOO_MUCH_MOTION = "too_much_motion"
    UNSTABLE_LIGHT = "unstable_light"
    FRAME_RATE_TOO_LOW = "frame_rate_too_low"
    FROZEN_PICTURE = "frozen_picture"
    WRONG_CLOCK = "wrong_clock"
    NO_PULSE = "no_pulse"
    OUT_OF_RANGE = "out_of_range"
    IRREGULAR_RHYTHM = "irregular_rhythm"  # of the signal: not a diagnosis
    TOO_SHORT = "too_short"  # only in a summary

    def __str__(self) -> str:
        return self.value

    @property
    def guidance(self) -> str:
        """What to say to the person in front of the camera."""
        return _WORDS[self][0]

    @property
    def advice(self) -> str:
        """What whoever set up the camera can do about it. Empty if nothing."""
        return _WORDS[self][1]


_WORDS = {
    Status.OK: ("Measuring.", ""),
    Status.WARMING_UP: ("Hold still for a few seconds.", ""),
    Status.NO_FACE: ("Face the camera.", ""),
    Status.FACE_TOO_SMALL: ("Move closer to the camera.", "Raise the resolution, or narrow the field of view."),
    Status.TOO_MANY_FACES: ("Too many people are in view. Wait your turn.", "Raise max_faces to read more at once."),
    Status.TOO_DARK: ("Put more light on your face.", "Add light, or lengthen the exposure."),
    Status.OVEREXPOSED: ("Move out of the bright light.", "Lower the light or the exposure."),
    Status.TOO_MUCH_MOTION: ("Keep your head still.", "Mount the camera firmly."),
    Status.UNSTABLE_LIGHT: (
        "Move away from screens and flickering lights.",
        "Use a steady light, lock the exposure, and match the camera's anti-flicker setting to the mains.",
    ),
    Status.FRAME_RATE_TOO_LOW: ("The camera is too slow to measure.", "Raise the camera's frame rate."),
    Status.FROZEN_PICTURE: ("The camera's picture has frozen.", "Restart the camera, and check its connection."),
    Status.WRONG_CLOCK: (
        "The camera's clock is wrong.",
        "Correct the camera's timestamps, or give its true frame rate as fps.",
    ),
    Status.NO_PULSE: ("No pulse found. Show bare skin in even light.", "Compress the video less."),
    Status.OUT_OF_RANGE: ("The rhythm is too slow or too fast to measure this way.", ""),
    Status.IRREGULAR_RHYTHM: ("The signal is too uneven to give a rate. This is not a diagnosis.", ""),
    Status.TOO_SHORT: ("Stay in view for longer.", "Record at least 8 s of each face."),
}


class Missing(str, Enum):
    """Why a vital is None although there is a heart rate. Compares equal to its text."""

    TOO_SHORT = "too_short"
    SIGNAL_UNCLEAR = "signal_unclear"

    def __str__(self) -> str:
        return self.value


# These three have empty slots so that they can be combined. A class's fields follow its bases from last to first.
@dataclass(frozen=True)
class Vitals:
    """What readings and summaries share. A value that cannot be trusted is None, and `status` says why."""

    __slots__ = ()

    status: Status
    heart_rate_bpm: float | None = None
    confidence: float = 0.0
    respiration_bpm: float | None = None
    rmssd_ms: float | None = None
    sdnn_ms: float | None = None

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


@dataclass(frozen=True)
class _OfFace:
    __slots__ = ()

    face_id: int


@dataclass(frozen=True)
class _AtTime:
    __slots__ = ()

    time_s: float


# The vitals that need more than one window, and that a summary takes the median of.
SLOW_VITALS = ("respiration_bpm", "rmssd_ms", "sdnn_ms")


@dataclass(frozen=True, slots=True)
class Reading(Vitals, _AtTime, _OfFace):
    """One face's vitals at one moment."""

    # Trusted samples and beats that no earlier reading of this face has carried.
    pulse: tuple[float, ...] = field(default=(), repr=False)
    pulse_times_s: tuple[float, ...] = field(default=(), repr=False)
    beat_times_s: tuple[float, ...] = field(default=(), repr=False)
    box_id: BoxId | None = None  # the caller's own, from `box_ids`
    box: Box | None = None  # where the face is
    # By name, for each vital that is None while there is a heart rate.
    why_missing: dict[str, Missing] = field(default_factory=dict, hash=False)


@dataclass(frozen=True, slots=True)
class FaceSummary(Vitals, _OfFace):
    """One face's vitals over the trusted seconds of a whole source."""

    readings: tuple[Reading, ...] = field(default=(), repr=False)
    lowest_bpm: float | None = None
    highest_bpm: float | None = None
    trusted_s: float = 0.0
    box_id: BoxId | None = None
    box: Box | None = None  # where the face typically was
    # By name, for each vital that is None while there is a heart rate.
    why_missing: dict[str, Missing] = field(default_factory=dict, hash=False)

    def to_dict(self) -> dict[str, Any]:
        return Vitals.to_dict(self) | {"readings": [reading.to_dict() for reading in self.readings]}
