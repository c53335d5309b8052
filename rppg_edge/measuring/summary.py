"""One result per face for a whole source, from its readings, in memory that does not grow with time."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from rppg_edge.readings import SLOW_VITALS, BoxId, FaceSummary, Reading, Status
from rppg_edge.streaming.face_stream import READING_PERIOD_S
from rppg_edge.support.arrays import Floats
from rppg_edge.vitals import policy

_DEPARTED_S = 60.0  # far longer than the tracker waits for a covered face


@dataclass
class _Seconds:
    """Sums over `ok` readings, each weighted by the time that it stands for."""

    count: int = 0
    covered_s: float = 0.0
    rate_sum: float = 0.0
    confidence_sum: float = 0.0
    lowest_bpm: float = math.inf
    highest_bpm: float = -math.inf
    slow: Counter[tuple[str, float]] = field(default_factory=Counter)  # how often each slow vital had each value

    @classmethod
    def of(cls, reading: Reading, rate_bpm: float, span_s: float) -> "_Seconds":
        slow = Counter((name, value) for name in SLOW_VITALS if (value := getattr(reading, name)) is not None)
        return cls(1, span_s, span_s * rate_bpm, span_s * reading.confidence, rate_bpm, rate_bpm, slow)

    def add(self, other: "_Seconds") -> None:
        self.count += other.count
        self.covered_s += other.covered_s
        self.rate_sum += other.rate_sum
        self.confidence_sum += other.confidence_sum
        self.lowest_bpm = min(self.lowest_bpm, other.lowest_bpm)
        self.highest_bpm = max(self.highest_bpm, other.highest_bpm)
        self.slow.update(other.slow)

    def median(self, vital: str) -> float | None:
        values = sorted(value for name, value in self.slow if name == vital)
        totals = np.cumsum([self.slow[vital, value] for value in values])
        return values[int(np.searchsorted(totals, totals[-1] / 2))] if values else None


class _Tally:
    def __init__(self) -> None:
        self.readings: list[Reading] = []
        self.lost_s: float | None = None
        self._statuses: Counter[Status] = Counter()
        self._trusted, self._pending = _Seconds(), _Seconds()
        self._run = 0  # `ok` readings in a row
        self._time_s = -math.inf
        self._seen_s = 0.0
        self._box_id: BoxId | None = None
        self._box_sums: Floats = np.zeros(5)  # and their count

    def add(self, reading: Reading) -> None:
        self.lost_s = reading.time_s if reading.status is Status.NO_FACE else None
        span_s, self._time_s = min(reading.time_s - self._time_s, READING_PERIOD_S), reading.time_s
        if span_s <= 0:  # the end of a source, at the time of the last reading
            return
        self._statuses[reading.status] += 1
        self._seen_s += span_s * (self.lost_s is None)
        self._box_id = reading.box_id
        if reading.box:
            self._box_sums += (*reading.box, 1)
        if reading.heart_rate_bpm is None:
            self._run, self._pending = 0, _Seconds()
            return
        self._run += 1
        self._pending.add(_Seconds.of(reading, reading.heart_rate_bpm, span_s))
        if self._run >= policy.TRUSTED_RUN_READINGS:
            self._trusted.add(self._pending)
            self._pending = _Seconds()

    def summarise(self, face_id: int) -> FaceSummary:
        failures = self._statuses.copy()
        for status in (Status.OK, Status.WARMING_UP, Status.NO_FACE):
            del failures[status]
        status = max(failures, key=failures.__getitem__, default=Status.TOO_SHORT)
        if status is Status.NO_PULSE and self._seen_s < policy.SHORTEST_CLIP_S:
            status = Status.TOO_SHORT
        x, y, width, height = (self._box_sums[:4] / max(self._box_sums[4], 1)).round(1).tolist()
        box = (x, y, width, height) if self._box_sums[4] else None
        summary = FaceSummary(face_id, status, readings=tuple(self.readings), box_id=self._box_id, box=box)

        seconds = self._trusted
        before = failures.total() + self._statuses[Status.OK] - self._run
        if not seconds.count and before <= policy.FAILURES_PER_CUT_READING * (self._run - 1):
            seconds = self._pending
        if not seconds.count:
            return summary
        return replace(
            summary,
            status=Status.OK,
            heart_rate_bpm=round(seconds.rate_sum / seconds.covered_s, 2),
            confidence=round(seconds.confidence_sum / seconds.covered_s, 3),
            lowest_bpm=seconds.lowest_bpm,
            highest_bpm=seconds.highest_bpm,
            trusted_s=round(seconds.covered_s, 1),
            **{name: seconds.median(name) for name in SLOW_VITALS},  # type: ignore[arg-type]
        )


class Summaries:
    def __init__(self, keep_readings: bool = True) -> None:
        self._keep_readings = keep_readings
        self._tallies: dict[int, _Tally] = {}
        self._finished: dict[int, FaceSummary] = {}

    def add(self, reading: Reading) -> None:
        if reading.face_id not in self._tallies:
            self._finish_the_departed(reading.time_s)
            self._tallies[reading.face_id] = _Tally()
        tally = self._tallies[reading.face_id]
        tally.add(reading)
        if self._keep_readings:
            tally.readings.append(reading)

    def faces(self) -> list[FaceSummary]:
        faces = self._finished | {face_id: tally.summarise(face_id) for face_id, tally in self._tallies.items()}
        return [faces[face_id] for face_id in sorted(faces)]

    def _finish_the_departed(self, time_s: float) -> None:
        """A camera may see thousands of people a day, and a summary is a tenth the size of its tally."""
        for face_id, tally in list(self._tallies.items()):
            if tally.lost_s is not None and abs(time_s - tally.lost_s) > _DEPARTED_S:
                self._finished[face_id] = self._tallies.pop(face_id).summarise(face_id)
