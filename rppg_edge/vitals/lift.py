"""Breathing rate, from the rise and fall of the head and shoulders."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from rppg_edge.support.arrays import Flags, Floats, median
from rppg_edge.vitals import policy
from rppg_edge.vitals.respiration import OTHER_BPM, RATES_BPM, sole_rate_bpm
from rppg_edge.vitals.spectrum import smoothed

_STEP_S = 0.2
_BURST_S = 0.6  # over which a movement's size is judged
_BURST_POWER = 1.5  # over the typical power; from here on a moment counts for less
_PROMINENCE = 10.0  # over a minute; random drift reaches it in under 1% of windows
_SIZES = (0.0005, 0.04)  # in face sizes: tracking errors are smaller, and exercise is larger
_ROCKING_TIMES = 2.0  # further sideways, at the same or half the rate
_FOLLOWS_SHARE = 0.5  # of one part's amplitude, from which another moves with it
_RECENT_S, _RECENT_SHARE = 9.0, 0.25  # a held breath ends the rate: one slow breath needs this share of its size


@dataclass(frozen=True)
class Lift:
    rate_bpm: float | None = None  # of the shoulders, with or without the head
    false_bpm: float | None = None  # of the whole scene, or of the head alone

    def breathing_bpm(self, in_beats_bpm: float | None) -> float | None:
        """A motion that is no breath can still leave its rhythm in the beats."""
        if self.false_bpm and in_beats_bpm and abs(in_beats_bpm - self.false_bpm) < OTHER_BPM / 2:
            return None
        return self.rate_bpm or in_beats_bpm


NO_LIFT = Lift()


def estimate_lift(head: Floats, shoulders: Floats, scene: Floats, seen: Flags, rate_hz: float) -> Lift:
    """The one rhythm that stands clear of fidgeting. Positions are (2, regions, N) in face sizes: x, then y."""
    seconds = seen.sum() / rate_hz
    if seconds < policy.SHORTEST_SPAN_S:
        return NO_LIFT
    positions, body = np.concatenate([head, shoulders, scene], 1), 1 + shoulders.shape[1]
    (sideways, power), (sideways_noise, noise) = _power(positions, seen, rate_hz)
    prominence = power / (noise + _SIZES[0] ** 2 / _PROMINENCE)
    in_head, in_shoulders = prominence[0], prominence[1:body].mean(0)
    needed = _PROMINENCE * np.sqrt(policy.LONGEST_SPAN_S / seconds)
    # The shoulders say which rhythms may be breathing, and the head, which also nods, only chooses among them.
    scores = in_shoulders * (1 + in_head)
    peaks = np.flatnonzero((scores[1:-1] > scores[:-2]) & (scores[1:-1] >= scores[2:])) + 1
    found = peaks[in_shoulders[peaks] > needed]
    if not len(found):
        found = peaks[np.sqrt(in_shoulders * in_head)[peaks] > needed]
    if not len(found):
        return NO_LIFT
    peak = int(found[scores[found].argmax()])
    # A breath is no sine wave, and against this noise its second harmonic can stand out more than it does.
    for slower in found[np.abs(2 * RATES_BPM[found] - RATES_BPM[peak]) <= 1]:
        if power[:body, slower].sum() > power[:body, peak].sum():
            scores = np.where(np.abs(RATES_BPM - RATES_BPM[peak]) > OTHER_BPM, scores, 0)
            peak = int(slower)

    sizes = np.sqrt(power[:, peak])
    in_scene = sizes[body:] * (prominence[body:, peak] > needed)
    if in_scene.max() > _FOLLOWS_SHARE * sizes[:body].max() or sizes[1:body].max() < _FOLLOWS_SHARE * sizes[0]:
        return Lift(false_bpm=float(RATES_BPM[peak]))
    part = prominence[:body, peak].argmax()
    # A pendulum rises twice for each swing.
    rocking = sideways[part] * (sideways[part] > needed * sideways_noise[part])
    rocking = rocking[[peak, np.abs(RATES_BPM - RATES_BPM[peak] / 2).argmin()]].max()
    recent_size = np.sqrt(2 * positions[1, part, -round(_RECENT_S * rate_hz) :].var())
    if not np.sqrt(rocking) / _ROCKING_TIMES < sizes[part] < min(_SIZES[1], recent_size / _RECENT_SHARE):
        return NO_LIFT
    return Lift(sole_rate_bpm(scores, peak))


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
    sums = 2 * velocity * weights @ _waves(step / rate_hz, 1 << count.bit_length())[: count - 1]
    power = np.square(sums).reshape(2, -1, 2, len(RATES_BPM)).sum(2)
    return power / turns_rad**2, median(power, axis=2, keepdims=True) / turns_rad**2


@cache
def _waves(step_s: float, count: int) -> Floats:
    phase_rad = np.outer(np.arange(count) * step_s, 2 * np.pi * RATES_BPM / 60)
    return np.hstack([np.cos(phase_rad), np.sin(phase_rad)])
