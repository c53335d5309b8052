"""The rate that a face has lately been sure to have, which makes a weak rhythm near it more believable."""

import math

from rppg_edge.vitals import policy


class KnownRate:
    def __init__(self) -> None:
        self._run = 0
        self._rate_bpm: float | None = None
        self._time_s = -math.inf

    def at(self, time_s: float) -> float | None:
        """In bpm."""
        return self._rate_bpm if time_s - self._time_s <= policy.FOLLOWS_S else None

    def note(self, time_s: float, rate_bpm: float, stands_alone: bool) -> None:
        """Only readings that needed no help count, so that helped ones cannot keep each other alive."""
        self._run = self._run + 1 if stands_alone else 0
        if self._run >= policy.TRUSTED_RUN_READINGS:
            self._rate_bpm, self._time_s = rate_bpm, time_s
