"""Whether the machine keeps up with a camera."""

import math
from collections import deque

# A starved decoder drops nothing: its video waits in the network's buffers, and the readings grow old unnoticed.
LONGEST_LAG_S = 5.0
_CLOCK_DRIFT = 0.03  # a source says that its clock is wrong only past this
_WINDOW_S, _SHORTEST_WINDOW_S = 10.0, 3.0
_MOST_MISSED_SHARE = 0.1


class Lag:
    """How much later a source's frames are being measured than they were at best."""

    def __init__(self) -> None:
        self._least_offset_s, self._now_s = math.inf, 0.0

    def update(self, time_s: float, now_s: float) -> float:
        offset_s = now_s - time_s
        self._least_offset_s = min(self._least_offset_s + _CLOCK_DRIFT * (now_s - self._now_s), offset_s)
        self._now_s = now_s
        return offset_s - self._least_offset_s


class Overload:
    """Watches a camera's running totals. A live source loses frames, and a file loses time."""

    def __init__(self) -> None:
        self._totals: deque[tuple[float, int, int, float]] = deque()

    def update(self, now_s: float, frames: int, dropped_frames: int, lost_s: float) -> float | None:
        """The share of the latest video that was not measured in time, if that is too much."""
        self._totals.append((now_s, frames, dropped_frames, lost_s))
        while len(self._totals) > 1 and now_s - self._totals[1][0] >= _WINDOW_S:
            self._totals.popleft()
        span_s, taken, dropped, late_s = (new - old for new, old in zip(self._totals[-1], self._totals[0], strict=True))
        if span_s < _SHORTEST_WINDOW_S:
            return None
        share = max(dropped / max(taken + dropped, 1), min(late_s / span_s, 1.0))
        return share if share > _MOST_MISSED_SHARE else None
