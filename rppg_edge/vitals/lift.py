"""Breathing rate, from the rise and fall of the head and shoulders."""

from functools import cache

import numpy as np

from rppg_edge.support.arrays import Flags, Floats, median, serial_product
from rppg_edge.vitals import policy
from rppg_edge.vitals.respiration import RATES_BPM, sole_rate_bpm
from rppg_edge.vitals.spectrum import smoothed

_STEP_S = 0.2
_BURST_S = 0.6  # over which a movement's size is judged
_BURST_POWER = 1.5  # over the typical power; from here on a moment counts for less


def estimate_lift_bpm(positions: Floats, seen: Flags, rate_hz: float) -> float | None:
    """Breaths a minute, or None where no single rhythm stands clear of fidgeting.

    `positions` is (2, parts, N) in face sizes: x then y, of the head and then of each region of the shoulders.
    """
    seconds = seen.sum() / rate_hz
    if seconds < policy.BREATHING_SHORTEST_S:
        return None
    (sideways, power), (sideways_noise, noise) = _power(positions, seen, rate_hz)
    prominence = power / (noise + policy.SMALLEST_LIFT_FACE_SIZES**2 / policy.LIFT_PROMINENCE)
    head, shoulders = prominence[0], prominence[1:].mean(0)
    needed = policy.LIFT_PROMINENCE * np.sqrt(policy.BREATHING_LONGEST_S / seconds)
    # The shoulders say which rhythms may be breathing, and the head, which also nods, only chooses among them.
    scores = shoulders * (1 + head)
    peaks = np.flatnonzero((scores[1:-1] > scores[:-2]) & (scores[1:-1] >= scores[2:])) + 1
    found = peaks[shoulders[peaks] > needed]
    if not len(found):
        found = peaks[np.maximum(np.sqrt(shoulders * head), head / policy.HEAD_ALONE_TIMES)[peaks] > needed]
    if not len(found):
        return None
    peak = int(found[scores[found].argmax()])
    # A breath is no sine wave, and against this noise its second harmonic can stand out more than it does.
    for slower in found[np.abs(2 * RATES_BPM[found] - RATES_BPM[peak]) <= 1]:
        if power[:, slower].sum() > power[:, peak].sum():
            scores = np.where(np.abs(RATES_BPM - RATES_BPM[peak]) > policy.OTHER_BREATHING_BPM, scores, 0)
            peak = int(slower)

    part = prominence[:, peak].argmax()
    # A pendulum rises twice for each swing.
    rocking = sideways[part] * (sideways[part] > needed * sideways_noise[part])
    rocking = rocking[[peak, np.abs(RATES_BPM - RATES_BPM[peak] / 2).argmin()]].max()
    if not rocking / policy.ROCKING_TIMES**2 < power[part, peak] < policy.LARGEST_LIFT_FACE_SIZES**2:
        return None
    recent = positions[1, part, -round(policy.RECENT_LIFT_S * rate_hz) :]
    if 2 * recent.var() < policy.RECENT_LIFT_SHARE**2 * power[part, peak]:
        return None
    return sole_rate_bpm(scores, peak)


def _power(positions: Floats, seen: Flags, rate_hz: float) -> tuple[Floats, Floats]:
    """Squared amplitudes (2, parts, rates), and what fidgeting alone would give.

    They are measured in the velocity, where fidgeting is about as strong at every rate and a shift in one's seat is
    a short burst that can be given little weight.
    """
    step = round(_STEP_S * rate_hz)
    count = len(seen) // step
    places = positions[..., -count * step :].reshape(-1, count, step).mean(2, dtype=np.float64)
    missing = (~seen[-count * step :]).reshape(count, step).sum(1)
    known = missing[1:] + missing[:-1] == 0
    velocity = np.diff(places)
    velocity = (velocity - median(velocity[:, known], axis=1, keepdims=True)) * known
    local = smoothed(velocity**2, _BURST_S / _STEP_S) + 1e-14
    weights = np.minimum(_BURST_POWER * median(local[:, known], axis=1, keepdims=True) / local, 1)
    weights *= known * np.sqrt(np.sin(np.pi * (np.arange(count - 1) + 0.5) / (count - 1)))
    weights /= weights.sum(1, keepdims=True)
    velocity -= (velocity * weights).sum(1, keepdims=True)
    turns_rad = 2 * np.pi * RATES_BPM / 60 * step / rate_hz
    sums = serial_product(2 * velocity * weights, _waves(step / rate_hz, 1 << count.bit_length())[: count - 1])
    power = np.square(sums).reshape(2, -1, 2, len(RATES_BPM)).sum(2)
    return power / turns_rad**2, median(power, axis=2, keepdims=True) / turns_rad**2


@cache
def _waves(step_s: float, count: int) -> Floats:
    phase_rad = np.outer(np.arange(count) * step_s, 2 * np.pi * RATES_BPM / 60)
    return np.hstack([np.cos(phase_rad), np.sin(phase_rad)])
