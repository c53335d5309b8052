"""The plane-orthogonal-to-skin method (Wang, den Brinker, Stuijk and de Haan, 2017), as a stream."""

import numpy as np

from rppg_edge.arrays import Floats
from rppg_edge.engines.manifest import Manifest, StreamSpec
from rppg_edge.engines.rows import SeparateRowsEngine, Stream

_WINDOW_FRAMES = 48  # the paper's 1.6 s
_STEP_FRAMES = 4
_CROP_PX = 24
# The paper's two axes, negated so that more blood, which darkens green most, reads as positive.
_PLANE = -np.array([[0.0, 1.0, -1.0], [-2.0, 1.0, 1.0]])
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
    return weights / max(weights.sum(), 1e-30)


class _PosStream:
    def __init__(self) -> None:
        self._steps = 0
        self._pixels = np.zeros((_STEP_FRAMES + 1, _CROP_PX**2, 3))  # the previous frame, then this step's
        self._weights: Floats = _OVAL
        self._trace = np.ones((_WINDOW_FRAMES + _STEP_FRAMES - 1, 3))
        self._overlap = np.zeros(len(self._trace))

    def __call__(self, frames: Floats) -> Floats:
        self._follow_skin(frames.reshape(_STEP_FRAMES, -1, 3))
        windows = self._trace[_WINDOWS]
        axes = (windows * (_WINDOW_FRAMES / windows.sum(axis=1, keepdims=True)) - 1) @ _PLANE.T
        spread = np.sqrt(np.square(axes).sum(axis=1))
        tuned = axes[..., 0] + spread[:, :1] / (spread[:, 1:] + 1e-12) * axes[..., 1]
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


class PosEngine(SeparateRowsEngine):
    """The baseline without weights. Its pulse is in percent of the skin's brightness."""

    backend = "numpy"
    manifest = Manifest("pos", StreamSpec(30.0, _CROP_PX, 1.0, _STEP_FRAMES, _WINDOW_FRAMES - 1), precision="fp64")

    def _start_stream(self) -> Stream:
        return _PosStream()
