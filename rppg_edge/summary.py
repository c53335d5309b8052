"""One result per face for a whole source, from its readings, in memory that does not grow with time."""

from collections import Counter, defaultdict

import numpy as np

from rppg_edge.arrays import Floats
from rppg_edge.readings import SLOW_VITALS, FaceSummary, Reading, Status

# Given long enough, noise passes now and then. A good stretch is this many readings in a row that agree,
# one of them this sure.
_GOOD_RUN = 3
_SURE = 0.9
_AGREEMENT_BPM = 8.0
_DEPARTED_S = 60.0  # far longer than the tracker waits for a covered face


class _Tally:
    def __init__(self) -> None:
        self.readings: list[Reading] = []
        self.lost_s: float | None = None
        self._statuses: Counter[Status] = Counter()
        self._run: list[tuple[float, float, float]] = []  # the latest rates, with confidence and weight
        self._uncounted = 0
        self._sure = False
        # By whole bpm: sums of weight, of weight x rate and of weight x confidence.
        self._sums: defaultdict[int, Floats] = defaultdict(lambda: np.zeros(3))
        self._slow: dict[str, Counter[float]] = {name: Counter() for name in SLOW_VITALS}

    def add(self, reading: Reading) -> None:
        self._statuses[reading.status] += 1
        self.lost_s = reading.time_s if reading.status is Status.NO_FACE else None
        rate_bpm = reading.heart_rate_bpm
        if rate_bpm is None or (self._run and abs(rate_bpm - self._run[-1][0]) > _AGREEMENT_BPM):
            self._run, self._uncounted, self._sure = [], 0, False
        if rate_bpm is None:
            return
        # The first windows are short, and see the same few seconds again and again.
        weight = min(len(self._run) + 1, 6) ** 2 * reading.confidence
        self._run = [*self._run[-5:], (rate_bpm, reading.confidence, weight)]
        self._uncounted += 1
        self._sure |= reading.confidence >= _SURE
        if len(self._run) >= _GOOD_RUN:
            self._count_run()
        for name, values in self._slow.items():
            if (value := getattr(reading, name)) is not None:
                values[value] += 1

    def summarise(self, face_id: int) -> FaceSummary:
        failures = self._statuses.copy()
        for status in (Status.OK, Status.WARMING_UP, Status.NO_FACE):
            del failures[status]
        # A short clip can end before its run is whole. That run counts if little came before it.
        before = failures.total() + self._statuses[Status.OK] - self._uncounted
        if not self._sums and before <= 2 * (self._uncounted - 1):
            self._count_run()
        if not self._sums:
            fallback = Status.NO_PULSE if self._statuses[Status.OK] else Status.WARMING_UP
            return FaceSummary(
                face_id, max(failures, key=failures.__getitem__, default=fallback), readings=tuple(self.readings)
            )
        # A mean around the median: of two plateaus it gives one, and not a rate between them that never was.
        middle_bpm = _median({rate: sums[0] for rate, sums in self._sums.items()})
        near = [sums for rate, sums in self._sums.items() if abs(rate - middle_bpm) <= _AGREEMENT_BPM]
        weight, rate_sum, confidence_sum = np.sum(near, axis=0).tolist()
        slow = [_median(dict(values)) if values else None for values in self._slow.values()]
        rate_bpm, confidence = round(rate_sum / weight, 2), round(confidence_sum / weight, 3)
        return FaceSummary(face_id, Status.OK, rate_bpm, confidence, slow[0], slow[1], slow[2], tuple(self.readings))

    def _count_run(self) -> None:
        if not self._sure:
            return
        for rate_bpm, confidence, weight in self._run[max(0, len(self._run) - self._uncounted) :]:
            self._sums[round(rate_bpm)] += (weight, weight * rate_bpm, weight * confidence)
        self._uncounted = 0


def _median(weights: dict[float, float]) -> float:
    values = sorted(weights)
    totals = np.cumsum([weights[value] for value in values])
    return values[int(np.searchsorted(totals, totals[-1] / 2))]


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
