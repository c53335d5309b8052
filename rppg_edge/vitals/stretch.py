"""The unbroken run of trusted pulse, and the slower vitals that need one."""

from typing import Any

import numpy as np

from rppg_edge.arrays import Floats
from rppg_edge.vitals.beats import find_beats
from rppg_edge.vitals.hrv import estimate_hrv
from rppg_edge.vitals.respiration import estimate_respiration_bpm
from rppg_edge.vitals.trace import Trace

_LONGEST_S = 60.0


class TrustedStretch:
    def __init__(self, rate_hz: float) -> None:
        self._rate_hz = rate_hz
        self._capacity = round(_LONGEST_S * rate_hz)
        self._pulse = Trace(self._capacity)
        self._end_s = self._last_beat_s = -np.inf

    def extend(self, window: Floats, end_s: float, heart_rate_bpm: float) -> dict[str, Any]:
        """Take a trusted window whose last sample is at `end_s`, and return the fields that it adds to a reading."""
        unseen = (end_s - self._end_s) * self._rate_hz
        if unseen > len(window) + 0.5:
            self._pulse = Trace(self._capacity)
        fresh = window[len(window) - round(min(unseen, len(window))) :]
        self._pulse.extend(fresh)
        self._end_s = end_s

        pulse = self._pulse.latest(self._capacity).astype(np.float64)
        beats_s = find_beats(pulse, self._rate_hz, heart_rate_bpm)
        hrv = estimate_hrv(pulse, self._rate_hz, beats_s)
        respiration_bpm = estimate_respiration_bpm(pulse, self._rate_hz, beats_s)

        # The newest beat waits until its whole shape is in, and each is told once although its time may shift.
        period_s = 60 / heart_rate_bpm
        times_s = beats_s.astype(np.float64) + (end_s - (len(pulse) - 1) / self._rate_hz)
        new_beats_s = times_s[(times_s > self._last_beat_s + period_s / 2) & (times_s < end_s - period_s / 2)]
        self._last_beat_s = new_beats_s.max(initial=self._last_beat_s)
        return {
            "pulse": tuple(fresh.astype(np.float64).round(6).tolist()),
            "pulse_times_s": tuple((end_s - np.arange(len(fresh))[::-1] / self._rate_hz).round(4).tolist()),
            "beat_times_s": tuple(new_beats_s.round(4).tolist()),
            "rmssd_ms": None if hrv is None else round(hrv.rmssd_ms, 1),
            "sdnn_ms": None if hrv is None else round(hrv.sdnn_ms, 1),
            "respiration_bpm": None if respiration_bpm is None else round(respiration_bpm, 1),
        }
