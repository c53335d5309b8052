"""The published protocols' two filters. They equal SciPy's, which a device's install lacks, to rounding."""

import numpy as np

from rppg_edge.support.arrays import Floats

_BUTTERWORTH = {1: (1, 1), 2: (1, 2**0.5, 1)}  # the low-pass prototypes' denominators
_RING_S = 30.0  # by then a filter that passes 0.6 Hz has forgotten an impulse
_SMOOTHNESS = 100


def band_pass(pulse: Floats, rate_hz: float, band_hz: tuple[float, float], order: int) -> Floats:
    """A Butterworth filter, run forward and backward as `scipy.signal.filtfilt` runs it."""
    pad = 3 * (2 * order + 1)
    pulse = np.asarray(pulse, np.float64)
    values = np.concatenate([2 * pulse[0] - pulse[pad:0:-1], pulse, 2 * pulse[-1] - pulse[-2 : -pad - 2 : -1]])
    size = 1 << (len(values) + round(_RING_S * rate_hz)).bit_length()
    low, high = np.tan(np.pi * np.minimum(band_hz, 0.49 * rate_hz) / rate_hz)
    s = 1j * np.tan(np.pi * np.fft.rfftfreq(size)[1:-1])  # the bilinear transform
    response = np.pad(1 / np.polyval(_BUTTERWORTH[order], (s**2 + low * high) / (s * (high - low))), 1)
    for _ in range(2):  # each pass starts as if its first value had always been there
        values = np.fft.irfft(np.fft.rfft(values - values[0], size) * response)[: len(values)][::-1]
    return values[pad:-pad]


def detrend(pulse: Floats) -> Floats:
    """Tarvainen's smoothness prior, x - (I + λ²DᵀD)⁻¹x, with D the second difference.

    On a mirrored signal that is a filter. Mirroring adds one term at each end, which Woodbury's identity takes out.
    """
    count = len(pulse)
    ends = np.zeros((2, count))
    ends[0, :2] = ends[1, -2:] = _SMOOTHNESS, -_SMOOTHNESS
    rows = np.vstack([pulse, ends])
    gain = 1 / (1 + (_SMOOTHNESS * (2 - 2 * np.cos(2 * np.pi * np.fft.rfftfreq(2 * count)))) ** 2)
    smooth = np.fft.irfft(np.fft.rfft(np.hstack([rows, rows[:, ::-1]])) * gain)[:, :count]
    trend: Floats = smooth[0] + np.linalg.solve(np.eye(2) - ends @ smooth[1:].T, ends @ smooth[0]) @ smooth[1:]
    return pulse - trend
