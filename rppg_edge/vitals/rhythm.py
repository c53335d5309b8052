"""Compares the beats with the spectrum, whose peak is the heart rate only while the beats are alike and even."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from rppg_edge.support.arrays import Flags, Floats
from rppg_edge.vitals import policy
from rppg_edge.vitals.spectrum import smoothed

_PHASES = np.arange(32) / 32


class Rhythm:
    """One face's uneven beats. They are remembered, because such a rhythm can look steady for a whole window."""

    def __init__(self, rate_hz: float) -> None:
        self._rate_hz = rate_hz
        self._episodes_s: deque[float] = deque([-np.inf] * policy.EPISODES_IN_MEMORY, policy.EPISODES_IN_MEMORY)
        self._uneven_s = self._paired_s = -np.inf  # when beats last came unevenly, and in pairs
        self._peaks: list[tuple[float, float]] = []  # the time and rate of each recent window

    def is_irregular(self, pulse: Floats, skin_rgb: Floats, peak_bpm: float, end_s: float) -> bool:
        """Take an unbroken window whose last sample is at `end_s`, and whose strongest rhythm is `peak_bpm`."""
        period = 60 * self._rate_hz / peak_bpm
        miscounted = False
        odd_s: list[float] = []
        if shows_in_skin(pulse, skin_rgb, period):
            signals = np.array([pulse, -skin_rgb[:, 1]])
            sigma = min(self._rate_hz / 20, period / 9)
            waves = smoothed(signals, sigma) - smoothed(signals, period)
            noises = _white_noise(signals) / np.sqrt(2 * np.sqrt(np.pi) * sigma)  # as much as smoothing leaves
            beats = _beat_rises(waves[0])
            beats_s = end_s + (beats - len(pulse) + 1) / self._rate_hz
            if noises[0] < policy.BEAT_NOISE_SHARE * _height(waves[0]):
                odd_s = _odd_intervals_s(beats_s)
            miscounted = bool(odd_s) and abs(60 / np.diff(beats_s).mean() - peak_bpm) > policy.BEAT_COUNT_BPM
            if _swing(waves[1], period) < policy.MOVEMENT_SWING_TIMES:
                for time_s in odd_s:
                    self._remember(time_s)
                if any(_has_second_beat(waves[row], noises[row], beats, period, self._rate_hz) for row in (0, 1)):
                    self._paired_s = end_s
        steady = self._is_steady(peak_bpm, end_s)
        if peak_bpm < policy.SLOW_BPM:
            return miscounted or end_s - max(self._uneven_s, self._paired_s) < policy.SLOW_HOLD_S
        held = end_s - self._uneven_s < policy.HOLD_S and (bool(odd_s) or not steady)
        return miscounted or held or end_s == self._paired_s

    def _is_steady(self, peak_bpm: float, end_s: float) -> bool:
        """Early beats now and then leave the rate between them as it was."""
        self._peaks = [peak for peak in self._peaks if peak[0] > end_s - policy.RHYTHM_MEMORY_S] + [(end_s, peak_bpm)]
        near = sum(abs(rate_bpm - peak_bpm) < policy.STEADY_BPM for _, rate_bpm in self._peaks)
        return near >= policy.STEADY_SHARE * len(self._peaks)

    def _remember(self, time_s: float) -> None:
        if time_s > self._episodes_s[-1] + policy.EPISODE_S:
            self._episodes_s.append(time_s)
            if time_s - self._episodes_s[0] < policy.RHYTHM_MEMORY_S:
                self._uneven_s = max(self._uneven_s, time_s)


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


def shows_in_skin(pulse: Floats, skin_rgb: Floats, period: float) -> bool:
    """Whether the skin itself plainly darkens with each of the model's beats, which are `period` samples long."""
    signals = np.array([pulse, -skin_rgb[:, 1]])
    first, second = smoothed(signals, period / 10) - smoothed(signals, period / 2)
    return bool(first @ second > policy.CLEAR_CORRELATION * np.sqrt((first @ first) * (second @ second)))


def _white_noise(signals: Floats) -> Floats:
    """Each row's standard deviation. Fourth differences leave little of a pulse, and multiply a variance by 70."""
    deviations: Floats = np.abs(np.diff(signals, 4)).mean(1) * np.sqrt(np.pi / 2 / 70)
    return deviations


def _height(wave: Floats) -> float:
    return float(np.ptp(np.sort(wave)[[len(wave) // 20, -len(wave) // 20]]))


def _swing(wave: Floats, period: float) -> float:
    """The largest swing within a beat's length, over the typical one."""
    length = min(round(period), len(wave))
    swings = np.sort(np.ptp(wave[len(wave) % length :].reshape(-1, length), axis=1))
    return float(swings[-1] / (swings[len(swings) // 2] + 1e-30))


def _rises(wave: Floats) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Where each whole rise starts and ends."""
    turns = np.diff((np.diff(wave) > 0).astype(int))
    starts, ends = np.flatnonzero(turns > 0) + 1, np.flatnonzero(turns < 0) + 1
    ends = ends[ends > starts[0]] if len(starts) else starts
    return starts[: len(ends)], ends


def _beat_rises(wave: Floats) -> Floats:
    """The middle of each beat's rise, in samples."""
    starts, ends = _rises(wave)
    tall = wave[ends] - wave[starts] > policy.BEAT_RISE_SHARE * _height(wave)
    starts, ends = starts[tall], ends[tall]
    # Each step of a rise weighs by its height.
    moments = np.concatenate([[0], np.cumsum(np.diff(wave) * (np.arange(len(wave) - 1) + 0.5))])
    middles: Floats = (moments[ends] - moments[starts]) / (wave[ends] - wave[starts])
    return middles


def _odd_intervals_s(beats_s: Floats) -> list[float]:
    """When intervals were unlike the mean of their neighbours. A rate that only rises or falls has none."""
    changes = np.diff(np.log(np.diff(beats_s)))
    odd = (changes[1:] * changes[:-1] < 0) & (np.abs(np.diff(changes)) / 2 > policy.ODD_INTERVAL_SHARE)
    times_s: list[float] = beats_s[2:-1][odd].tolist()
    return times_s


def _has_second_beat(wave: Floats, noise: float, beats: Floats, period: float, rate_hz: float) -> bool:
    """Whether the mean cycle holds another rise, too weak to count each time, that is no dicrotic wave."""
    beats = beats[beats + period < len(wave)]
    rate_bpm = 60 * rate_hz / period
    if len(beats) < 2 or rate_bpm > policy.SECOND_BEAT_BPM:
        return False
    cycle = np.interp(beats[:, None] + _PHASES * period, np.arange(len(wave)), wave).mean(0)
    doubt = policy.SECOND_BEAT_NOISE_TIMES * noise / np.sqrt(len(beats)) / (np.ptp(cycle) + 1e-30)
    cycle = (cycle - cycle.min()) / (np.ptp(cycle) + 1e-30)
    starts, ends = _rises(cycle)
    heights, delays_s = cycle[ends] - cycle[starts] - doubt, (ends - cycle.argmax()) / len(_PHASES) * period / rate_hz
    apart = (cycle[starts] < policy.SECOND_BEAT_START_SHARE) & (heights > policy.SECOND_BEAT_SHARE)
    late = (delays_s > policy.LATE_BEAT_S) & (heights > policy.LATE_BEAT_SHARE)
    return bool(apart.any() or (late.any() and rate_bpm < policy.VERY_SLOW_BPM))
