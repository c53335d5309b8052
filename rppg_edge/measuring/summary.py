"""One result per face for a whole source, from its readings, in memory that does not grow with time."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from rppg_edge.readings import SLOW_VITALS, BoxId, FaceSummary, Missing, Reading, Status
from rppg_edge.streaming.face_stream import READING_PERIOD_S
from rppg_edge.support.arrays import Floats
from rppg_edge.vitals import policy

_DEPARTED_S = 60.0  # far longer than the tracker waits for a covered face
_TRUSTED_RUN_READINGS = 3  # given long enough noise passes now and then, but seldom for this many readings in a row
# A run that the clip's end cuts short counts if at most this many readings failed for each of its own but the first.
_FAILURES_PER_CUT_READING = 2
_SHORTEST_CLIP_S = 8.0  # a face seen for less has had only short windows, which cannot show that it has no pulse


class _Span(NamedTuple):
    """The seconds of video that an `ok` reading's rate is the mean of."""

    start_s: float
    end_s: float
    rate_bpm: float
    reading: Reading


@dataclass
class _Seconds:
    """Sums over trusted seconds. Windows overlap, so each second takes the one whose middle is nearest."""

    covered_s: float = 0.0
    rate_sum: float = 0.0
    confidence_sum: float = 0.0
    lowest_bpm: float = math.inf
    highest_bpm: float = -math.inf
    slow: Counter[tuple[str, float]] = field(default_factory=Counter)  # how often each slow vital had each value
    was_long_enough: bool = False
    last: _Span | None = None
    until_s: float = -math.inf  # the sums end here, and the last window has the rest

    def add(self, span: _Span) -> None:
        if self.last and span.start_s > self.last.start_s:  # otherwise it has all of the last one's seconds
            self.close(min((span.start_s + self.last.end_s) / 2, self.last.end_s))
        self.last, self.until_s = span, max(self.until_s, span.start_s)
        self.lowest_bpm, self.highest_bpm = min(self.lowest_bpm, span.rate_bpm), max(self.highest_bpm, span.rate_bpm)
        self.slow.update((name, value) for name in SLOW_VITALS if (value := getattr(span.reading, name)) is not None)
        self.was_long_enough |= Missing.SIGNAL_UNCLEAR in span.reading.why_missing.values()

    def close(self, until_s: float) -> None:
        if self.last and until_s > self.until_s:
            seconds, self.until_s = until_s - self.until_s, until_s
            self.covered_s += seconds
            self.rate_sum += seconds * self.last.rate_bpm
            self.confidence_sum += seconds * self.last.reading.confidence

    def median(self, vital: str) -> float | None:
        values = sorted(value for name, value in self.slow if name == vital)
        totals = np.cumsum([self.slow[vital, value] for value in values])
        if not values:
            return None
        # HRV changes from minute to minute, so one part of a sitting cannot speak for the rest.
        if vital != "respiration_bpm" and policy.SHORTEST_SPAN_S + totals[-1] * READING_PERIOD_S < self.covered_s / 2:
            return None
        return values[int(np.searchsorted(totals, totals[-1] / 2))]

    def reason(self) -> Missing:
        has_hrv = any(name != "respiration_bpm" for name, _ in self.slow)
        return Missing.SIGNAL_UNCLEAR if self.was_long_enough or has_hrv else Missing.TOO_SHORT


