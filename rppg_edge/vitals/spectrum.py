"""Rates from spectra."""

from functools import lru_cache

import cv2
import numpy as np
from numpy.fft import rfft

from rppg_edge.support.arrays import Flags, Floats
from rppg_edge.vitals import policy
from rppg_edge.vitals.gaps import parts_of

# A little wider than the range, so that a rate at either limit still makes a peak. Stored calibrations depend on it.
BAND_BPM = (38.0, 210.0)


@lru_cache(maxsize=32)
def _window(count: int) -> tuple[Floats, Floats]:
    """A sine taper that keeps a tone's amplitude, and the unit vectors of a level and a slope."""
    middle = np.arange(count) + 0.5
    taper = np.sin(np.pi * middle / count)
    trends = np.stack([np.ones(count), middle - count / 2])
    return taper * (2 / taper.sum()), trends / (np.linalg.norm(trends, axis=1, keepdims=True) + 1e-30)


def tapered(signals: Floats) -> Floats:
    """Signals along the last axis, less their trend and faded at both ends."""
    taper, trends = _window(signals.shape[-1])
    return (signals - signals @ trends.T @ trends) * taper


def smoothed(signals: Floats, sigma: float) -> Floats:
    """Each row by a Gaussian, with `sigma` in samples. The ends are mirrored."""
    return np.asarray(cv2.GaussianBlur(signals, (0, 1), sigma, borderType=cv2.BORDER_REFLECT), signals.dtype)


class Spectrum:
    """Squared amplitudes on a grid several times finer than the signal resolves, summed over any leading axis."""

    def __init__(self, signals: Floats, rate_hz: float, seen: Flags | None = None) -> None:
        """Each run of `seen` samples has its own spectrum, and these are averaged: zeros would leak sidebands."""
        parts = [signals] if seen is None else [signals[..., part] for part in parts_of(seen)]
        length = 1 << (3 * signals.shape[-1]).bit_length()
        weights = [part.shape[-1] ** 2 for part in parts]
        self.resolution_bpm: float = 60 * rate_hz * sum(part.shape[-1] for part in parts) / sum(weights)
        self._step_bpm = 60 * rate_hz / length
        self._peaks: dict[tuple[float, float], list[tuple[float, float]]] = {}
        self.power: Floats = np.full(length // 2 + 1, 1e-30)
        for part, weight in zip(parts, weights, strict=True):
            bins = rfft(tapered(part), length)
            power = bins.real**2 + bins.imag**2
            self.power += (power.sum(0) if power.ndim > 1 else power) * (weight / sum(weights))

    @property
    def bpm(self) -> Floats:
        bpm: Floats = np.arange(len(self.power)) * self._step_bpm
        return bpm

    def between(self, low_bpm: float, high_bpm: float) -> Floats:
        return self.power[max(0, round(low_bpm / self._step_bpm)) : round(high_bpm / self._step_bpm) + 1]

    def at(self, rate_bpm: float) -> float:
        return float(self.power[min(round(rate_bpm / self._step_bpm), len(self.power) - 1)])

    def floor(self, rate_bpm: float) -> float:
        """The typical power around a rate, leaving out its own peak."""
        near = 1.3 * self.resolution_bpm
        far = max(50, 1.5 * near)
        below = self.between(max(30, rate_bpm - far), max(30, rate_bpm - near))
        around = np.sort(np.concatenate([below, self.between(rate_bpm + near, rate_bpm + far)]))
        return float(around[len(around) // 2])

    def prominence(self, rate_bpm: float) -> float:
        return self.at(rate_bpm) / self.floor(rate_bpm)

    def peaks(self, low_bpm: float = BAND_BPM[0], high_bpm: float = BAND_BPM[1]) -> list[tuple[float, float]]:
        """(rate, power) of each local maximum, strongest first, placed between the grid's points by a parabola."""
        if (low_bpm, high_bpm) not in self._peaks:
            self._peaks[low_bpm, high_bpm] = self._find_peaks(low_bpm, high_bpm)
        return self._peaks[low_bpm, high_bpm]

    def _find_peaks(self, low_bpm: float, high_bpm: float) -> list[tuple[float, float]]:
        first = max(1, round(low_bpm / self._step_bpm))
        power = self.power[first - 1 : round(high_bpm / self._step_bpm) + 2]
        tops = np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:]))
        left, top, right = power[tops], power[tops + 1], power[tops + 2]
        rates_bpm = (first + tops + 0.5 * (left - right) / (left - 2 * top + right)) * self._step_bpm
        return sorted(zip(rates_bpm.tolist(), top.tolist(), strict=True), key=lambda peak: -peak[1])

    def snr_db(self, rate_bpm: float) -> float:
        """Power within 6 bpm of the rate and 12 of its double, against the rest of the band."""
        bpm = self.bpm
        band = (bpm >= BAND_BPM[0]) & (bpm <= BAND_BPM[1])
        own = (np.abs(bpm - rate_bpm) <= 6) | (np.abs(bpm - 2 * rate_bpm) <= 12)
        return float(10 * np.log10((self.power[band & own].sum() + 1e-30) / self.power[band & ~own].sum()))


def fundamental(peaks: list[tuple[float, float]], resolution_bpm: float) -> tuple[float, float]:
    """The strongest peak, unless it is the second or third harmonic of another strong one."""
    top_bpm, top_power = peaks[0]
    for rate_bpm, power in peaks[1:]:
        if power < policy.FUNDAMENTAL_SHARE * top_power:
            break
        if any(divides(rate_bpm, top_bpm, order, resolution_bpm) for order in (2, 3)):
            return rate_bpm, power
    return peaks[0]


def may_be_harmonic(peaks: list[tuple[float, float]], resolution_bpm: float) -> bool:
    """Whether the runner-up lies at half the strongest peak's rate, too weak to be taken and too strong to ignore."""
    (top_bpm, top_power), (rate_bpm, power) = peaks[0], peaks[min(1, len(peaks) - 1)]
    doubtful = policy.DOUBTFUL_SHARE < power / top_power < policy.FUNDAMENTAL_SHARE
    return doubtful and divides(rate_bpm, top_bpm, 2, resolution_bpm)


def divides(rate_bpm: float, multiple_bpm: float, order: int, resolution_bpm: float) -> bool:
    return abs(multiple_bpm / order - rate_bpm) < 1 + 0.25 * resolution_bpm


def estimate_rate_bpm(pulse: Floats, rate_hz: float, seen: Flags | None = None) -> float | None:
    """The pulse's rate, with no judgement of whether there is a pulse. None for a flat signal."""
    spectrum = Spectrum(pulse, rate_hz, seen)
    peaks = spectrum.peaks()
    return fundamental(peaks, spectrum.resolution_bpm)[0] if peaks else None


def snr_db(pulse: Floats, rate_hz: float, rate_bpm: float) -> float:
    return Spectrum(pulse, rate_hz).snr_db(rate_bpm)
