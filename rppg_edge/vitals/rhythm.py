"""Compares the beats with the spectrum, whose peak is the heart rate only while the beats are alike and even."""

import numpy as np
from numpy.typing import NDArray

from rppg_edge.arrays import Flags, Floats
from rppg_edge.vitals import policy
from rppg_edge.vitals.spectrum import smoothed

_PHASES = np.arange(32) / 32


class Rhythm:
    """One face's uneven beats. They are remembered, because such a rhythm can look steady for a whole window."""

    def __init__(self, rate_hz: float) -> None:
        self._rate_hz = rate_hz
        self._episodes_s: list[float] = []

    def is_irregular(self, pulse: Floats, skin_rgb: Floats, peak_bpm: float, end_s: float) -> bool:
        """Take an unbroken window whose last sample is at `end_s`, and whose strongest rhythm is `peak_bpm`."""
        period = 60 * self._rate_hz / peak_bpm
        uneven = False
        if _likeness(pulse, -skin_rgb[:, 1], period) > policy.CLEAR_CORRELATION:
            wave = smoothed(pulse, min(self._rate_hz / 20, period / 12)) - smoothed(pulse, period)
            beats = _beat_rises(wave)
            beats_s = end_s + (beats - len(pulse) + 1) / self._rate_hz
            episodes_s = _episodes_s(beats_s)
            known_s = self._episodes_s[-1] if self._episodes_s else -np.inf
            self._episodes_s += [time_s for time_s in episodes_s if time_s > known_s + policy.EPISODE_S]
            if episodes_s:
                counted_bpm = 60 / np.diff(beats_s).mean()
                uneven = abs(counted_bpm - peak_bpm) > policy.BEAT_COUNT_BPM
                uneven |= len(episodes_s) >= policy.EPISODES_IN_WINDOW
            uneven = uneven or _has_second_beat(wave, beats, period, self._rate_hz)
        self._episodes_s = [time_s for time_s in self._episodes_s if time_s > end_s - policy.SLOW_RHYTHM_MEMORY_S]
        memory_s = policy.SLOW_RHYTHM_MEMORY_S if peak_bpm < policy.SLOW_RHYTHM_BPM else policy.RHYTHM_MEMORY_S
        return uneven or sum(time_s > end_s - memory_s for time_s in self._episodes_s) >= policy.EPISODES_IN_MEMORY


def beats_per_cycle(signal: Floats, period: float, seen: Flags) -> int:
    """2 or 3 if the signal repeats far better after that many periods than after one, and otherwise 1."""
    places = np.arange(len(signal))
    mismatches = []
    for lag in (period, 2 * period, 3 * period):
        both = seen & (np.interp(places + lag, places, seen, right=0) == 1)
        if both.sum() < lag / 2:
            break
        mismatches.append(np.var((np.interp(places + lag, places, signal) - signal)[both]))
    if len(mismatches) < 2 or mismatches[0] <= policy.BEAT_MISMATCH_SHARE * 2 * signal[seen].var():
        return 1
    best = int(np.argmin(mismatches))
    return best + 1 if mismatches[best] < policy.CYCLE_MISMATCH_SHARE * mismatches[0] else 1


def _likeness(first: Floats, second: Floats, period: float) -> float:
    first, second = (smoothed(signal, period / 10) - smoothed(signal, period / 2) for signal in (first, second))
    return float(first @ second / np.sqrt((first @ first) * (second @ second) + 1e-30))


def _rises(wave: Floats) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Where each whole rise starts and ends."""
    turns = np.diff((np.diff(wave) > 0).astype(int))
    starts, ends = np.flatnonzero(turns > 0) + 1, np.flatnonzero(turns < 0) + 1
    ends = ends[ends > starts[0]] if len(starts) else starts
    return starts[: len(ends)], ends


def _beat_rises(wave: Floats) -> Floats:
    """The middle of each beat's rise, in samples."""
    starts, ends = _rises(wave)
    tall = wave[ends] - wave[starts] > policy.BEAT_RISE_SHARE * np.ptp(
        np.sort(wave)[[len(wave) // 20, -len(wave) // 20]]
    )
    starts, ends = starts[tall], ends[tall]
    # Each step of a rise weighs by its height.
    moments = np.concatenate([[0], np.cumsum(np.diff(wave) * (np.arange(len(wave) - 1) + 0.5))])
    middles: Floats = (moments[ends] - moments[starts]) / (wave[ends] - wave[starts])
    return middles


def _episodes_s(beats_s: Floats) -> list[float]:
    """When intervals were unlike both their neighbours. A rate that only rises or falls has none."""
    changes = np.diff(np.log(np.diff(beats_s)))
    odd = (changes[1:] * changes[:-1] < 0) & (
        np.minimum(abs(changes[1:]), abs(changes[:-1])) > policy.ODD_INTERVAL_SHARE
    )
    episodes_s: list[float] = []
    for time_s in beats_s[2:-1][odd].tolist():
        if not episodes_s or time_s > episodes_s[-1] + policy.EPISODE_S:
            episodes_s.append(time_s)
    return episodes_s


def _has_second_beat(wave: Floats, beats: Floats, period: float, rate_hz: float) -> bool:
    """Whether the mean cycle holds another rise, too weak to count each time, that is no dicrotic wave."""
    beats = beats[beats + period < len(wave)]
    if len(beats) < 2:
        return False
    cycle = np.interp(beats[:, None] + _PHASES * period, np.arange(len(wave)), wave).mean(0)
    cycle = (cycle - cycle.min()) / (np.ptp(cycle) + 1e-30)
    starts, ends = _rises(cycle)
    heights, delays_s = cycle[ends] - cycle[starts], (ends - cycle.argmax()) / len(_PHASES) * period / rate_hz
    apart = (cycle[starts] < policy.SECOND_BEAT_START_SHARE) & (heights > policy.SECOND_BEAT_SHARE)
    return bool((apart | ((delays_s > policy.LATE_BEAT_S) & (heights > policy.LATE_BEAT_SHARE))).any())