class _Tally:
    def __init__(self, start_s: float) -> None:
        self.readings: list[Reading] = []
        self.lost_s: float | None = None
        self._statuses: Counter[Status] = Counter()
        self._trusted = _Seconds()
        self._pending: list[_Span] = []  # of a run that is not yet long enough
        self._run = 0  # `ok` readings in a row
        self._time_s = self._in_sight_s = start_s
        self._seen_s = 0.0
        self._box_id: BoxId | None = None
        self.box_sums: Floats = np.zeros(5)  # and their count

    def add(self, reading: Reading) -> None:
        self.lost_s = reading.time_s if reading.status is Status.NO_FACE else None
        span_s, self._time_s = min(reading.time_s - self._time_s, READING_PERIOD_S), reading.time_s
        if span_s <= 0:  # the end of a source, at the time of the last reading
            return
        self._statuses[reading.status] += 1
        self._seen_s += span_s * (self.lost_s is None)
        self._in_sight_s = self._in_sight_s if self.lost_s is None else self.lost_s
        self._box_id = reading.box_id
        if reading.box:
            self.box_sums += (*reading.box, 1)
        if reading.heart_rate_bpm is None:
            self._run, self._pending = 0, []
            return
        end_s = reading.pulse_times_s[-1] if reading.pulse_times_s else reading.time_s
        start_s = max(end_s - policy.LONGEST_WINDOW_S, self._in_sight_s)
        self._run += 1
        self._pending.append(_Span(start_s, end_s, reading.heart_rate_bpm, reading))
        while self._run >= _TRUSTED_RUN_READINGS and self._pending:
            self._trusted.add(self._pending.pop(0))

    def summarise(self, face_id: int) -> FaceSummary:
        failures = self._statuses.copy()
        for status in (Status.OK, Status.WARMING_UP, Status.NO_FACE):
            del failures[status]
        status = max(failures, key=failures.__getitem__, default=Status.TOO_SHORT)
        if status is Status.NO_PULSE and self._seen_s < _SHORTEST_CLIP_S:
            status = Status.TOO_SHORT
        x, y, width, height = (self.box_sums[:4] / max(self.box_sums[4], 1)).round(1).tolist()
        box = (x, y, width, height) if self.box_sums[4] else None
        summary = FaceSummary(face_id, status, readings=tuple(self.readings), box_id=self._box_id, box=box)

        seconds = replace(self._trusted, slow=self._trusted.slow.copy())
        before = failures.total() + self._statuses[Status.OK] - self._run
        if not seconds.last and before <= _FAILURES_PER_CUT_READING * (self._run - 1):
            for span in self._pending:
                seconds.add(span)
        seconds.close(seconds.last.end_s if seconds.last else -math.inf)
        if not seconds.covered_s:
            return summary
        slow = {name: seconds.median(name) for name in SLOW_VITALS}
        return replace(
            summary,
            status=Status.OK,
            heart_rate_bpm=round(seconds.rate_sum / seconds.covered_s, 2),
            confidence=round(seconds.confidence_sum / seconds.covered_s, 3),
            lowest_bpm=seconds.lowest_bpm,
            highest_bpm=seconds.highest_bpm,
            trusted_s=round(seconds.covered_s, 1),
            why_missing={name: seconds.reason() for name, value in slow.items() if value is None},
            **slow,  # type: ignore[arg-type]
        )


class Summaries:
    def __init__(self, keep_readings: bool = True) -> None:
        self._keep_readings = keep_readings
        self._tallies: dict[int, _Tally] = {}
        self._finished: dict[int, FaceSummary] = {}
        self._reasons: dict[str, dict[str, Missing]] = {}  # finished faces share these, which would be half their size

    def add(self, reading: Reading) -> None:
        if reading.face_id not in self._tallies:
            self._finish_the_departed(reading.time_s)
            self._tallies[reading.face_id] = _Tally(reading.time_s - READING_PERIOD_S)
        tally = self._tallies[reading.face_id]
        tally.add(reading)
        if self._keep_readings:
            tally.readings.append(reading)

    def rescale(self, across: float, down: float) -> None:
        """The picture changed size, and boxes are given in its latest pixels."""
        for tally in self._tallies.values():
            tally.box_sums *= (across, down, across, down, 1)

    def faces(self) -> list[FaceSummary]:
        faces = self._finished | {face_id: tally.summarise(face_id) for face_id, tally in self._tallies.items()}
        return [replace(face, why_missing=dict(face.why_missing)) for _, face in sorted(faces.items())]

    def _finish_the_departed(self, time_s: float) -> None:
        """A camera may see thousands of people a day, and a summary is a tenth the size of its tally."""
        for face_id, tally in list(self._tallies.items()):
            if tally.lost_s is not None and abs(time_s - tally.lost_s) > _DEPARTED_S:
                face = self._tallies.pop(face_id).summarise(face_id)
                shared = self._reasons.setdefault(repr(face.why_missing), face.why_missing)
                self._finished[face_id] = replace(face, why_missing=shared)
