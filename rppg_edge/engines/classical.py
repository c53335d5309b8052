"""Two methods without weights, as streams: POS (Wang et al., 2017) and CHROM (de Haan and Jeanne, 2013).

Both project each window of the skin's colour onto two axes, mix those by their spreads, and add up the windows.
"""

from collections.abc import Callable

import numpy as np

from rppg_edge.engines.backends import NUMPY
from rppg_edge.engines.manifest import Manifest, StreamSpec
from rppg_edge.engines.rows import SeparateRowsEngine, Stream
from rppg_edge.support.arrays import Floats

_FRAME_RATE_HZ = 30.0
_WINDOW_FRAMES = 48  # the papers' 1.6 s
_STEP_FRAMES = 4
_CROP_PX = 24
# Each paper's two axes, signed so that they are added, and so that more blood, which darkens green most, is positive.
_POS_AXES = -np.array([[0.0, 1.0, -1.0], [-2.0, 1.0, 1.0]])
_CHROM_AXES = np.array([[3.0, -2.0, 0.0], [-1.5, -1.0, 1.5]])
_CHROM_BAND_HZ = (40 / 60, 240 / 60)
_WINDOWS = np.arange(_STEP_FRAMES)[:, None] + np.arange(_WINDOW_FRAMES)

_Y, _X = (np.indices((_CROP_PX, _CROP_PX)).reshape(2, -1) + 0.5) * 2 / _CROP_PX - 1
_OVAL = np.clip(4 * (1 - (_X / 0.85) ** 2 - (_Y / 1.05) ** 2), 0, 1)
_CHEEKS_AND_NOSE = np.flatnonzero((np.abs(_X) < 0.5) & (np.abs(_Y) < 0.35))
_STEPS_PER_MASK = 4


def _skin_weights(picture: Floats) -> Floats:
    """Favour pixels (N, 3) that look like this face's own cheeks, so that no skin tone is assumed."""
    log_colour = np.log(picture + 4.0)
    offset = log_colour - np.median(log_colour[_CHEEKS_AND_NOSE], axis=0)
    brightness = offset.mean(axis=1)
    tint = np.square(offset - brightness[:, None]).sum(axis=1)
    weights: Floats = _OVAL * np.exp(-tint / (2 * 0.15**2) - brightness**2 / (2 * 0.5**2))
    return weights / max(float(weights.sum()), 1e-30)


def _mix(axes: Floats) -> Floats:
    """(windows, frames, 2) to (windows, frames): the second axis is scaled to the first's spread, and added."""
    spread = np.sqrt(np.square(axes).sum(axis=1))
    mixed: Floats = axes[..., 0] + spread[:, :1] / (spread[:, 1:] + 1e-12) * axes[..., 1]
    return mixed


def _band_pass() -> Floats:
    """An ideal filter's action on one window, as a matrix."""
    lag = np.subtract.outer(np.arange(_WINDOW_FRAMES), np.arange(_WINDOW_FRAMES))
    low, high = (2 * edge_hz / _FRAME_RATE_HZ for edge_hz in _CHROM_BAND_HZ)
    matrix: Floats = high * np.sinc(high * lag) - low * np.sinc(low * lag)
    return matrix


_BAND_PASS, _TAPER = _band_pass(), 2 * np.hanning(_WINDOW_FRAMES + 1)[:-1]
# Each takes windows of colours relative to their mean, (windows, frames, 3).
_METHODS: dict[str, Callable[[Floats], Floats]] = {
    "pos": lambda colours: _mix(colours @ _POS_AXES.T),
    "chrom": lambda colours: _mix(_BAND_PASS @ (colours @ _CHROM_AXES.T)) * _TAPER,
}


class _ColourStream:
    def __init__(self, method: Callable[[Floats], Floats]) -> None:
        self._method = method
        self._steps = 0
        self._pixels = np.zeros((_STEP_FRAMES + 1, _CROP_PX**2, 3))  # the previous frame, then this step's
        self._weights: Floats = _OVAL
        self._trace = np.ones((_WINDOW_FRAMES + _STEP_FRAMES - 1, 3))
        self._overlap = np.zeros(len(self._trace))

    def __call__(self, frames: Floats) -> Floats:
        self._follow_skin(frames.reshape(_STEP_FRAMES, -1, 3))
        windows = self._trace[_WINDOWS]
        tuned = self._method(windows * (_WINDOW_FRAMES / windows.sum(axis=1, keepdims=True)) - 1)
        total = self._overlap + np.bincount(_WINDOWS.ravel(), tuned.ravel())
        self._overlap[:-_STEP_FRAMES] = total[_STEP_FRAMES:]
        return (total[:_STEP_FRAMES] * (100 / _WINDOW_FRAMES)).astype(np.float32)

    def _follow_skin(self, pixels: Floats) -> None:
        self._pixels[0] = self._pixels[-1] if self._steps else pixels[0]
        self._pixels[1:] = pixels
        if self._steps % _STEPS_PER_MASK == 0:
            self._weights = _skin_weights(self._pixels[0])
        self._steps += 1
        # Chained ratios, each under one mask: a change of mask then leaves no step in the trace.
        colours = self._weights @ self._pixels + 1e-3
        self._trace[:-_STEP_FRAMES] = self._trace[_STEP_FRAMES:] / self._trace[-1]
        self._trace[-_STEP_FRAMES:] = colours[1:] / colours[0]


class ClassicalEngine(SeparateRowsEngine):
    """Its pulse is in percent of the skin's brightness."""

    backend = NUMPY

    def __init__(self, method: str) -> None:
        super().__init__()
        spec = StreamSpec(_FRAME_RATE_HZ, _CROP_PX, 1.0, _STEP_FRAMES, _WINDOW_FRAMES - 1)
        self.manifest = Manifest(method, spec, precision="fp64")

    def _start_stream(self) -> Stream:
        return _ColourStream(_METHODS[self.manifest.model])
