"""Pulses whose beats are known: real ones, drawn ones of every shape, and rhythms that have no one rate."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from rppg_edge.support.arrays import Floats
from rppg_training.synthetic.recorded import RECORD_HZ, Record

_KINDS = {"recorded": 0.4, "even": 0.44, "uneven": 0.11, "out_of_range": 0.05}
_USUAL_BPM, _USUAL_SPREAD = 78.0, 0.27


@dataclass(frozen=True)
class Heart:
    pulse: Floats  # about unit variance, at RECORD_HZ
    beats_s: Floats


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def wander(rng: Generator, times_s: Floats, corner_hz: float) -> Floats:
    """Unit-variance noise at those times, which fades above a rate."""
    hz = np.fft.rfftfreq(4096, 1 / RECORD_HZ)
    gains = (1 + (hz / corner_hz) ** 2) ** -rng.uniform(0.5, 1.6)
    noise = np.fft.irfft(np.fft.rfft(rng.standard_normal(4096)) * gains / np.sqrt(np.mean(gains**2)))
    return np.interp(times_s * RECORD_HZ, np.arange(4096), noise, period=4096)


def draw_heart(rng: Generator, records: Sequence[Record], seconds: float, rate_bpm: float | None = None) -> Heart:
    """With `rate_bpm`, an even pulse at about that rate."""
    times_s = np.arange(round((seconds + 1) * RECORD_HZ)) / RECORD_HZ
    kind = "even" if rate_bpm else rng.choice(list(_KINDS), p=list(_KINDS.values()))
    if kind == "out_of_range":
        rate_bpm = rng.uniform(25, 38) if rng.random() < 0.5 else rng.uniform(207, 290)
    elif rate_bpm is None:
        usual_bpm = np.clip(rng.lognormal(np.log(_USUAL_BPM), _USUAL_SPREAD), 43, 190)
        rate_bpm = float(usual_bpm) if rng.random() < 0.72 else log_uniform(rng, 41, 199)
    if kind == "recorded" and records:
        return _played(rng, records, times_s, rate_bpm)
    if kind == "uneven":
        pulse, beats_s = _uneven(rng, times_s)
    else:
        beats_s = _even_beats_s(rng, times_s, rate_bpm)
        pulse = _shaped(rng, times_s, beats_s)
    return Heart((pulse - pulse.mean()) / pulse.std(), beats_s)


def _played(rng: Generator, records: Sequence[Record], times_s: Floats, wanted_bpm: float) -> Heart:
    lengths_s = np.array([record.duration_s for record in records])
    record = records[rng.choice(len(records), p=lengths_s / lengths_s.sum())]
    speed = min(np.clip(wanted_bpm / record.rate_bpm, 0.68, 1.8), record.duration_s / times_s[-1])
    start_s = rng.random() * (record.duration_s - speed * times_s[-1])
    pulse = np.interp((start_s + speed * times_s) * RECORD_HZ, np.arange(len(record.pulse)), record.pulse)
    return Heart(pulse, (record.beats_s - start_s) / speed)


def _even_beats_s(rng: Generator, times_s: Floats, rate_bpm: float) -> Floats:
    """A third keep time like a metronome. The rest drift and follow the breath, and a few jump to another rate."""
    variation = (rng.random() > 0.33) * min(1, 90 / rate_bpm)
    breath = np.sin(2 * np.pi * (rng.uniform(8, 24) * times_s / 60 + rng.random()))
    change = rng.uniform(0, 0.1) * wander(rng, times_s, rng.uniform(0.03, 0.12)) + rng.uniform(0.005, 0.08) * breath
    change += rng.uniform(0, 0.03) * wander(rng, times_s, 0.8)
    jump = (rng.random() < 0.08) * rng.uniform(-0.4, 0.5) * (times_s > rng.uniform(5, times_s[-1]))
    cycles = np.cumsum(rate_bpm * np.exp(variation * change + jump)) / 60 / RECORD_HZ + rng.random()
    beats_s = np.interp(np.arange(np.ceil(cycles[0]), cycles[-1]), cycles, times_s)
    return np.concatenate([[2 * beats_s[0] - beats_s[1]], beats_s, [2 * beats_s[-1] - beats_s[-2]]])


def _shaped(rng: Generator, times_s: Floats, beats_s: Floats) -> Floats:
    shape = rng.random()
    if shape < 0.25:
        return _bumps(rng, times_s, beats_s, np.ones(len(beats_s)))
    order = np.arange(1, 5)
    if shape < 0.6:
        heights = order ** -rng.uniform(1, 2.6) * rng.uniform(0.6, 1.3, 4)
    else:
        heights = np.array([1, max(rng.uniform(-0.15, 1.1), 0), 0, 0])
    shifts_rad = rng.normal(0, 0.4 if rng.random() < 0.7 else 3, 4) * (order - 1)
    phase_rad = 2 * np.pi * np.interp(times_s, beats_s, np.arange(len(beats_s)))
    swell = 1 + rng.uniform(0, 0.2) * (rng.random() < 0.6) * wander(rng, times_s, 0.25)
    pulse: Floats = swell * (np.sin(phase_rad[:, None] * order + shifts_rad) @ heights)
    return pulse


def _uneven(rng: Generator, times_s: Floats) -> tuple[Floats, Floats]:
    """Fibrillation, or early and smaller beats: every second, every third, in spells or now and then."""
    period_s, count = 60 / rng.uniform(58, 130), 160
    if rng.random() < 0.25:
        intervals_s = period_s * rng.lognormal(0, rng.uniform(0.14, 0.3), count)
        heights = np.minimum(intervals_s / period_s, 1.2)
    else:
        every = rng.choice([2, 2, 2, 3, 4])
        spells = ndimage.gaussian_filter1d(rng.standard_normal(count), 5) * 4 < rng.choice([9, 9, 0.5, -0.5])
        early = (np.arange(count) % every == 0) & spells
        shift = rng.uniform(0.15, 0.42) * early
        intervals_s = period_s * (1 - shift + np.roll(shift, 1) + rng.uniform(0, 0.02) * rng.standard_normal(count))
        heights = np.where(early, rng.uniform(0.15, 0.8), 1.0)
    beats_s = np.cumsum(intervals_s) - rng.uniform(3, 6)
    return _bumps(rng, times_s, beats_s, heights), beats_s


def _bumps(rng: Generator, times_s: Floats, beats_s: Floats, heights: Floats) -> Floats:
    """Each beat is a rise and a slower fall, and in most pulses a dicrotic wave follows it."""
    scale = np.sqrt(np.diff(beats_s).mean() / 0.8)
    since_s = (times_s[:, None] - beats_s) / scale
    rise_s = rng.uniform(0.08, 0.17)
    fall_s = rise_s * max(rng.uniform(0.6, 2.2), 1)
    beat = np.exp(-np.square(since_s / np.where(since_s < 0, rise_s, fall_s)))
    beat += max(rng.uniform(-0.3, 0.5), 0) * np.exp(-np.square((since_s - rng.uniform(0.22, 0.32)) / 0.12))
    pulse: Floats = beat @ heights
    return pulse
