"""Heart rate and signal quality, computed as the published protocols do. The product's own are in rppg_edge.vitals."""

import numpy as np

from rppg_edge.support.arrays import Floats
from rppg_training.evaluation import filters

_CLIP_BAND_HZ = (0.6, 4.0)
_TOOLBOX_BAND_HZ = (0.6, 3.3)
_HARMONIC_BPM = 10
_FUNDAMENTAL_SHARE = 0.1  # not in the paper, whose rule halves a clean 72 bpm for any ripple at 36
_PADDING = 32
_SNR_WIDTH_HZ = 0.1


def band_pass(pulse: Floats, rate_hz: float, band_hz: tuple[float, float] = _CLIP_BAND_HZ, order: int = 2) -> Floats:
    return filters.band_pass(pulse, rate_hz, band_hz, order)


def clip_rate_bpm(pulse: Floats, rate_hz: float) -> tuple[float, float]:
    """Contrast-Phys's rate, which lies on a 2 bpm grid for 30 s, and the same peak located by zero padding."""
    count = len(pulse)
    tapered = band_pass(pulse, rate_hz) * np.hanning(count)
    magnitude = np.abs(np.fft.rfft(tapered))
    low, high = (round(edge_hz * count / rate_hz) for edge_hz in _CLIP_BAND_HZ)
    magnitude[:low] = magnitude[high:] = 0
    summits = np.flatnonzero((magnitude[1:-1] > magnitude[:-2]) & (magnitude[1:-1] >= magnitude[2:])) + 1
    peaks = sorted(summits, key=lambda peak: -magnitude[peak]) or [magnitude.argmax()]
    bin_bpm = 60 * rate_hz / count
    is_harmonic = (
        len(peaks) > 1
        and abs(peaks[0] - 2 * peaks[1]) * bin_bpm < _HARMONIC_BPM
        and magnitude[peaks[1]] >= _FUNDAMENTAL_SHARE * magnitude[peaks[0]]
    )
    peak = int(peaks[1 if is_harmonic else 0])
    first = max(peak - 1, 0) * _PADDING
    around = np.abs(np.fft.rfft(tapered, count * _PADDING)[first : (peak + 1) * _PADDING + 1])
    return peak * bin_bpm, (first + int(around.argmax())) * bin_bpm / _PADDING


def whole_video_rate_bpm(pulse: Floats, rate_hz: float) -> float:
    """rPPG-Toolbox's rate: the highest bin in band, with no rule for harmonics."""
    frequency_hz, power, in_band = _toolbox_spectrum(pulse, rate_hz)
    return 60 * float(frequency_hz[in_band][power[in_band].argmax()])


def toolbox_snr_db(pulse: Floats, rate_hz: float, reference_bpm: float) -> float:
    """Power within 6 bpm of the reference rate and of its double, over the other power in band."""
    frequency_hz, power, in_band = _toolbox_spectrum(pulse, rate_hz)
    near = (np.abs(frequency_hz[:, None] - np.array([1, 2]) * reference_bpm / 60) <= _SNR_WIDTH_HZ).any(axis=1)
    floor = 1e-12 * power.sum()
    return 10 * float(np.log10((power[near].sum() + floor) / (power[in_band & ~near].sum() + floor)))


def waveform_correlations(pulse: Floats, reference: Floats, rate_hz: float) -> Floats:
    """Pearson's r of the band-passed waveforms. Entry k has the reference rolled k samples later."""
    ours, theirs = (each - each.mean() for each in (band_pass(pulse, rate_hz), band_pass(reference, rate_hz)))
    products = np.fft.irfft(np.fft.rfft(ours) * np.fft.rfft(theirs).conj(), len(ours))
    return products / float(np.linalg.norm(ours) * np.linalg.norm(theirs))


def _toolbox_spectrum(pulse: Floats, rate_hz: float) -> tuple[Floats, Floats, np.typing.NDArray[np.bool_]]:
    filtered = band_pass(filters.detrend(np.asarray(pulse, np.float64)), rate_hz, _TOOLBOX_BAND_HZ, order=1)
    size = 1 << (len(pulse) - 1).bit_length()
    frequency_hz = np.fft.rfftfreq(size, 1 / rate_hz)
    in_band = (frequency_hz >= _TOOLBOX_BAND_HZ[0]) & (frequency_hz <= _TOOLBOX_BAND_HZ[1])
    return frequency_hz, np.abs(np.fft.rfft(filtered, size)) ** 2, in_band
