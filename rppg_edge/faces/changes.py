"""Where a scene has changed enough for a face to have appeared."""

import math
from dataclasses import replace

import cv2
import numpy as np

from rppg_edge.arrays import Floats
from rppg_edge.faces.detectors.base import Tile
from rppg_edge.faces.face import Face
from rppg_edge.faces.sampling import glimpse
from rppg_edge.frames import Frame

_CELLS = 36  # along the frame's longer side
_CHANGED_LOG_LEVEL = 0.15
_FACE_SHARE = 0.15  # of a face's area must change
_HABIT_KEPT = 0.9  # at each look. Leaves and screens never stop changing, so they count for less
_TORSO_WEIGHT = 0.1


class ChangeWatcher:
    """Compares thumbnails of a stream's frames."""

    def __init__(self, tiles: list[Tile], width: int, height: int) -> None:
        self._cell_px = max(width, height) / _CELLS
        self._rows, self._columns = math.ceil(height / self._cell_px), math.ceil(width / self._cell_px)
        self._reference: Floats | None = None
        self._habit = np.zeros((self._rows, self._columns))
        self._per_cell = np.array([(self._cell_px / tile.face_px) ** 2 / _FACE_SHARE for tile in tiles])
        # Each tile's upright bounds, as four places in the thumbnail's integral image.
        steps = np.array([tile.step for tile in tiles], complex)
        sides = np.array([(tile.width, tile.height) for tile in tiles]).reshape(-1, 2).T
        reach = (abs(steps.real) * sides + abs(steps.imag) * sides[::-1]) / 2
        centres = np.array([tile.centre for tile in tiles], complex).view(float).reshape(-1, 2).T
        limit = [[self._columns], [self._rows]]
        left, top = np.clip(np.floor((centres - reach) / self._cell_px), 0, limit).astype(int)
        right, bottom = np.clip(np.ceil((centres + reach) / self._cell_px), 0, limit).astype(int)
        self._corners = np.array([bottom, top, top, bottom]) * (self._columns + 1) + [right, left, right, left]

    def look(self, frame: Frame, known: list[Face]) -> Floats | float:
        """For each tile, what is new away from the known people: 1 is enough for a face of the tile's size."""
        middle = self._cell_px * complex(self._columns, self._rows) / 2
        light = np.log(glimpse(frame, middle, self._cell_px, self._columns, self._rows) + np.float32(24))
        if self._reference is None:
            self._reference = light
        changed = abs(light - self._reference) > _CHANGED_LOG_LEVEL
        self._habit *= _HABIT_KEPT
        if not changed.any():
            return 0.0
        news = changed / (1 + self._habit)
        for face in known:
            torso = replace(face, y_px=face.y_px + 2 * face.size_px)
            news[self._cells(face, 0.9)] = 0.0
            news[self._cells(torso, 1.5)] *= _TORSO_WEIGHT
        self._reference[changed] = light[changed]
        self._habit += changed
        sums = cv2.integral(news).take(self._corners)
        by_tile: Floats = (sums[0] + sums[1] - sums[2] - sums[3]) * self._per_cell
        return by_tile

    def forget(self, face: Face) -> None:
        """Make whatever is around this place count as new."""
        if self._reference is not None:
            self._reference[self._cells(face, 1.0)] = self._habit[self._cells(face, 1.0)] = 0.0

    def _cells(self, face: Face, reach: float) -> tuple[slice, slice]:
        def span(middle_px: float) -> slice:
            start, stop = (round((middle_px + way * reach * face.size_px) / self._cell_px) for way in (-1, 1))
            return slice(max(start, 0), max(stop, 0))

        return span(face.y_px), span(face.x_px)
