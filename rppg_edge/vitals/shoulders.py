"""Follows the shoulders and chest below a face, to a small fraction of a pixel."""

from functools import cache
from random import Random

import cv2
import numpy as np

from rppg_edge.faces.face import Face
from rppg_edge.faces.sampling import gray_samples
from rppg_edge.frames import Frame
from rppg_edge.support.arrays import Floats

REGIONS = 3  # side by side: a shoulder, the chest, a shoulder
# In face sizes.
_SIDE = 0.9
_BELOW_CENTRE = 1.05
_SLACK = 0.15  # the regions stay put in the frame until the face has moved this far

_CELLS = 16  # along a region's side
# Five looks a second are plenty for breathing. At even times, a fast shake would alias to a slow rhythm.
_PERIODS_S = (0.11, 0.25)
_LONGEST_PERIOD_S = 0.6
# A region whose edges are fainter than a level a cell is taken to be still.
_DAMPING = np.eye(3) * _CELLS**2


class Shoulders:
    def __init__(self) -> None:
        self._moved: Floats = np.zeros(2 * REGIONS)
        self._anchor: Face | None = None
        self._picture: Floats = np.empty(0)
        self._time_s, self._period_s = -np.inf, 0.0
        self._random = Random(0)

    def follow(self, frame: Frame, face: Face, time_s: float) -> Floats:
        """How far each region has moved since the first frame, in face sizes: every x, then every y."""
        elapsed_s = abs(time_s - self._time_s)
        if elapsed_s < self._period_s:
            return self._moved
        self._time_s, self._period_s = time_s, self._random.uniform(*_PERIODS_S)
        if self._anchor and elapsed_s < _LONGEST_PERIOD_S:
            before, self._picture = self._picture, _picture_below(frame, self._anchor)
            self._moved = self._moved + _shifts(before, self._picture) * (_SIDE / _CELLS)
            drift_px = abs(face.centre - self._anchor.centre) + abs(face.size_px - self._anchor.size_px)
            if drift_px < _SLACK * face.size_px:
                return self._moved
        self._anchor, self._picture = face, _picture_below(frame, face)
        return self._moved


def _picture_below(frame: Frame, face: Face) -> Floats:
    centre, step = face.centre + 1j * _BELOW_CENTRE * face.size_px, complex(face.size_px * _SIDE / _CELLS / 2)
    samples = gray_samples(frame, centre, step, 2 * _CELLS * REGIONS, 2 * _CELLS)
    return _halving(2 * _CELLS) @ samples.astype(np.float32) @ _halving(2 * _CELLS * REGIONS).T


@cache
def _halving(count: int) -> Floats:
    """Smooths and keeps every second sample. OpenCV's pyrDown would wake its thread pool."""
    weights = np.exp(-0.5 * np.square(np.arange(count) - np.arange(0.5, count, 2)[:, None]) / 1.2**2).round(6)
    halving: Floats = (weights / weights.sum(1, keepdims=True)).astype(np.float32)
    return halving


def _shifts(before: Floats, after: Floats) -> Floats:
    """In cells, by one step of Lucas and Kanade's method. A change of brightness is fitted too, and dropped."""
    total = before + after
    slopes = (cv2.Sobel(total, -1, *order, ksize=1, scale=0.25) for order in ((1, 0), (0, 1)))
    pictures = np.array([*slopes, total, before - after], np.float64).reshape(4, _CELLS, REGIONS, _CELLS)
    terms = pictures.transpose(2, 0, 1, 3).reshape(REGIONS, 4, -1)
    products = terms[:, :3] @ terms.transpose(0, 2, 1)
    shifts: Floats = np.linalg.solve(products[..., :3] + _DAMPING, products[..., 3:])[:, :2, 0].T.ravel()
    return shifts
