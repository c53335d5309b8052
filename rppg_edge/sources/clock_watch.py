"""Holds a live source's timestamps against this machine's clock.

A frame's delay is its arrival less its timestamp. Bursts and buffering only ever add to it, so the least delay of each
stretch of time follows the camera's clock alone. That clock is wrong when the least delay rises or falls steadily.
"""

from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple

_WRONG_SHARE, _RIGHT_SHARE = 0.028, 0.025  # a clock that is 3% off must be caught through the jitter
_SAMPLE_S = 0.25
_STRETCHES = 4
_UNEVENNESS = 1.5  # between one stretch's drift and the typical one
# A clock is usually wrong from the start. A large error then shows in 3 s, which is before the first rate.
_SHORTEST_S, _LONGEST_S, _LEAST_DRIFT_S = 3.0, 30.0, 0.3
# One that goes wrong later, as when a camera slows down at night, must drift further than a congested network does.
_RECENT_S, _LEAST_RECENT_DRIFT_S = 10.0, 1.0
_ACQUITTAL_S = 15.0  # longer than a reading's window, which then holds no wrong times
_BUSY_SHARE = 0.5  # a thread that is busy this much of the time may be setting the pace itself


class WrongClock(NamedTuple):
    speed: float  # the camera's seconds in one real second
    frame_rate_hz: float  # in real time


class _Sample(NamedTuple):
    arrived_s: float
    delay_s: float
    frames: int
    began_s: float
    worked_s: Mapping[str, float]  # when it began


def scheduled_s(threads: str) -> dict[str, float]:
    """How long each thread that matches a pattern below /proc has run or waited for a core. Only Linux tells."""
    totals_s = {}
    with suppress(OSError):  # a thread may end meanwhile
        for path in Path("/proc").glob(f"{threads}/schedstat"):
            running_ns, waiting_ns = map(int, path.read_text().split()[:2])
            totals_s[str(path)] = (running_ns + waiting_ns) / 1e9
    return totals_s


class ClockWatch:
    """`worked_s` gives the time that each thread on the frames' way has spent on anything but waiting for them."""

    def __init__(self, worked_s: Callable[[], Mapping[str, float]] = dict) -> None:
        self.fault: WrongClock | None = None
        self._worked_s = worked_s
        self._samples: deque[_Sample] = deque(maxlen=round(2 * _LONGEST_S / _SAMPLE_S))
        self._frames = 0

    def restart(self) -> None:
        """A new connection has a new zero. It is the same camera, so the verdict stands."""
        self._samples.clear()

    def add(self, stamp_s: float, arrived_s: float) -> None:
        self._frames += 1
        delay_s = arrived_s - stamp_s
        if not self._samples or arrived_s - self._samples[-1].began_s >= _SAMPLE_S:
            if self._samples:
                self._judge()
            self._samples.append(_Sample(arrived_s, delay_s, self._frames, arrived_s, self._worked_s()))
        elif delay_s < self._samples[-1].delay_s:
            self._samples[-1] = self._samples[-1]._replace(arrived_s=arrived_s, delay_s=delay_s, frames=self._frames)

    def _judge(self) -> None:
        known_s = self._samples[-1].arrived_s - self._samples[0].arrived_s
        if known_s < _SHORTEST_S:
            return
        fault = self._fault_over(min(known_s, _LONGEST_S), _LEAST_DRIFT_S)
        if fault := fault or self._fault_over(_RECENT_S, _LEAST_RECENT_DRIFT_S):
            self.fault = fault
        elif self.fault and (least := self._least_delays(_ACQUITTAL_S)):
            delays_s = [sample.delay_s for sample in least]
            if max(delays_s) - min(delays_s) < _RIGHT_SHARE * (least[-1].arrived_s - least[0].arrived_s):
                self.fault = None

    def _fault_over(self, window_s: float, least_drift_s: float) -> WrongClock | None:
        if not (least := self._least_delays(window_s)):
            return None
        first, last = least[0], least[-1]
        span_s = last.arrived_s - first.arrived_s
        drifts = [(b.delay_s - a.delay_s) / (b.arrived_s - a.arrived_s) for a, b in pairwise(least)]
        typical = median(drifts)
        if abs(typical) < _WRONG_SHARE or abs(last.delay_s - first.delay_s) < least_drift_s:
            return None
        if not all(1 / _UNEVENNESS <= drift / typical <= _UNEVENNESS for drift in drifts):
            return None
        # A stream that is catching up runs fast too, but only until it is as prompt as it was before.
        earlier_s = (sample.delay_s for sample in self._samples if sample.arrived_s <= first.arrived_s)
        if typical < 0 and least[1].delay_s >= min(earlier_s):
            return None
        latest = self._samples[-1]
        busy_s = max((total_s - first.worked_s.get(key, 0) for key, total_s in latest.worked_s.items()), default=0)
        if busy_s > _BUSY_SHARE * (latest.began_s - first.began_s):
            return None
        return WrongClock(1 - (last.delay_s - first.delay_s) / span_s, (last.frames - first.frames) / span_s)

    def _least_delays(self, window_s: float) -> list[_Sample]:
        """The promptest sample of each stretch of the window. None at all, if a stretch has no frame."""
        stretches: list[list[_Sample]] = [[] for _ in range(_STRETCHES)]
        end_s = self._samples[-1].arrived_s
        for sample in reversed(self._samples):
            if (age_s := end_s - sample.arrived_s) > window_s:
                break
            stretches[min(int(_STRETCHES * age_s / window_s), _STRETCHES - 1)].append(sample)
        if not all(stretches):
            return []
        return [min(stretch, key=lambda sample: sample.delay_s) for stretch in reversed(stretches)]
