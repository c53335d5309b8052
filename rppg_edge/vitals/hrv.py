"""Heart rate variability, given only where it stands clear of the noise in the beats' timing."""

from typing import NamedTuple

import numpy as np

from rppg_edge.support.arrays import Floats
from rppg_edge.vitals import policy
from rppg_edge.vitals.beats import fit_beats, normal_beats

_JITTER_PER_MISFIT = 3.6  # typical of lite on a metronomic pulse; 1 for white noise


class Hrv(NamedTuple):
    rmssd_ms: float
    sdnn_ms: float


def estimate_hrv(pulse: Floats, rate_hz: float, beat_times_s: Floats) -> Hrv | None:
    """Over normal beats, less the noise's share. None for a short, irregular or noisy pulse."""
    if np.isfinite(pulse).sum() < policy.HRV_SHORTEST_S * rate_hz or len(beat_times_s) < policy.HRV_FEWEST_BEATS:
        return None
    fit = fit_beats(pulse, rate_hz, beat_times_s)
    if fit is None:
        return None
    normal = normal_beats(beat_times_s, fit)
    # A burst of movement spoils the beats' shape and is left out. Odd timing among good shapes is the heart's own.
    undisturbed = (np.convolve(~fit.well_shaped, np.ones(3), "same") == 0) & ~fit.beside_gap
    if normal[undisturbed].sum() < policy.LEAST_NORMAL_SHARE * undisturbed.sum():
        return None
    normal &= fit.well_shaped
    # Sixth differences leave out the slow swing of breathing, and multiply white noise's variance by 924.
    normal_times_s, heights = np.where(normal, (beat_times_s, fit.heights), np.nan)
    rough_times_s, rough_heights = np.diff((normal_times_s, heights), 6) / 924**0.5
    if np.isfinite(rough_heights).sum() < max(policy.HRV_FEWEST_CLEAN_RUNS, len(rough_heights) / 4):
        return None
    # Noise moves a beat's height as much as its time. But a network evens out heights and shapes, so the jitter may
    # reach the lesser of two upper bounds: all the fast change in timing, and a multiple of the misfit.
    jitter_s = _rms(rough_heights) * fit.delay_s_per_height
    bound_s = min(_rms(rough_times_s), _JITTER_PER_MISFIT * fit.height_noise * fit.delay_s_per_height)
    intervals_s = np.diff(normal_times_s)
    rmssd_s = _rms(np.diff(intervals_s))
    noise_s = min(6**0.5 * max(jitter_s, bound_s), rmssd_s)
    if noise_s > max(policy.HARMLESS_NOISE_S, min(policy.MOST_NOISE_SHARE * rmssd_s, policy.MOST_NOISE_S)):
        return None
    intervals_s = intervals_s[~np.isnan(intervals_s)]
    sdnn_s = _rms(intervals_s - intervals_s.mean())
    return Hrv(1000 * _less_noise(rmssd_s, 6**0.5 * jitter_s), 1000 * _less_noise(sdnn_s, 2**0.5 * jitter_s))


def _rms(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(np.sqrt(known @ known / len(known)))


def _less_noise(measured: float, noise: float) -> float:
    """Variances add. The noise is itself an estimate, so it never takes more than half."""
    return float(np.sqrt(max(measured**2 - noise**2, measured**2 / 4)))
