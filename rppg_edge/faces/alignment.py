"""Sub-pixel alignment of a face with a stored picture of it (inverse compositional Lucas-Kanade).

A pose is a centre and an axis, as in `Face`. Gain, offset and a slope of light are fitted with the motion, so
that flicker does not move the box.
"""

import cmath
from dataclasses import dataclass

import cv2
import numpy as np

from rppg_edge.arrays import Floats
from rppg_edge.faces.sampling import AreaTable, grid_count
from rppg_edge.frames import Frame

_CELLS = 24
_SPAN = 0.86  # of the face's size: the square's rim is hair and background
_CELL = _SPAN / _CELLS
_ROWS_PER_CELL = 4
_SLACK = 0.1  # how far, in face sizes, a pose may move before its pixels are read again
_SETTLED = 0.15 * _CELL  # a step this small is within the linear model's reach, and needs no second look
_MAX_STEPS = 6
_SEARCH_CELLS = 44  # double-sized cells: a face is sought up to 1.1 sizes away

_LINE = np.arange(_CELLS) - (_CELLS - 1) / 2
_GRID = (_LINE + 1j * _LINE[:, None]).ravel()
_X, _Y = _GRID.real * _CELL, _GRID.imag * _CELL
# An oval that fades at its rim, and trusts the mouth less than the eyes and nose.
_WEIGHT = np.sqrt(np.clip(4 * (1 - np.hypot(_X / 0.42, _Y / 0.48)), 0, 1) * np.clip(1.6 - 4 * _Y, 0.4, 1))
_LIGHT = np.stack([np.ones_like(_X), _X, _Y]) * _WEIGHT
_LIGHT = np.linalg.qr(_LIGHT.T)[0].T
_AREA = float(_WEIGHT @ _WEIGHT)
_BLUR = np.array([0.25, 0.5, 0.25], np.float32)


@dataclass(frozen=True, slots=True)
class Match:
    centre: complex
    axis: complex
    gain: float  # of contrast, against the template
    residual: Floats  # what the template does not explain, scaled by the template's own contrast
    mismatch: float  # the residual's energy: 0 for a perfect match, 1 when as strong as the face itself


class Patches:
    """Upright grey pictures of one face in one frame, at poses close to each other."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self._table: AreaTable | None = None
        self._centre, self._reach_px = 0j, 0.0

    def grid(self, centre: complex, cell_px: float, count: int, size_px: float) -> Floats:
        reach_px = cell_px * count / 2
        if self._table is None or abs(centre - self._centre) + reach_px > self._reach_px:
            self._centre, self._reach_px = centre, reach_px + _SLACK * size_px
            row_step = max(1, int(cell_px / _ROWS_PER_CELL))
            self._table = AreaTable(self._frame.planes[0], centre, self._reach_px, row_step, gray=True)
        return self._table.means(centre, cell_px, count)

    def at(self, centre: complex, axis: complex) -> Floats:
        """The blurred patch, flattened. Interpolated here because OpenCV's warps round positions."""
        size_px, roll_rad = cmath.polar(axis)
        count = grid_count(_CELLS, roll_rad) + 2
        grid = cv2.sepFilter2D(self.grid(centre, size_px * _CELL, count, size_px), -1, _BLUR, _BLUR).ravel()
        points = (_GRID * (axis / size_px) + (count - 1) / 2 * (1 + 1j)).view(float)
        whole = points.astype(np.intp)
        part = points - whole
        index = whole[1::2] * count + whole[::2]
        corners = grid.take(index + np.array(((0,), (count,), (1,), (count + 1,))))
        rows = corners[:2] + (corners[2:] - corners[:2]) * part[::2]
        patch: Floats = rows[0] + (rows[1] - rows[0]) * part[1::2]
        return patch


class Template:
    """One view of a face, and the least-squares solver that finds it in later frames."""

    def __init__(self, patches: Patches, centre: complex, axis: complex) -> None:
        patch = patches.at(centre, axis)
        self._picture = patch.reshape(_CELLS, _CELLS).astype(np.float32)
        down, right = (slope.ravel() / _CELL for slope in np.gradient(self._picture))
        shapes = np.stack([patch, right, down, right * _X + down * _Y, down * _X - right * _Y]) * _WEIGHT
        shapes -= shapes @ _LIGHT.T @ _LIGHT
        # Contrast under this floor is noise: a blank patch matches any other, and holds still.
        self._floor = _AREA * (0.5 + 0.005 * float(patch.mean())) ** 2
        self._energy = float(shapes[0] @ shapes[0])
        self.is_blank = self._energy < self._floor
        self._basis = np.concatenate([shapes, _LIGHT])
        damping = self._floor * np.array([1e-3, 10, 10, 10, 10, 0, 0, 0])
        self._solver = np.linalg.inv(self._basis @ self._basis.T + np.diag(damping)) @ self._basis
        if self.is_blank:
            self._solver[1:5] = 0

    def align(self, patches: Patches, centre: complex, axis: complex) -> Match:
        """The best pose near the given one."""
        for _ in range(_MAX_STEPS):
            patch = patches.at(centre, axis) * _WEIGHT
            fit = self._solver.dot(patch)
            gain, x, y, zoom, turn = fit[:5].tolist()
            gain = 1.0 if self.is_blank else max(gain, 0.2)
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
        if fit[0] < 0.2 and self._energy > 4 * self._floor:  # something blank covers the face
            mismatch += 1.0
        return Match(centre, axis, gain, residual, mismatch)

    def search(self, patches: Patches, centre: complex, axis: complex) -> complex:
        """The most alike place within about one face size, for motion too fast for `align`."""
        size_px, roll_rad = cmath.polar(axis)
        cell_px = 2 * _CELL * size_px
        half = _CELLS // 2
        turn = cv2.getRotationMatrix2D(((_CELLS - 1) / 2,) * 2, -np.degrees(roll_rad), 1.0)
        turned = cv2.warpAffine(self._picture, turn, (_CELLS, _CELLS), borderMode=cv2.BORDER_REPLICATE)
        small = cv2.resize(turned, (half, half), interpolation=cv2.INTER_AREA)[1:-1, 1:-1]
        scores = cv2.matchTemplate(patches.grid(centre, cell_px, _SEARCH_CELLS, 0.0), small, cv2.TM_CCOEFF_NORMED)
        x, y = cv2.minMaxLoc(scores)[3]
        return centre + cell_px * (complex(x, y) - (len(scores) - 1) / 2 * (1 + 1j))
