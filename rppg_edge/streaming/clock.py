"""A camera's timestamps: which frames count, when the stream starts again, and whether the camera is too slow."""

import math
from collections import deque
from enum import Enum, auto
from numbers import Real

import numpy as np

from rppg_edge.errors import InputError
from rppg_edge.streaming.resampling import LONGEST_GAP_S
from rppg_edge.vitals import policy

_LARGEST_S = 1e11  # Unix time reaches this in 3,000 years; in milliseconds it is far past it
_COARSEST_S = 1 / 30
_MOST_REPEATS = 24  # in a row. Fewer than a second has frames, so a clock that counts whole seconds is caught too
_LEAP_S, _MOST_LEAPS = 1000.0, 2  # in a row. At 1,000 frames a second, microseconds are this far apart
_REMEDY = "pass each frame's capture time in seconds, as a Python float"


class Tick(Enum):
    NEXT = auto()
    STALE = auto()  # repeated, or a little out of order
    REWOUND = auto()


class StreamClock:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.time_s = -math.inf  # of the last frame that counted
        self._pushed_s = math.nan
        self._repeats = self._leaps = 0
        self._slow_gaps: deque[tuple[float, float]] = deque()  # (end, length) in seconds

    def tick(self, time_s: float) -> Tick:
        """Take the next frame's time. A time that is refused does not move `time_s`."""
        time_s = _seconds(time_s)
        step_s, self._pushed_s = time_s - self._pushed_s, time_s
        self._repeats = self._repeats + 1 if step_s == 0 else 0
        self._leaps = self._leaps + 1 if step_s >= _LEAP_S else 0
        if self._repeats > _MOST_REPEATS:
            raise InputError(
                f"time_s has been {time_s!r} for {self._repeats + 1} frames, so the clock is stuck, or rounded as "
                f"Unix time is in float32; {_REMEDY}"
            )
        if self._leaps > _MOST_LEAPS:
            raise InputError(f"time_s rises by {step_s:g} a frame, as microseconds or nanoseconds do; {_REMEDY}")
        gap_s = time_s - self.time_s
        if -LONGEST_GAP_S <= gap_s <= 0:
            return Tick.STALE
        if gap_s < 0:
            self._slow_gaps.clear()
        elif 1 < gap_s * policy.SLOWEST_FRAME_RATE_HZ < math.inf:
            self._note_slow(time_s, gap_s)
        self.time_s = time_s
        return Tick.NEXT if gap_s > 0 else Tick.REWOUND

    def is_slow(self, since_s: float) -> bool:
        """Whether the camera has been too slow for the window of a face that came at `since_s`."""
        start_s = max(since_s, self.time_s - policy.LONGEST_WINDOW_S)
        slow_s = sum(gap_s for end_s, gap_s in self._slow_gaps if end_s > start_s)
        return slow_s > policy.MOST_SLOW_SHARE * (self.time_s - start_s)

    def _note_slow(self, time_s: float, gap_s: float) -> None:
        # One long gap is a break. Several in a row are a slow camera.
        in_a_row = self._slow_gaps and self._slow_gaps[-1][0] == self.time_s
        self._slow_gaps.append((time_s, gap_s if in_a_row else min(gap_s, LONGEST_GAP_S)))
        while self._slow_gaps[0][0] < time_s - policy.LONGEST_WINDOW_S:
            self._slow_gaps.popleft()


def _seconds(time_s: object) -> float:
    if not isinstance(time_s, float | Real) or not -math.inf < time_s < math.inf:  # type: ignore[operator]
        raise InputError(f"time_s is {time_s!r}; pass the frame's capture time as a finite number of seconds")
    if not -_LARGEST_S < time_s < _LARGEST_S:  # type: ignore[operator]
        raise InputError(f"time_s is over {_LARGEST_S:g}, as milliseconds or nanoseconds can be; {_REMEDY}")
    if isinstance(time_s, np.floating) and abs(np.spacing(time_s)) > _COARSEST_S:
        raise InputError(f"time_s is a {time_s.dtype}, which at {time_s:g} cannot tell frames apart; {_REMEDY}")
    return float(time_s)
