"""Breathing rate, from the rhythm that breathing leaves in the beats' spacing, height and baseline."""

import numpy as np

from rppg_edge.support.arrays import Flags, Floats
from rppg_edge.vitals import policy
from rppg_edge.vitals.beats import FEWEST_BEATS, LEAST_NORMAL_SHARE, BeatFit, fit_beats, normal_beats
from rppg_edge.vitals.window import GREEN, KEYFRAMES, POSE, ROOM, Window

_STEP_BPM = 0.5
RATES_BPM = np.arange(4.5, 45, _STEP_BPM)
_SMOOTHING = np.eye(len(RATES_BPM)) / 2 + (np.eye(len(RATES_BPM), k=1) + np.eye(len(RATES_BPM), k=-1)) / 4
# Spectra without a rhythm: drift falls with the rate, noise is flat, and noise in intervals rises.
_BACKGROUNDS = np.array(
    [
        (RATES_BPM / 15) ** -fall + noise * (RATES_BPM / 15) ** rise
        for fall in (0, 1, 2, 3)
        for noise, rise in ((0, 0), (0.3, 0), (1, 0), (0.3, 2), (1, 2), (4, 2), (20, 2))
    ]
)
# Of interval, height and baseline: changes this small come from giving a sharp beat only 20 samples.
_SMALLEST_CHANGES = np.array([0.0015, 0.015, 0.016])
_NOISE_MARGIN = 1.2
# The sum of prominences that marks a rhythm, for each choice of (interval, height, baseline).
_PROMINENCES = {(0, 0, 1): 5.3, (1, 0, 0): 7.5, (1, 0, 1): 8.5, (1, 1, 0): 10.5, (1, 1, 1): 11.5}
_RANGE_BPM = (7.0, 34.0)  # anything slower cannot be told from the blood pressure's own wave
OTHER_BPM, _OTHER_SHARE = 4.0, 0.8  # a second rhythm, this far from the best, must score under this share of it
_ALIAS_BPM, _HIGHEST_ALIASED_HARMONIC = 1.5, 8
_TONE_PROMINENCE = 15.0  # a little over what noise reaches


def estimate_respiration_bpm(pulse: Floats, rate_hz: float, beat_times_s: Floats) -> float | None:
    """Breaths a minute. None for a short pulse, or where no single rhythm stands clear of drift and noise."""
    seconds = np.isfinite(pulse).sum() / rate_hz
    if seconds < policy.SHORTEST_SPAN_S or len(beat_times_s) < FEWEST_BEATS:
        return None
    fit = fit_beats(pulse, rate_hz, beat_times_s)
    if fit is None:
        return None
    period_s = fit.period_s
    count = int(np.searchsorted(RATES_BPM, 30 / period_s))  # beats cannot show more than half their own rate
    normal = normal_beats(beat_times_s, fit)
    regular = normal.sum() >= LEAST_NORMAL_SHARE * (~fit.beside_gap).sum()
    # Early beats can have a rhythm of their own, such as every third beat.
    fastest_bpm = np.inf if regular else 60 / period_s / 3.6
    power = _power(_changes(beat_times_s, period_s, fit, normal & regular), beat_times_s, count)
    prominence = power / (_background(power) + _noise(fit, period_s, rate_hz, count))
    tests = np.array([np.divide(*test) for test in _PROMINENCES.items()])
    scores = (tests @ prominence @ _SMOOTHING[:count, :count]).max(axis=0)
    peak = int(scores.argmax())
    return sole_rate_bpm(scores, peak) if scores[peak] >= 1 and RATES_BPM[peak] <= fastest_bpm else None


def is_alias(breathing_bpm: float, heart_rate_bpm: float, frame_rate_hz: float) -> bool:
    """Whether frames catch each beat at a phase that comes round at this rate, which bends its shape in rhythm."""
    harmonic = round(60 * frame_rate_hz / heart_rate_bpm)
    alias_bpm = abs(60 * frame_rate_hz - harmonic * heart_rate_bpm)
    return harmonic <= _HIGHEST_ALIASED_HARMONIC and abs(alias_bpm - breathing_bpm) < _ALIAS_BPM


def is_interference(breathing_bpm: float, heart_rate_bpm: float, window: Window) -> bool:
    """Whether a sway, a lamp or the keyframes drift in and out of step with the pulse at this rate."""
    spectra = window.spectra
    sides_bpm = np.add.outer(np.arange(1, 4) * heart_rate_bpm, [-breathing_bpm, breathing_bpm]).ravel()
    prominences = spectra.at(sides_bpm) / np.array([spectra.floor(side_bpm) for side_bpm in sides_bpm]).T
    if prominences[[POSE, ROOM, KEYFRAMES]].max() > _TONE_PROMINENCE:
        return True
    # Bands, and a lamp on the head alone, are in none of those.
    places = window.places.evidence(sides_bpm[spectra.at(sides_bpm)[GREEN].argmax()], [heart_rate_bpm])
    return max(places["room_lit"], places["other_around"], places["band"] - places["flat"]) > 0.5


def sole_rate_bpm(scores: Floats, peak: int) -> float | None:
    """The rate of a peak in scores over `RATES_BPM`, if it is in the range and no other rhythm comes close."""
    in_range = _RANGE_BPM[0] <= RATES_BPM[peak] <= _RANGE_BPM[1]
    others = scores[np.abs(RATES_BPM[: len(scores)] - RATES_BPM[peak]) > OTHER_BPM]
    if not in_range or peak == len(scores) - 1 or others.max(initial=0) > _OTHER_SHARE * scores[peak]:
        return None
    before, at, after = scores[peak - 1 : peak + 2]
    return float(RATES_BPM[peak] + _STEP_BPM * (before - after) / (before - 2 * at + after) / 2)


def _changes(beat_times_s: Floats, period_s: float, fit: BeatFit, normal: Flags) -> Floats:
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
    angles = (beat_times_s[:, None] * (RATES_BPM[:count] * np.pi / 30)).astype(np.float32)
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
    noise[0] *= (2 * np.sin(RATES_BPM[:count] * period_s * np.pi / 60) * fit.delay_s_per_height / period_s) ** 2
    noise += (_SMALLEST_CHANGES[:, None] * max(1, 20 / (period_s * rate_hz)) ** 2) ** 2
    return noise
