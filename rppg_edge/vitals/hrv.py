"""Heart rate variability, given only where it stands clear of the noise in the beats' timing."""

from typing import NamedTuple

import numpy as np

from rppg_edge.arrays import Floats
from rppg_edge.vitals.beats import MIN_NORMAL_SHARE, fit_beats, normal_beats

MIN_SECONDS = 30
_MIN_BEATS, _MIN_CLEAN_BEATS = 30, 20
# Limits on the RMSSD that noise alone would give: the first always passes, the second only beside a far larger RMSSD.
_HARMLESS_NOISE_S = 0.015
_MAX_NOISE_S = 0.030
_MAX_NOISE_SHARE = 0.45


class Hrv(NamedTuple):
    rmssd_ms: float
    sdnn_ms: float


def estimate_hrv(pulse: Floats, rate_hz: float, beat_times_s: Floats) -> Hrv | None:
    """Over normal beats, less the noise's share. None for a short, irregular or noisy pulse."""
    if len(pulse) < MIN_SECONDS * rate_hz or len(beat_times_s) < _MIN_BEATS:
        return None
    fit = fit_beats(pulse, rate_hz, beat_times_s)
    if fit is None:
        return None
    normal = normal_beats(beat_times_s, fit)
    # A burst of movement spoils the beats' shape and is left out. Odd timing among good shapes is the heart's own.
    undisturbed = np.convolve(~fit.well_shaped, np.ones(3), "same") == 0
    if normal[undisturbed].sum() < MIN_NORMAL_SHARE * undisturbed.sum():
        return None
    normal &= fit.well_shaped
    intervals_s = np.diff(np.where(normal, beat_times_s, np.nan))
    # Noise moves a beat's height as much as its time. Fourth differences leave out the slow swell of breathing.
    roughness = np.diff(np.where(normal, fit.heights, np.nan), 4)
    if np.isfinite(roughness).sum() < max(_MIN_CLEAN_BEATS, len(roughness) / 3):
        return None
    jitter_s = _rms(roughness) / 70**0.5 * fit.delay_s_per_height
    rmssd_s, noise_s = _rms(np.diff(intervals_s)), 6**0.5 * jitter_s
    if min(noise_s, rmssd_s) > max(_HARMLESS_NOISE_S, min(_MAX_NOISE_SHARE * rmssd_s, _MAX_NOISE_S)):
        return None
    intervals_s = intervals_s[~np.isnan(intervals_s)]
    sdnn_s = _rms(intervals_s - intervals_s.mean())
    return Hrv(1000 * _less_noise(rmssd_s, noise_s), 1000 * _less_noise(sdnn_s, 2**0.5 * jitter_s))


def _rms(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(np.sqrt(known @ known / len(known)))


def _less_noise(measured: float, noise: float) -> float:
    """Variances add. The noise is itself an estimate, so it never takes more than half."""
    return float(np.sqrt(max(measured**2 - noise**2, measured**2 / 4)))
