"""The plain limits within which a face is read. Inside them, the fitted judge decides."""

from dataclasses import dataclass

from rppg_edge.readings import Status
from rppg_edge.support.arrays import Flags, Floats

# The first answer comes at 5 s, and a change of rate is followed within 10 s.
SHORTEST_WINDOW_S, LONGEST_WINDOW_S = 4.1, 10.0
SLOWEST_BPM, FASTEST_BPM = 40.0, 200.0
# A confidence is the chance that there is a pulse, and that the rate is this close to its mean over the window.
TOLERANCE_BPM, LEAST_CONFIDENCE = 3.0, 0.8
# HRV and breathing span this much. The shortest fits in a 30 s check.
SHORTEST_SPAN_S, LONGEST_SPAN_S = 24.0, 60.0
# Three samples a beat at 180 bpm. A camera may be slower than that for this share of a window.
SLOWEST_FRAME_RATE_HZ, MOST_SLOW_SHARE = 9.0, 0.25
# With no rate for this long, a face gives its place to one that was left out. One that has had a rate is a person.
PATIENCE_S, PATIENCE_ONCE_READ_S = 8.0, 60.0
# The `calibration` of a model whose output has unit variance with a pulse, and shrinks without one.
UNIT_PULSE = {"strength": 1.0}

BLACK_LEVEL, CLIPPED_LEVEL = 6, 250


@dataclass(frozen=True)
class Picture:
    face_px: float
    level: float  # of the skin's green
    clipped_share: float  # of the skin

    def fault(self, least: "Picture") -> Status | None:
        """The first limit that is broken."""
        limits = (
            (Status.FACE_TOO_SMALL, self.face_px < least.face_px),
            (Status.TOO_DARK, self.level < least.level),
            (Status.OVEREXPOSED, self.clipped_share > least.clipped_share),
        )
        return next((status for status, is_broken in limits if is_broken), None)


# Nothing worse than the first is read. Anything worse than the second is named as the reason for finding no pulse.
READABLE, GOOD = Picture(36, 8, 0.9), Picture(36, 45, 0.25)


def is_in_range(rate_bpm: float) -> bool:
    return 0.99 * SLOWEST_BPM <= rate_bpm <= 1.01 * FASTEST_BPM  # an estimate of either limit may overshoot it


def follows_light(levels: Floats) -> Flags:
    """Which patches (..., 3) could show a flicker. One that is black or clipped proves nothing by showing none."""
    able: Flags = (levels[..., 1] > BLACK_LEVEL) & (levels[..., 1] < CLIPPED_LEVEL)
    return able
