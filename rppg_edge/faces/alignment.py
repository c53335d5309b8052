"""Sub-pixel alignment of a face with a stored picture of it (inverse compositional Lucas-Kanade).

A pose is a centre and an axis, as in `Face`. Gain, offset and a slope of light are fitted with the motion, so
that flicker does not move the box.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from rppg_edge.faces.patches import thumbnail
from rppg_edge.frames import Frame
from rppg_edge.support.arrays import Floats

_CELLS = 24
_SPAN = 0.86  # of the face's size: the square's rim is hair and background
_CELL = _SPAN / _CELLS
_SAMPLES_PER_CELL = 2
_SAMPLES = _CELLS * _SAMPLES_PER_CELL
_SETTLED = 0.2 * _CELL  # a step this small is within the linear model's reach, and needs no second look
_MAX_STEPS = 6
_SEARCH_CELLS = 44  # double-sized cells: a face is sought up to 1.1 sizes away

_LINE = np.arange(_CELLS) - (_CELLS - 1) / 2
_GRID = (_LINE + 1j * _LINE[:, None]).ravel()
_X, _Y = _GRID.real * _CELL, _GRID.imag * _CELL
# An oval that fades at its rim, and trusts the mouth less than the eyes and nose.
_WEIGHT = np.sqrt(np.clip(4 * (1 - np.hypot(_X / 0.42, _Y / 0.48)), 0, 1) * np.clip(1.6 - 4 * _Y, 0.4, 1))
_WEIGHT = _WEIGHT.astype(np.float32)
_LIGHT = np.stack([np.ones_like(_X), _X, _Y]) * _WEIGHT
_LIGHT = np.linalg.qr(_LIGHT.T)[0].T
_AREA = float(_WEIGHT @ _WEIGHT)
_BLUR = np.exp(
    -((np.subtract.outer(_LINE, (np.arange(_SAMPLES) - (_SAMPLES - 1) / 2) / _SAMPLES_PER_CELL) / 0.8) ** 2) / 2
)
_BLUR = (_BLUR * (_BLUR > 1e-3) / _BLUR.sum(axis=1, keepdims=True)).astype(np.float32)  # tiny floats are slow
_SLOPE = np.asarray(np.gradient(np.eye(_CELLS), _CELL, axis=0))
_BLUR_COLUMNS = _BLUR.T.copy()

Pose = tuple[complex, complex]


class Match(NamedTuple):
    centre: complex
    axis: complex
    gain: float  # of contrast, against the template
    residual: Floats  # what the template does not explain, scaled by the template's own contrast
    mismatch: float  # the residual's energy: 0 for a perfect match, 1 when as strong as the face itself


class Template:
    """One view of a face, and the least-squares solver that finds it in later frames."""

    def __init__(self, frame: Frame, centre: complex, axis: complex) -> None:
        self._picture = patches(frame, [(centre, axis)])[0]
        patch = self._picture.ravel()
        down, right = _SLOPE.dot(self._picture).ravel(), self._picture.dot(_SLOPE.T).ravel()
        shapes = np.array([patch, right, down, right * _X + down * _Y, down * _X - right * _Y]) * _WEIGHT
        shapes -= shapes @ _LIGHT.T @ _LIGHT
        # Contrast under this floor is noise: a blank patch matches any other, and holds still.
        self._floor = _AREA * (0.5 + 0.005 * float(patch.mean())) ** 2
        self._energy = float(shapes[0] @ shapes[0])
        self.is_blank = self._energy < self._floor
        basis = np.concatenate([shapes, _LIGHT])
        damping = self._floor * np.array([1e-3, 10, 10, 10, 10, 0, 0, 0])
        solver = np.linalg.inv(basis @ basis.T + np.diag(damping)) @ basis
        if self.is_blank:
            solver[1:5] = 0
        self._basis, self._solver = basis.astype(np.float32), solver.astype(np.float32)

    def align(self, frame: Frame, centre: complex, axis: complex, picture: Floats | None = None) -> Match:
        """The best pose near the given one, whose patch the caller may have already."""
        for _ in range(_MAX_STEPS):
            patch = (patches(frame, [(centre, axis)]) if picture is None else picture).ravel() * _WEIGHT
            fit, picture = self._solver.dot(patch), None
            contrast, x, y, zoom, turn = fit.tolist()[:5]
            gain = 1.0 if self.is_blank else max(contrast, 0.2)
            shift, stretch = complex(x, y) / gain, complex(zoom, turn) / gain
            step = abs(shift) + 0.3 * abs(stretch)
            limit = min(1.0, 2 * _CELL / (step + 1e-12))
            axis /= 1 + stretch * limit
            centre -= axis * shift * limit
            if step < _SETTLED:
                break
        residual = patch - fit.dot(self._basis)
        residual *= (gain**2 * self._energy + 4 * self._floor) ** -0.5
        mismatch = float(residual.dot(residual))
        if contrast < 0.2 and self._energy > 4 * self._floor:  # something blank covers the face
            mismatch += 1.0
        return Match(centre, axis, gain, residual, mismatch)

    def search(self, frame: Frame, centre: complex, axis: complex) -> complex:
        """The most alike place within about one face size, for motion too fast for `align`."""
        step = 2 * _CELL * axis
        small = cv2.resize(self._picture, (_CELLS // 2, _CELLS // 2), interpolation=cv2.INTER_AREA)[1:-1, 1:-1]
        around = thumbnail(frame, centre, step, _SEARCH_CELLS, _SEARCH_CELLS).astype(np.float32)
        scores = cv2.matchTemplate(around, small, cv2.TM_CCOEFF_NORMED)
        x, y = cv2.minMaxLoc(scores)[3]
        return centre + step * (complex(x, y) - (len(scores) - 1) / 2 * (1 + 1j))


def patches(frame: Frame, poses: Sequence[Pose]) -> Floats:
    """The upright, blurred picture of each face: (poses, _CELLS, _CELLS)."""
    grids = [(centre, axis * (_CELL / _SAMPLES_PER_CELL)) for centre, axis in poses]
    rows = frame.sampler.brightness(grids, _SAMPLES, _SAMPLES).reshape(-1, _SAMPLES)
    blurred: Floats = _BLUR @ rows.dot(_BLUR_COLUMNS).reshape(-1, _SAMPLES, _CELLS)
    return blurred
