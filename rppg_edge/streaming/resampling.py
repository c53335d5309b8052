"""From frames at any times to samples on a model's even grid."""

import math
from typing import NamedTuple

from rppg_edge.support.arrays import Floats

LONGEST_GAP_S = 0.5  # over a longer one a beat could be missing
LONGEST_BRIDGE_S = 4.0  # a little longer than the tracker waits for a covered face
_TOLERANCE_STEPS = 1e-3


class Resampler:
    """Interpolates linearly. Frames much faster than the grid are averaged first, which keeps their light."""

    def __init__(self, rate_hz: float, origin_s: float | None = None) -> None:
        """The grid passes through `origin_s`, by default the first frame's time."""
        self._rate_hz = rate_hz
        self._origin_s = origin_s
        self._next = 0
        self._last: tuple[float, Floats] | None = None
        self._last_frame = 0.0
        self._pending: list[tuple[float, Floats]] = []

    def push(self, values: Floats, time_s: float) -> list[tuple[float, Floats]]:
        """The samples that became known. Times must rise, and `values` must not change afterwards."""
        if self._origin_s is None:
            self._origin_s = time_s
        position = (time_s - self._origin_s) * self._rate_hz
        if self._last is None:
            self._next = math.ceil(position - _TOLERANCE_STEPS)
            self._last = position - 1, values
        elif position - self._last_frame < 0.7:
            self._pending.append((position, values))
            return []
        self._last_frame = position
        if self._pending:
            count = len(self._pending) + 1
            position = sum((earlier for earlier, _ in self._pending), position) / count
            values = sum((earlier for _, earlier in self._pending), values) / count
            self._pending.clear()

        start, before = self._last
        self._last = position, values
        samples = []
        while self._next <= position + _TOLERANCE_STEPS:
            share = (self._next - start) / (position - start)
            sample = values if share > 1 - _TOLERANCE_STEPS else before + (values - before) * share
            samples.append((self._origin_s + self._next / self._rate_hz, sample))
            self._next += 1
        return samples


class Sample(NamedTuple):
    time_s: float
    values: Floats
    seen: bool  # False where it only stands in for a face out of sight


class Bridge:
    """One face's crops on a model's grid, with a straight line across a loss: a jump would ring in the model."""

    def __init__(self, rate_hz: float, origin_s: float) -> None:
        self._rate_hz, self._origin_s = rate_hz, origin_s
        self._resampler = Resampler(rate_hz, origin_s)
        self._last_s = -math.inf

    def reaches(self, time_s: float) -> bool:
        """Whether a crop at this time would continue the stream, and not begin another."""
        return time_s - self._last_s <= LONGEST_BRIDGE_S

    def push(self, values: Floats, time_s: float) -> list[Sample]:
        """The samples that became known. Push only the frames that show the face."""
        if not self.reaches(time_s):
            self._resampler, self._last_s = Resampler(self._rate_hz, self._origin_s), time_s
        near, self._last_s = time_s - self._last_s <= LONGEST_GAP_S, time_s
        return [Sample(at_s, sample, near) for at_s, sample in self._resampler.push(values, time_s)]
