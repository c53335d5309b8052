"""Heart rate variability, with the evidence of how much of it may be noise in the beats' timing."""

import math
from typing import NamedTuple

import numpy as np

from rppg_edge.support.arrays import Floats
from rppg_edge.vitals.beats import FEWEST_BEATS, LEAST_NORMAL_SHARE, fit_beats, normal_beats

_FEWEST_CLEAN_RUNS = 10  # of seven normal beats in a row


class Hrv(NamedTuple):
    rmssd_ms: float
    sdnn_ms: float
    evidence: dict[str, float]


def estimate_hrv(pulse: Floats, rate_hz: float, beat_times_s: Floats) -> Hrv | None:
    """Over normal beats, less the noise's share. None where too few are normal."""
    if len(beat_times_s) < FEWEST_BEATS or (fit := fit_beats(pulse, rate_hz, beat_times_s)) is None:
        return None
    normal = normal_beats(beat_times_s, fit)
    # A burst of movement spoils the beats' shape and is left out. Odd timing among good shapes is the heart's own.
    undisturbed = (np.convolve(~fit.well_shaped, np.ones(3), "same") == 0) & ~fit.beside_gap
    if normal[undisturbed].sum() < LEAST_NORMAL_SHARE * undisturbed.sum():
        return None
    normal &= fit.well_shaped
    # Sixth differences leave out the slow swing of breathing, and multiply white noise's variance by 924.
    normal_times_s, heights = np.where(normal, (beat_times_s, fit.heights), np.nan)
    rough_times_s, rough_heights = np.diff((normal_times_s, heights), 6) / 924**0.5
    if np.isfinite(rough_heights).sum() < _FEWEST_CLEAN_RUNS:
        return None
    # Noise moves a beat's height as much as its time.
    jitter_s = _rms(rough_heights) * fit.delay_s_per_height
    intervals_s = np.diff(normal_times_s)
    rmssd_s, sdnn_s = _rms(np.diff(intervals_s)), _rms(intervals_s - np.nanmean(intervals_s))
    spreads_s = {
        "rmssd": rmssd_s,
        "sdnn": sdnn_s,
        "jitter_by_heights": jitter_s,
        "jitter_by_shapes": fit.height_noise * fit.delay_s_per_height,
        "quick_timing": _rms(rough_times_s),
    }
    evidence = {name: math.log(1000 * spread_s + 0.5) for name, spread_s in spreads_s.items()}
    evidence["normal_share"] = float(normal.mean())
    return Hrv(1000 * _less_noise(rmssd_s, 6**0.5 * jitter_s), 1000 * _less_noise(sdnn_s, 2**0.5 * jitter_s), evidence)


def _rms(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(np.sqrt(known @ known / len(known)))


def _less_noise(measured: float, noise: float) -> float:
    """Variances add. The noise is itself an estimate, so it never takes more than half."""
    return float(np.sqrt(max(measured**2 - noise**2, measured**2 / 4)))
