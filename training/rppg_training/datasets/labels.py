"""What a contact sensor measured, on the clock of the video: 0 s is the first frame."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from rppg_edge import InputError
from rppg_edge.support.arrays import Floats

_PPG_GAP_S = 0.25  # a longer hole can hide a beat
_HEART_RATE_GAP_S = 3.0
_HEART_RATE_RANGE_BPM = (25, 250)  # sensors write 0, 1 or 255 while they have no lock
_MIN_PPG_RATE_HZ = 7.5
_MOST_RATES_HZ = 4  # one for each beat at 240 bpm
_SWING_BPM = 15  # within a second; twice a strong sinus arrhythmia


@dataclass(frozen=True, eq=False)
class Signal:
    """Finite samples at rising times. Holes longer than `max_gap_s` are not bridged."""

    time_s: Floats
    values: Floats
    max_gap_s: float

    def at(self, time_s: Floats) -> Floats:
        """Interpolated values, NaN where the sensor has no data."""
        edge_s = self.max_gap_s / 2
        knots_s = np.concatenate([[-np.inf], self.time_s, [np.inf]])
        after = np.searchsorted(knots_s, time_s)
        before_s, after_s = time_s - knots_s[after - 1], knots_s[after] - time_s
        outside = np.isinf(before_s) | np.isinf(after_s)
        known = (before_s + after_s <= self.max_gap_s) | (np.minimum(before_s, after_s) <= np.where(outside, edge_s, 0))
        return np.where(known, np.interp(time_s, self.time_s, self.values), np.nan)

    @property
    def swings_like_a_waveform(self) -> bool:
        """Whether, in most seconds, it takes more values than beats could give and spans more than a rate would."""
        seconds = np.split(self.values, np.flatnonzero(np.diff(np.floor(self.time_s))) + 1)
        return 2 * sum(len(set(each)) > _MOST_RATES_HZ and float(np.ptp(each)) > _SWING_BPM for each in seconds) > len(
            seconds
        )


@dataclass(frozen=True, eq=False)
class Labels:
    ppg: Signal | None = None
    heart_rate_bpm: Signal | None = None
    frame_times_s: Floats | None = None  # where the video's own timestamps are absent or wrong
    boxes: Floats | None = None  # rows of x, y, width, height; NaN for no face
    box_times_s: Floats | None = None
    groups: Mapping[str, str] = field(default_factory=dict)  # conditions that only the label file states

    @property
    def reference(self) -> Signal | None:
        """The waveform if there is one, else the sensor's rate."""
        return self.ppg or self.heart_rate_bpm


def ppg_signal(time_s: Floats, values: Floats) -> Signal:
    time_s, values = _finite_and_rising(time_s, values)
    if len(values) < 2 or np.ptp(values) == 0:
        raise InputError("its pulse waveform is empty or flat; check the sensor's file")
    if (interval_s := float(np.median(np.diff(time_s)))) > 1 / _MIN_PPG_RATE_HZ:
        raise InputError(f"its pulse waveform has one sample every {interval_s:.3g} s; check the unit of its times")
    return Signal(time_s, values, _PPG_GAP_S)


def heart_rate_signal(time_s: Floats, values: Floats) -> Signal | None:
    """None if the sensor never locked."""
    low_bpm, high_bpm = _HEART_RATE_RANGE_BPM
    values = np.where((values >= low_bpm) & (values <= high_bpm), values, np.nan)
    time_s, values = _finite_and_rising(time_s, values)
    if not len(values):
        return None
    interval_s = float(np.median(np.diff(time_s))) if len(values) > 1 else 0.0
    return Signal(time_s, values, max(_HEART_RATE_GAP_S, 2.5 * interval_s))


def spread_over(frame_times_s: Floats, count: int) -> Floats:
    """Times for samples that have none, and are known to span the video."""
    duration_s = frame_times_s[-1] * len(frame_times_s) / max(len(frame_times_s) - 1, 1)
    return np.linspace(0, float(duration_s), count, endpoint=False)


def _finite_and_rising(time_s: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Drop missing values, and average the samples that share a time."""
    if len(time_s) != len(values):
        raise InputError(f"its labels have {len(values)} values for {len(time_s)} times; copy the file again")
    known = np.isfinite(time_s) & np.isfinite(values)
    times_s, slot = np.unique(np.asarray(time_s, np.float64)[known], return_inverse=True)
    return times_s, np.bincount(slot, values[known]) / np.bincount(slot)
