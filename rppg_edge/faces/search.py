"""Spreads the search for new faces over frames, by stream time, so that a video always gives the same faces."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np

from rppg_edge.faces.detectors.base import Region, search_levels
from rppg_edge.faces.face import Face
from rppg_edge.faces.region import RegionShares
from rppg_edge.frames import Frame
from rppg_edge.sampling.base import SCENE_GRID
from rppg_edge.support.arrays import Flags, Floats, median

# Areas are in squared face sizes, which is what a detector's work goes by. A frame has room for many small faces, and
# they are the hardest to read, so their sweeps get a little less work each second, and take much longer.
_AREA_IN_A_SECOND, _SWEEP_POWER = 20.0, 1.25
_SHORTEST_SWEEP_S = 1.3
_EMPTY_SCENE_HASTE = 4.0  # with nobody to measure there is time to spare
_OPENING_AREA_PER_S = 900.0
_LEAST_OPENING_AREA, _MOST_OPENING_AREA = 30.0, 300.0  # in one frame
# While someone is being measured, a tile in which nothing else has changed misses this many turns in a row.
_MOST_RESTS, _LOOKS_AFTER_A_CHANGE = 3, 2
_CHANGED_LEVELS = 5  # in a cell's mean: ten times a noisy sensor's, or 50 levels over a tenth of the cell
_HEAD_HALF_WIDTH, _BODY_HALF_WIDTH, _CROWN, _CHIN = 0.85, 1.5, 1.1, 0.6  # in face sizes from a face's centre
_CELL_Y, _CELL_X = np.indices(SCENE_GRID[::-1]) + 0.5
_GOLDEN = (math.sqrt(5) - 1) / 2


@dataclass
class _Tile:
    region: Region
    cells: Floats | None = None  # the scene at its last turn
    looks_due: int = 0
    looks: int = 0
    rests: int = 0

    def wants_look(self, cells: Floats, cell_px: complex, known: Sequence[Face]) -> bool:
        """Whether something has lately changed here, or it has rested long enough."""
        before, self.cells = self.cells, cells
        if before is None or (_changed(before, cells) & _open_cells(self.region, cell_px, known)).any():
            self.looks_due = _LOOKS_AFTER_A_CHANGE
        self.rests += 1
        return self.looks_due > 0 or self.rests > _MOST_RESTS

    def look(self) -> Region:
        # Each look tries another size, so that a still face is not missed in the same way for ever.
        nudge = 1 + 0.2 * (self.looks * _GOLDEN % 1 - 0.5)
        self.looks, self.looks_due, self.rests = self.looks + 1, self.looks_due - 1, 0
        return replace(self.region, face_px=self.region.face_px * nudge)


class _Level:
    def __init__(self, regions: list[Region]) -> None:
        sweep_s = max((sum(map(_area, regions)) / _AREA_IN_A_SECOND) ** _SWEEP_POWER, _SHORTEST_SWEEP_S)
        self.turn_s, self.waited_s = sweep_s / len(regions), 0.0
        self.tiles = cycle([_Tile(region) for region in regions])


class Search:
    """Covers the frame once as fast as it may, large faces first, and then sweeps it again and again."""

    def __init__(self, width: int, height: int, within: RegionShares) -> None:
        levels = search_levels(width, height, within)
        self._levels = [_Level(regions) for regions in levels]
        self._opening = deque(region for regions in levels for region in regions)
        self._cell_px = complex(width / SCENE_GRID[0], height / SCENE_GRID[1])

    def due(self, frame: Frame, elapsed_s: float, followed: Sequence[Face]) -> list[Region]:
        """This frame's share."""
        if self._opening:
            regions = [self._opening.popleft()]
            area = min(max(elapsed_s * _OPENING_AREA_PER_S, _LEAST_OPENING_AREA), _MOST_OPENING_AREA)
            while self._opening and sum(map(_area, [*regions, self._opening[0]])) <= area:
                regions.append(self._opening.popleft())
            return regions
        for level in self._levels:
            level.waited_s += elapsed_s * (1 if followed else _EMPTY_SCENE_HASTE)
        ready = [level for level in self._levels if level.waited_s >= level.turn_s]
        if not ready:
            return []
        level = max(ready, key=lambda level: level.waited_s)
        level.waited_s, tile = 0.0, next(level.tiles)
        is_watched = followed and all(face.visible for face in followed)
        return (
            []
            if is_watched and not tile.wants_look(frame.sampler.scene_cells(), self._cell_px, followed)
            else [tile.look()]
        )


def _changed(before: Floats, now: Floats) -> Flags:
    """A change of exposure or of light, which most cells share, does not count."""
    gains = median(((now + 1) / (np.abs(before) + 1)).reshape(-1, 3), 0)
    changed: Flags = np.abs(now - before * gains).max(2) > _CHANGED_LEVELS
    return changed


def _open_cells(region: Region, cell_px: complex, known: Sequence[Face]) -> Flags:
    """The scene's cells that touch a region and are clear of the known people, who may move as they like."""
    x_px, y_px = _CELL_X * cell_px.real, _CELL_Y * cell_px.imag
    across = abs(x_px - region.centre.real) < (region.width_px + cell_px.real + region.face_px) / 2
    cells: Flags = across & (abs(y_px - region.centre.imag) < (region.height_px + cell_px.imag + region.face_px) / 2)
    for face in known:
        below = (y_px - face.y_px) / face.size_px
        half_width = np.where(below > _CHIN, _BODY_HALF_WIDTH, _HEAD_HALF_WIDTH * (below > -_CROWN))
        cells &= abs(x_px - face.x_px) >= half_width * face.size_px
    return cells


def _area(region: Region) -> float:
    return region.width_px * region.height_px / region.face_px**2
