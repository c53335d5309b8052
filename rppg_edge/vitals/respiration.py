"""Breathing rate, from the rhythm that breathing leaves in the beats' spacing, height and baseline."""

import numpy as np
from numpy.typing import NDArray

from rppg_edge.arrays import Floats
from rppg_edge.vitals.beats import MIN_NORMAL_SHARE, BeatFit, fit_beats, normal_beats

MIN_SECONDS = 30
# Slower than this, breathing cannot be told from the blood pressure's own wave of about 6 a minute.
MIN_BPM, MAX_BPM = 7.0, 34.0
_MIN_BEATS = 24
_STEP_BPM = 0.5
_RATES_BPM = np.arange(4.5, 45, _STEP_BPM)
_SMOOTHING = np.eye(len(_RATES_BPM)) / 2 + (np.eye(len(_RATES_BPM), k=1) + np.eye(len(_RATES_BPM), k=-1)) / 4
# Spectra without a rhythm: drift falls with the rate, noise is flat, and noise in intervals rises.
_BACKGROUNDS = np.array(
    [
        (_RATES_BPM / 15) ** -fall + noise * (_RATES_BPM / 15) ** rise
        for fall in (0, 1, 2, 3)
        for noise, rise in ((0, 0), (0.3, 0), (1, 0), (0.3, 2), (1, 2), (4, 2), (20, 2))
    ]
)
# Of interval, height and baseline: changes this small come from giving a sharp beat only 20 samples.
_SMALLEST_CHANGES = np.array([0.0015, 0.015, 0.016])
# Each row sums some of the three, over the sum that marks a rhythm.
_TESTS = np.array([(0, 0, 1), (1, 0, 0), (1, 0, 1), (1, 1, 0), (1, 1, 1)]) / np.c_[[5.3, 7.5, 8.5, 10.5, 11.5]]
_NOISE_MARGIN = 1.2


def estimate_respiration_bpm(pulse: Floats, rate_hz: float, beat_times_s: Floats) -> float | None:
    """Breaths a minute. None for a short pulse, or where no single rhythm stands clear of drift and noise."""
    if len(pulse) < MIN_SECONDS * rate_hz or len(beat_times_s) < _MIN_BEATS:
        return None
    fit = fit_beats(pulse, rate_hz, beat_times_s)
    if fit is None:
        return None
    period_s = float(beat_times_s[-1] - beat_times_s[0]) / (len(beat_times_s) - 1)
    count = int(np.searchsorted(_RATES_BPM, 30 / period_s))  # beats cannot show more than half their own rate
    normal = normal_beats(beat_times_s, fit)
    regular = normal.mean() >= MIN_NORMAL_SHARE
    # Early beats can have a rhythm of their own, such as every third beat.
    max_bpm = MAX_BPM if regular else min(MAX_BPM, 60 / period_s / 3.6)
    power = _power(_changes(beat_times_s, period_s, fit, normal & regular), beat_times_s, count)
    prominence = power / (_background(power) + _noise(fit, period_s, rate_hz, count))
    scores = (_TESTS @ prominence @ _SMOOTHING[:count, :count]).max(axis=0)
    peak = int(scores.argmax())
    if scores[peak] < 1 or peak == count - 1 or not MIN_BPM <= _RATES_BPM[peak] <= max_bpm:
        return None
    rivals = np.abs(_RATES_BPM[:count] - _RATES_BPM[peak]) > 4
    if scores[rivals].max(initial=0) > 0.8 * scores[peak]:
        return None
    before, at, after = scores[peak - 1 : peak + 2]
    return float(_RATES_BPM[peak] + _STEP_BPM * (before - after) / (before - 2 * at + after) / 2)


def _changes(beat_times_s: Floats, period_s: float, fit: BeatFit, normal: NDArray[np.bool_]) -> Floats:
    """(3, beats): each beat's interval, height and baseline, without slow drift, and with outliers tamed."""
    known = np.stack([normal, fit.plausible, fit.plausible])
    known[0, 1:] &= normal[:-1]
    known[0, 0] = False
    values = np.stack([np.diff(beat_times_s, prepend=0) / period_s, fit.heights, fit.levels]) * known
    half = min(round(12 / period_s), (len(beat_times_s) - 1) // 2)
    window = half + 1.0 - np.abs(np.arange(-half, half + 1))
    sums = np.array([np.convolve(row, window, "same") for row in (*values, *known)])
    changes = (values - sums[:3] / (sums[3:] + 1e-9)) * known
    limits = 1.5 * np.abs(changes).sum(axis=1, keepdims=True) / len(beat_times_s)
    clipped: Floats = np.minimum(np.maximum(changes, -limits), limits)
    return clipped


def _power(changes: Floats, beat_times_s: Floats, count: int) -> Floats:
    """(3, count): the periodogram, at the beats' own uneven times."""
    angles = (beat_times_s[:, None] * (_RATES_BPM[:count] * np.pi / 30)).astype(np.float32)
    power: Floats = ((changes @ np.cos(angles)) ** 2 + (changes @ np.sin(angles)) ** 2) / len(beat_times_s)
    return power


def _background(power: Floats) -> Floats:
    """For each row, the spectrum without a rhythm that is likeliest by Whittle's measure."""
    shapes = _BACKGROUNDS[:, : power.shape[1]]
    sizes = power @ (1 / shapes).T / power.shape[1] + 1e-20
    best = (np.log(sizes) + np.log(shapes).sum(axis=1) / power.shape[1]).argmin(axis=1)
    background: Floats = shapes[best] * sizes[np.arange(3), best, None]
    return background


def _noise(fit: BeatFit, period_s: float, rate_hz: float, count: int) -> Floats:
    """(3, count): the power that the sensor's noise and the sampling can account for."""
    noise = np.full((3, count), _NOISE_MARGIN * fit.height_noise**2)
    noise[0] *= (2 * np.sin(_RATES_BPM[:count] * period_s * np.pi / 60) * fit.delay_s_per_height / period_s) ** 2
    noise += (_SMALLEST_CHANGES[:, None] * max(1, 20 / (period_s * rate_hz)) ** 2) ** 2
    return noise
