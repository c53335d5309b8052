"""Finds each beat, and times it more finely than the samples by fitting the mean beat's shape to it.

A pulse may hold NaN where it was not trusted. No beat is found there, and no interval spans it.
"""

from dataclasses import dataclass

import numpy as np

from rppg_edge.support.arrays import Flags, Floats
from rppg_edge.vitals.gaps import parts_of

# Where a beat is read, in periods from its crest. Most points lie on the rise, which follows the heart most closely.
_PHASES = np.linspace(-0.55, 0.25, 20)
_TREND = np.linalg.qr(np.vander(_PHASES, 2))[0]
_WITHOUT_TREND = np.eye(len(_PHASES)) - _TREND @ _TREND.T
_SLOPE = np.gradient(np.eye(len(_PHASES)), _PHASES, axis=1)
_MIN_BEATS = 3
FEWEST_BEATS, LEAST_NORMAL_SHARE = 17, 0.85  # for HRV or breathing
# The usual limits for a normal beat: its height over the mean beat's, and its interval's change from the last.
_HEIGHT_SHARES, _INTERVAL_SHARE = (0.4, 2.0), 0.2
# A beat is misshapen beyond this many times the typical misfit, plus this share of its power.
_MISFIT_TIMES, _HARMLESS_MISFIT_SHARE = 3.0, 0.01


@dataclass(frozen=True)
class BeatFit:
    """Each beat against the mean beat."""

    delays_s: Floats
    heights: Floats  # 1 is the mean beat's
    levels: Floats  # the baseline under the beat, in the mean beat's standard deviations
    well_shaped: Flags  # fits about as well as the typical beat
    beside_gap: Flags  # the interval before or after it is unknown
    period_s: float
    height_noise: float  # the standard deviation that the misfit, were it white noise, would give a height or level
    delay_s_per_height: float  # noise that changes a height by 1 changes a delay by this

    @property
    def plausible(self) -> Flags:
        """Which beats are neither faint nor outsized."""
        return (self.heights > _HEIGHT_SHARES[0]) & (self.heights < _HEIGHT_SHARES[1])


def find_beats(pulse: Floats, rate_hz: float, heart_rate_bpm: float) -> Floats:
    """The times of the beats' crests, in seconds from the first sample. Beats cut off by either end are left out."""
    period_s = 60 / heart_rate_bpm
    if len(pulse) < _MIN_BEATS * period_s * rate_hz:
        return np.empty(0)
    found_s = [np.empty(0)]
    for part in parts_of(~np.isnan(pulse)):
        times_s = _fundamental_crests(pulse[part], period_s * rate_hz) / rate_hz
        whole = (times_s > 0.65 * period_s) & (times_s < (part.stop - part.start) / rate_hz - 0.45 * period_s)
        found_s.append(times_s[whole] + part.start / rate_hz)
    times_s = np.concatenate(found_s)
    for _ in range(2):
        fit = fit_beats(pulse, rate_hz, times_s)
        if fit is None:
            return np.empty(0)
        steps_s = fit.delays_s / np.maximum(fit.heights, 0.5)
        times_s = times_s + steps_s.clip(-0.08 * period_s, 0.08 * period_s)
    return times_s


def fit_beats(pulse: Floats, rate_hz: float, beat_times_s: Floats) -> BeatFit | None:
    """Least squares of each beat on the mean beat, its slope and a straight baseline. None without a shape to fit."""
    if len(beat_times_s) < _MIN_BEATS:
        return None
    known = np.flatnonzero(~np.isnan(pulse))
    missing = np.cumsum(np.isnan(pulse))[np.clip(beat_times_s * rate_hz, 0, len(pulse) - 1).astype(int)]
    spans_gap = np.diff(missing) > 0
    if spans_gap.all():
        return None
    period_s = float(np.diff(beat_times_s)[~spans_gap].mean())
    beats = np.interp((beat_times_s[:, None] + _PHASES * period_s) * rate_hz, known, pulse[known])
    mean = beats.sum(axis=0) / len(beats)
    shape, slope = mean @ _WITHOUT_TREND, mean @ _SLOPE @ _WITHOUT_TREND / period_s
    shape_power, slope_power, shared = shape @ shape, slope @ slope, shape @ slope
    determinant = shape_power * slope_power - shared**2
    if not determinant > 1e-6 * shape_power * slope_power:
        return None
    heights = beats @ ((slope_power * shape - shared * slope) / determinant)
    delays_s = beats @ ((shared * shape - shape_power * slope) / determinant)
    misfits = np.square(beats @ _WITHOUT_TREND - heights[:, None] * shape + delays_s[:, None] * slope).sum(axis=1)
    freedom = max(min(len(_PHASES), np.ptp(_PHASES) * period_s * rate_hz) - 4, 2)
    typical_misfit = np.sort(misfits)[len(beats) // 2]
    return BeatFit(
        delays_s=delays_s,
        heights=heights,
        levels=beats.sum(axis=1) / np.sqrt(len(_PHASES) * shape_power),
        well_shaped=misfits < _MISFIT_TIMES * typical_misfit + _HARMLESS_MISFIT_SHARE * shape_power,
        beside_gap=np.convolve(spans_gap, [1, 1]) > 0,
        period_s=period_s,
        height_noise=float(np.sqrt(typical_misfit / freedom * slope_power / determinant)),
        delay_s_per_height=float(np.sqrt(shape_power / slope_power)),
    )


def normal_beats(beat_times_s: Floats, fit: BeatFit) -> Flags:
    """Which beats belong to a steady rhythm: not early, late, faint or outsized, nor beside such an interval."""
    intervals_s = np.diff(beat_times_s)
    jumps = np.abs(np.diff(intervals_s)) > _INTERVAL_SHARE * fit.period_s
    normal = fit.plausible & ~fit.beside_gap
    normal[1:-1] &= ~jumps
    return normal


def _fundamental_crests(pulse: Floats, period: float) -> Floats:
    """In samples. The filter passes from half to one and a half times the rate, so a second bump is no beat."""
    phases = np.arange(-round(period), round(period) + 1) / period
    window = np.cos(np.pi * phases / 2) ** 2
    kernel = window * np.cos(2 * np.pi * phases)
    slopes = np.convolve(np.diff(pulse, append=pulse[-1]), kernel)[round(period) :][: len(pulse) - 1]
    (before,) = np.nonzero((slopes[:-1] > 0) & (slopes[1:] <= 0))
    crests: Floats = before + 0.5 + slopes[before] / (slopes[before] - slopes[before + 1])
    return crests
