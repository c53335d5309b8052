"""Following one rhythm through a window: counting its cycles, measuring it in many patches, and taking it out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from rppg_edge.support.arrays import Flags, Floats
from rppg_edge.vitals.gaps import parts_of
from rppg_edge.vitals.spectrum import taper_and_trends

Phasors = NDArray[np.complexfloating[Any, Any]]

# The rate itself, then rates beside it that show the noise: in resolutions, where the taper passes none of the first.
_OFFSETS = np.array([0, -2.5, -1.5, 1.5, 2.5])


@dataclass(frozen=True)
class Cycles:
    rate_bpm: float  # the mean over the window, which is what a reading gives
    scatter_bpm: float
    turns: Phasors  # of size 1, or 0 where the face was not seen; each turns once a cycle
    heights: Floats  # of the rhythm at each seen sample, over its typical height


def count_cycles(pulse: Floats, rate_hz: float, peak_bpm: float, seen: Flags) -> Cycles:
    """A tapered spectrum's peak favours the window's middle, and lags a rate that moves. The phase does neither."""
    period = 60 * rate_hz / peak_bpm
    steady = np.exp(2j * np.pi / period * np.arange(len(pulse))) * seen
    reach = round(3 * period)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / period) ** 2)
    turned = (pulse - pulse[seen].mean()) * steady.conj()
    sums, counts = (np.convolve(signal, kernel)[reach:-reach] for signal in (turned, seen))
    phasors = sums / (counts + 1e-9)
    steps = (phasors[1:] * phasors[:-1].conj())[seen[1:] & seen[:-1]]
    powers = np.abs(steps) + 1e-30
    powers /= np.sort(powers)[len(powers) // 2]
    # Where the pulse fades its phase means little; where it swells, that is no reason to count it twice.
    weights = np.minimum(powers, 1)
    weights /= weights.sum()
    offsets_bpm = np.angle(steps) * (60 * rate_hz / (2 * np.pi))
    mean_bpm = float(offsets_bpm @ weights)
    turns = steady * phasors / (np.abs(phasors) + 1e-30)
    return Cycles(peak_bpm + mean_bpm, math.sqrt((offsets_bpm - mean_bpm) ** 2 @ weights), turns, np.sqrt(powers))


def solved(square: Floats, wanted: Floats, damping: float) -> Floats:
    """Solves a small damped system, in float64. NumPy's solver takes several times as long to start."""
    scaled = square / damping + np.eye(len(square))  # OpenCV takes a tiny matrix for a singular one
    return np.asarray(cv2.solve(scaled, wanted.reshape(len(square), -1) / damping)[1], float).reshape(wanted.shape)


def remove_tones(signal: Floats, rate_hz: float, tones_bpm: Sequence[float], seen: Flags) -> Floats:
    """A signal along its first axis, less its best fit by steady tones."""
    if not tones_bpm:
        return signal
    phase_rad = np.outer(np.arange(len(signal)), tones_bpm) * (2 * np.pi / 60 / rate_hz)
    waves = np.hstack([np.sin(phase_rad), np.cos(phase_rad)])
    waves = (waves - waves[seen].mean(0)) * seen[:, None]
    rest: Floats = signal - waves @ solved(waves.T @ waves, waves.T @ signal, 1e-6)
    return rest


class ToneMeter:
    """Measures one rate in any number of patches, with a single product of matrices."""

    def __init__(self, rate_bpm: float, rate_hz: float, seen: Flags, ignored_bpm: Sequence[float]) -> None:
        cycles = rate_bpm / 60 / rate_hz + _OFFSETS / len(seen)
        phase_rad = np.outer(np.arange(len(seen)), 2 * np.pi * cycles).astype(np.float32)
        waves: Floats = np.hstack([np.cos(phase_rad), -np.sin(phase_rad)]) * seen[:, None]
        total = 0.0
        for part in parts_of(seen):
            taper, trends = taper_and_trends(part.stop - part.start)
            faded = waves[part] * taper[:, None]
            waves[part] = faded - trends.T @ (trends @ faded)
            total += float(taper.sum())
        self._rows = (remove_tones(waves, rate_hz, ignored_bpm, seen).T * (2 / total)).astype(np.float32)

    def measure(self, patches: Floats, levels: Floats) -> Phasors:
        """From patches (N, ..., 3) and their usual levels, the amplitudes (rates, ..., 3) as shares of those levels.

        The first rate is the one asked for. The others lie beside it, and show the noise.
        """
        sums = self._rows @ patches.reshape(len(patches), -1) / (np.abs(levels).ravel() + 2)
        amplitudes: Phasors = sums[: len(_OFFSETS)] + 1j * sums[len(_OFFSETS) :]
        return amplitudes.reshape(len(_OFFSETS), *levels.shape)
