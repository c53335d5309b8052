"""The last minute of trusted pulse, with NaN where there was none."""

from dataclasses import dataclass

import numpy as np

from rppg_edge.support.arrays import Floats
from rppg_edge.vitals import policy
from rppg_edge.vitals.beats import find_beats
from rppg_edge.vitals.trace import Trace

_BEAT_SEARCH_S = 12.0  # enough for a window's beats, and for a mean beat to time them by


@dataclass(frozen=True)
class Waveform:
    """The samples and beats that no earlier reading has carried."""

    pulse: tuple[float, ...]
    pulse_times_s: tuple[float, ...]
    beat_times_s: tuple[float, ...]


class PulseHistory:
    def __init__(self, rate_hz: float) -> None:
        self._rate_hz = rate_hz
        self._capacity = round(policy.LONGEST_SPAN_S * rate_hz)
        self._pulse = Trace(self._capacity)
        self.end_s = self._last_beat_s = -np.inf

    @property
    def pulse(self) -> Floats:
        return self._pulse.latest(self._capacity).astype(np.float64)

    def extend(self, window: Floats, end_s: float, heart_rate_bpm: float) -> Waveform:
        """Take a trusted window whose last sample is at `end_s`."""
        count = round(min((end_s - self.end_s) * self._rate_hz, self._capacity))
        if count <= 0:
            return Waveform((), (), ())
        fresh = np.concatenate([np.full(max(count - len(window), 0), np.nan), window[max(len(window) - count, 0) :]])
        self._pulse.extend(fresh)
        self.end_s = end_s

        recent = self._pulse.latest(round(_BEAT_SEARCH_S * self._rate_hz)).astype(np.float64)
        beats_s = find_beats(recent, self._rate_hz, heart_rate_bpm) + (end_s - (len(recent) - 1) / self._rate_hz)
        # The newest beat waits until its whole shape is in, and each is told once although its time may shift.
        half_period_s = 30 / heart_rate_bpm
        beats_s = beats_s[(beats_s > self._last_beat_s + half_period_s) & (beats_s < end_s - half_period_s)]
        self._last_beat_s = float(beats_s.max(initial=self._last_beat_s))
        known = np.flatnonzero(~np.isnan(fresh))
        times_s = end_s - (len(fresh) - 1 - known) / self._rate_hz
        return Waveform(_rounded(fresh[known], 6), _rounded(times_s, 4), _rounded(beats_s, 4))


def _rounded(values: Floats, digits: int) -> tuple[float, ...]:
    return tuple(values.round(digits).tolist())
