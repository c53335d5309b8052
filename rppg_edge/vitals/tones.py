"""Steady tones: finding one in a spectrum, measuring it in many patches at once, and taking it out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rppg_edge.support.arrays import Flags, Floats, serial_product
from rppg_edge.vitals import policy
from rppg_edge.vitals.gaps import parts_of
from rppg_edge.vitals.spectrum import Spectrum

Phasors = NDArray[np.complexfloating[Any, Any]]

# The rate itself, then rates beside it that show the noise: in resolutions, where the taper passes none of the first.
_OFFSETS = np.array([0, -2.5, -1.5, 1.5, 2.5, 3.5])


def tones_of(spectrum: Spectrum, low_bpm: float, high_bpm: float, least_power: float = 0.0) -> list[float]:
    """The rates of the peaks that stand clear of the noise, strongest first."""
    found, near_bpm = [], 4 * spectrum.resolution_bpm
    for tone_bpm, power in spectrum.peaks(low_bpm, high_bpm)[:4]:
        if power > max(least_power, policy.TONE_PROMINENCE * spectrum.floor(tone_bpm)):
            strongest = spectrum.between(max(tone_bpm - near_bpm, 0.6 * tone_bpm), tone_bpm + near_bpm).max()
            if power > policy.SIDE_LOBE_SHARE * strongest:
                found.append(tone_bpm)
    return found


def remove_tone(signal: Floats, rate_hz: float, tone_bpm: float, seen: Flags | None = None) -> Floats:
    """A signal along its first axis, less its best fit by a tone and that tone's second harmonic."""
    seen = np.ones(len(signal), bool) if seen is None else seen
    phase_rad = np.outer(np.arange(len(signal)), [1, 2]) * (2 * np.pi * tone_bpm / 60 / rate_hz)
    waves = np.hstack([np.sin(phase_rad), np.cos(phase_rad), np.ones((len(signal), 1))]) * seen[:, None]
    rest: Floats = signal - waves[:, :4] @ np.linalg.lstsq(waves, signal, rcond=None)[0][:4]
    return rest


class ToneMeter:
    """Measures one rate in any number of patches, with a single product of matrices."""

    def __init__(self, rate_bpm: float, rate_hz: float, seen: Flags, removed_bpm: Sequence[float] = ()) -> None:
        cycles = rate_bpm / 60 / rate_hz + _OFFSETS / len(seen)
        phase_rad = np.outer(np.arange(len(seen)), 2 * np.pi * cycles).astype(np.float32)
        waves: Floats = np.hstack([np.cos(phase_rad), -np.sin(phase_rad)]) * seen[:, None]
        total = 0.0
        for part in parts_of(seen):
            count = part.stop - part.start
            middle = np.arange(count)[:, None] + 0.5 - count / 2
            taper = np.cos(np.pi * middle / count)
            faded = waves[part] * taper
            waves[part] = faded - faded.sum(0) / count - middle * (middle.T @ faded) / (middle.T @ middle)
            total += float(taper.sum())
        for tone_bpm in removed_bpm:
            waves = remove_tone(waves, rate_hz, tone_bpm, seen)
        self._rows = np.vstack([waves.T * (2 / total), seen / seen.sum()]).astype(np.float32)

    def measure(self, patches: Floats) -> tuple[Phasors, Floats]:
        """From levels (N, patches, 3), the relative amplitudes (rates, patches, 3) and the mean levels (patches, 3).

        The first rate is the one asked for. The others lie beside it, and show the noise.
        """
        sums = serial_product(self._rows, patches.reshape(len(patches), -1)).reshape(len(self._rows), -1, 3)
        cosines, sines, levels = sums[: len(_OFFSETS)], sums[len(_OFFSETS) : -1], sums[-1]
        return (cosines + 1j * sines) / (np.abs(levels) + 2), levels
