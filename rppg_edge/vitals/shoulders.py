"""Follows the shoulders and chest below a face, and the scene beside it, to a small fraction of a pixel."""

from functools import cache
from random import Random

import cv2
import numpy as np

from rppg_edge.faces.face import Face
from rppg_edge.frames import Frame
from rppg_edge.support.arrays import Floats

REGIONS = 3  # side by side: a shoulder, the chest, a shoulder
SIDES = 2
# In face sizes, along the body's own axes.
_SIDE = 0.9
_PLACES = (-_SIDE + 1.05j, 1.05j, _SIDE + 1.05j, -1.5 - 0.45j, 1.5 - 0.45j)
_SLACK = 0.15  # the regions stay put in the frame until the face has moved this far

_CELLS = 16  # along a region's side
# Four looks a second are plenty for breathing. At even times, a fast shake would alias to a slow rhythm.
_PERIODS_S = (0.13, 0.3)
_LONGEST_PERIOD_S = 0.6
# A region whose edges are fainter than a level a cell is taken to be still.
_DAMPING = np.eye(3, 4) * _CELLS**2
# Central differences of a sum of two pictures, and none at a region's rim.
_SLOPE = (np.eye(_CELLS, k=1, dtype=np.float32) - np.eye(_CELLS, k=-1, dtype=np.float32)) / 4
_SLOPE[[0, -1]] = 0


class Shoulders:
    def __init__(self) -> None:
        self._moved: Floats = np.zeros((2, len(_PLACES)))
        self._parts = _parts(self._moved)
        self._frame_width = 0
        self._anchor: Face | None = None
        self._picture: Floats = np.empty(0)
        self._time_s, self._period_s = -np.inf, 0.0
        self._random = Random(0)

    def follow(self, frame: Frame, face: Face, time_s: float) -> tuple[list[float], list[float]]:
        """How far the body's regions and the scene's have moved so far, in face sizes: every x, then every y."""
        elapsed_s = abs(time_s - self._time_s)
        if elapsed_s < self._period_s:
            return self._parts
        self._time_s, self._period_s = time_s, self._random.uniform(*_PERIODS_S)
        if self._anchor and elapsed_s < _LONGEST_PERIOD_S and frame.width == self._frame_width:
            before, self._picture = self._picture, _pictures_about(frame, self._anchor)
            self._moved += _shifts(before, self._picture) * (_SIDE / _CELLS)
            self._parts = _parts(self._moved)
            drift_px = abs(face.centre - self._anchor.centre) + abs(face.size_px - self._anchor.size_px)
            if drift_px < _SLACK * face.size_px:
                return self._parts
        self._anchor, self._picture, self._frame_width = face, _pictures_about(frame, face), frame.width
        return self._parts


def _parts(moved: Floats) -> tuple[list[float], list[float]]:
    across, down = moved.tolist()
    return across[:REGIONS] + down[:REGIONS], across[REGIONS:] + down[REGIONS:]


def _pictures_about(frame: Frame, face: Face) -> Floats:
    """(regions, _CELLS, _CELLS)."""
    centre, axis = face.centre, face.axis
    grids = [(centre + axis * place, axis * (_SIDE / _CELLS / 2)) for place in _PLACES]
    samples = frame.sampler.gray(grids, 2 * _CELLS, 2 * _CELLS).astype(np.float32)
    pictures: Floats = _halving(2 * _CELLS) @ samples @ _halving(2 * _CELLS).T
    return pictures


@cache
def _halving(count: int) -> Floats:
    """Smooths and keeps every second sample. OpenCV's pyrDown would wake its thread pool."""
    weights = np.exp(-0.5 * np.square(np.arange(count) - np.arange(0.5, count, 2)[:, None]) / 1.2**2).round(6)
    halving: Floats = (weights / weights.sum(1, keepdims=True)).astype(np.float32)
    return halving


def _shifts(before: Floats, after: Floats) -> Floats:
    """In cells, by one step of Lucas and Kanade's method. A change of brightness is fitted too, and dropped."""
    total = before + after
    terms = np.array([total @ _SLOPE.T, _SLOPE @ total, total, before - after], np.float64).reshape(4, len(total), -1)
    products = terms[:3].transpose(1, 0, 2) @ terms.transpose(1, 2, 0) + _DAMPING
    return np.array([cv2.solve(region[:, :3], region[:, 3:])[1] for region in products])[:, :2, 0].T
