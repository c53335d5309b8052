"""From frames at any times to samples on a model's even grid."""

import math
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from rppg_edge.streaming.crops import mixed

LONGEST_GAP_S = 0.5  # over a longer one a beat could be missing
LONGEST_BRIDGE_S = 4.0  # a little longer than the tracker waits for a covered face
_TOLERANCE_STEPS = 1e-3

T = TypeVar("T")


class Resampler(Generic[T]):
    """Interpolates linearly. Frames much faster than the grid are averaged first, which keeps their light."""

    def __init__(
        self, rate_hz: float, origin_s: float | None = None, mix: Callable[[Any, Any, float], Any] = mixed
    ) -> None:
        """The grid passes through `origin_s`, by default the first frame's time. `mix` interpolates two values."""
        self._rate_hz, self._origin_s, self._mix = rate_hz, origin_s, mix
        self._next = 0
        self._last: tuple[float, T] | None = None
        self._last_frame = 0.0
        self._pending: list[tuple[float, T]] = []

    def push(self, values: T, time_s: float) -> list[tuple[float, T]]:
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
            for count, (earlier, earlier_values) in enumerate(self._pending, 2):
                position, values = position + (earlier - position) / count, self._mix(values, earlier_values, 1 / count)
            self._pending.clear()

        start, before = self._last
        self._last = position, values
        samples = []
        while self._next <= position + _TOLERANCE_STEPS:
            share = (self._next - start) / (position - start)
            sample = values if share > 1 - _TOLERANCE_STEPS else self._mix(before, values, share)
            samples.append((self._origin_s + self._next / self._rate_hz, sample))
            self._next += 1
        return samples


class Bridge(Generic[T]):
    """One face's crops on a model's grid, with a straight line across a loss: a jump would ring in the model."""

    def __init__(self, rate_hz: float, origin_s: float, mix: Callable[[Any, Any, float], Any] = mixed) -> None:
        self._settings = rate_hz, origin_s, mix
        self._resampler: Resampler[T] = Resampler(*self._settings)
        self._last_s = -math.inf

    def reaches(self, time_s: float) -> bool:
        """Whether a crop at this time would continue the stream, and not begin another."""
        return time_s - self._last_s <= LONGEST_BRIDGE_S

    def push(self, values: T, time_s: float) -> list[tuple[float, T, bool]]:
        """Push only the frames that show the face. Each sample that became known has its time, and a flag that is
        False where it only stands in for a face out of sight.
        """
        if not self.reaches(time_s):
            self._resampler, self._last_s = Resampler(*self._settings), time_s
        near, self._last_s = time_s - self._last_s <= LONGEST_GAP_S, time_s
        return [(at_s, sample, near) for at_s, sample in self._resampler.push(values, time_s)]
