"""Rates from spectra."""

from functools import lru_cache

import cv2
import numpy as np
from numpy.fft import rfft

from rppg_edge.support.arrays import Flags, Floats
from rppg_edge.vitals.gaps import parts_of

# A little wider than the range, so that a rate at either limit still makes a peak.
BAND_BPM = (38.0, 210.0)
_FUNDAMENTAL_SHARE = 0.3  # of a harmonic's power: a pulse's second can be 1.8 times as tall as its first


@lru_cache(maxsize=32)
def taper_and_trends(count: int) -> tuple[Floats, Floats]:
    """A sine taper, and the unit vectors of a level and a slope."""
    middle = np.arange(count) + 0.5
    taper = np.sin(np.pi * middle / count)
    trends = np.stack([np.ones(count), middle - count / 2])
    return taper, trends / (np.linalg.norm(trends, axis=1, keepdims=True) + 1e-30)


def tapered(signals: Floats) -> Floats:
    """Signals along the last axis, less their trend and faded at both ends."""
    taper, trends = taper_and_trends(signals.shape[-1])
    faded: Floats = (signals - signals @ trends.T @ trends) * (taper * (2 / taper.sum()))
    return faded


def smoothed(signals: Floats, sigma: float) -> Floats:
    """Each row by a Gaussian, with `sigma` in samples. The ends are mirrored."""
    return np.asarray(cv2.GaussianBlur(signals, (0, 1), sigma, borderType=cv2.BORDER_REFLECT), signals.dtype)


def powers(signals: Floats, seen: Flags | None = None) -> Floats:
    """Squared amplitudes along the last axis, on a grid several times finer than the signals resolve.

    Each run of `seen` samples has its own spectrum, and these are averaged: zeros would leak sidebands.
    """
    parts = [signals] if seen is None else [signals[..., part] for part in parts_of(seen)]
    length, total = 1 << (3 * signals.shape[-1]).bit_length(), sum(part.shape[-1] ** 2 for part in parts)
    power: Floats = np.full((*signals.shape[:-1], length // 2 + 1), 1e-30)
    for part in parts:
        bins = rfft(tapered(part), length)
        power += (bins.real**2 + bins.imag**2) * (part.shape[-1] ** 2 / total)
    return power


class Spectrum:
    """The `powers` of one signal, or of several as rows. Whatever names one peak is about the first row."""

    def __init__(self, signals: Floats, rate_hz: float, seen: Flags | None = None) -> None:
        self._adopt(powers(signals, seen), rate_hz, np.ones(signals.shape[-1], bool) if seen is None else seen)

    @classmethod
    def of(cls, power: Floats, rate_hz: float, seen: Flags) -> "Spectrum":
        spectrum = cls.__new__(cls)
        spectrum._adopt(power, rate_hz, seen)
        return spectrum

    def _adopt(self, power: Floats, rate_hz: float, seen: Flags) -> None:
        counts = [part.stop - part.start for part in parts_of(seen)]
        self.resolution_bpm: float = 60 * rate_hz * sum(counts) / sum(count**2 for count in counts)
        self.rows = np.atleast_2d(power)
        self.power: Floats = self.rows[0]
        self._step_bpm = 30 * rate_hz / (len(self.power) - 1)

    @property
    def bpm(self) -> Floats:
        bpm: Floats = np.arange(len(self.power)) * self._step_bpm
        return bpm

    def between(self, low_bpm: float, high_bpm: float) -> Floats:
        """(rows, rates), with at least one rate."""
        first = min(max(0, round(low_bpm / self._step_bpm)), len(self.power) - 1)
        return self.rows[:, first : max(first, round(high_bpm / self._step_bpm)) + 1]

    def at(self, rates_bpm: Floats) -> Floats:
        """(rows, rates): the most power within a step of the grid."""
        nearest = np.rint(rates_bpm / self._step_bpm).astype(int)
        power: Floats = self.rows.take(nearest + np.array([[-1], [0], [1]]), 1, mode="clip").max(1)
        return power

    def floor(self, rate_bpm: float) -> Floats:
        """Each row's typical power around a rate, leaving out its own peak."""
        near = 1.3 * self.resolution_bpm
        far = max(50, 1.5 * near)
        below = self.between(max(30, rate_bpm - far), max(30, rate_bpm - near))
        around = np.sort(np.hstack([below, self.between(rate_bpm + near, rate_bpm + far)]))
        return around[:, around.shape[1] // 2]

    def peaks(self, low_bpm: float = BAND_BPM[0], high_bpm: float = BAND_BPM[1]) -> list[tuple[float, float]]:
        """(rate, power) of each local maximum, strongest first, placed between the grid's points by a parabola."""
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


def estimate_rate_bpm(pulse: Floats, rate_hz: float) -> float | None:
    """The strongest peak, unless it is a harmonic of another strong one. None for a flat signal.

    It makes no judgement of whether there is a pulse, and so suits a contact sensor's.
    """
    spectrum = Spectrum(pulse, rate_hz)
    if not (peaks := spectrum.peaks()):
        return None
    (top_bpm, top_power), reach_bpm = peaks[0], 1 + spectrum.resolution_bpm / 4
    strong_bpm = (rate_bpm for rate_bpm, power in peaks if power >= _FUNDAMENTAL_SHARE * top_power)
    return next((bpm for bpm in strong_bpm if min(abs(top_bpm / 2 - bpm), abs(top_bpm / 3 - bpm)) < reach_bpm), top_bpm)


def snr_db(pulse: Floats, rate_hz: float, rate_bpm: float) -> float:
    return Spectrum(pulse, rate_hz).snr_db(rate_bpm)
