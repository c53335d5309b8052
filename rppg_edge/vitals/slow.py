"""HRV and breathing, which span up to a minute, and so need no new estimate each second."""

from dataclasses import replace

import numpy as np

from rppg_edge.readings import SLOW_VITALS, Missing, Reading
from rppg_edge.support.arrays import Flags, Floats, median
from rppg_edge.vitals import policy
from rppg_edge.vitals.beats import find_beats
from rppg_edge.vitals.context import BACKDROP, POSE, SHOULDERS
from rppg_edge.vitals.evidence import Rhythm
from rppg_edge.vitals.history import PulseHistory
from rppg_edge.vitals.hrv import Hrv, estimate_hrv
from rppg_edge.vitals.judge import shipped_panel
from rppg_edge.vitals.lift import NO_LIFT, estimate_lift
from rppg_edge.vitals.respiration import estimate_respiration_bpm, is_alias, is_interference
from rppg_edge.vitals.trace import Trace
from rppg_edge.vitals.window import Window

_PERIOD_S = 3.5
_LEAST_HRV_CHANCE = 0.7  # that its error is under 10 ms or a quarter of its value
_LAST_PULSE_S = 40.0  # motion alone does not show life: a pulse must have been trusted this lately


class SlowVitals:
    def __init__(self, history: PulseHistory, rate_hz: float) -> None:
        self._history, self._rate_hz = history, rate_hz
        self._count = round(policy.LONGEST_SPAN_S * rate_hz)
        self._motion, self._seen = Trace(self._count, BACKDROP.stop), Trace(self._count)
        self._hrv: Hrv | None = None
        self._in_beats_bpm: float | None = None
        self._lift = NO_LIFT
        self._beats_s = self._lift_s = -np.inf  # when those were estimated; never, while there is too little

    def add_motion(self, contexts: Floats, seen: Flags) -> None:
        self._motion.extend(contexts[:, : BACKDROP.stop])
        self._seen.extend(seen)

    def read_beats(self, window: Window, rhythm: Rhythm) -> None:
        """Call it once the history has this trusted window."""
        if window.end_s - self._beats_s < _PERIOD_S:
            return
        pulse = self._history.pulse
        self._hrv, self._in_beats_bpm, self._beats_s = None, None, -np.inf
        if np.isfinite(pulse).sum() < policy.SHORTEST_SPAN_S * self._rate_hz:
            return
        self._beats_s = window.end_s
        beats_s = find_beats(pulse, self._rate_hz, rhythm.rate_bpm)
        if breathing_bpm := estimate_respiration_bpm(pulse, self._rate_hz, beats_s):
            mean_bpm = 60 / _typical(np.diff(beats_s))
            if is_interference(breathing_bpm, mean_bpm, window):
                return  # what moves the beats in rhythm swells HRV too
            if not is_alias(breathing_bpm, mean_bpm, 1 / max(_typical(window.frame_intervals_s), 1e-3)):
                self._in_beats_bpm = breathing_bpm
        hrv = estimate_hrv(pulse, self._rate_hz, beats_s)
        if hrv and shipped_panel("hrv").chances(rhythm.evidence | hrv.evidence)[0] >= _LEAST_HRV_CHANCE:
            self._hrv = hrv

    def added_to(self, reading: Reading, newest_s: float) -> Reading:
        """Motion shows breathing more directly than the beats do, and goes on showing it while the pulse is lost."""
        if newest_s - self._history.end_s > _LAST_PULSE_S:
            return reading
        if newest_s - self._lift_s >= _PERIOD_S and self._motion.total >= policy.SHORTEST_SPAN_S * self._rate_hz:
            self._lift_s = newest_s
            self._lift = estimate_lift(*self._positions(), self._seen.latest(self._count) > 0, self._rate_hz)
        if reading.heart_rate_bpm is None:
            return replace(reading, respiration_bpm=_tenths(self._lift.breathing_bpm(None)))
        hrv = (self._hrv.rmssd_ms, self._hrv.sdnn_ms) if self._hrv else (None, None)
        breathing_bpm, rmssd_ms, sdnn_ms = values = [
            *map(_tenths, (self._lift.breathing_bpm(self._in_beats_bpm), *hrv))
        ]
        reason = Missing.SIGNAL_UNCLEAR if np.isfinite(self._beats_s) else Missing.TOO_SHORT
        why = {name: reason for name, value in zip(SLOW_VITALS, values, strict=True) if value is None}
        return replace(reading, respiration_bpm=breathing_bpm, rmssd_ms=rmssd_ms, sdnn_ms=sdnn_ms, why_missing=why)

    def _positions(self) -> tuple[Floats, Floats, Floats]:
        """Of the head, the shoulders and the scene, each (2, regions, N): across the body, then along it."""
        motion = self._motion.latest(self._count).T
        x_px, y_px, size_px, roll_rad = motion[POSE]
        head = (x_px + 1j * y_px) / (size_px.mean() * np.exp(1j * roll_rad.mean()))
        shoulders, scene = (motion[part].reshape(2, -1, len(head)) for part in (SHOULDERS, BACKDROP))
        return np.array([[head.real], [head.imag]]), shoulders, scene


def _typical(intervals_s: Floats) -> float:
    """The mean of those that span no gap: a median alone would be off wherever times are rounded."""
    return float(intervals_s[intervals_s <= 1.6 * median(intervals_s)].mean())


def _tenths(value: float | None) -> float | None:
    return None if value is None else round(value, 1)
