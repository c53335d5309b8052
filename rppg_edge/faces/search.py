"""Spreads the search for new faces over frames, by stream time, so that a video always gives the same faces."""

import math
from collections import deque
from dataclasses import dataclass, replace

from rppg_edge.faces.detectors.base import Region, search_levels

# Areas are in squared face sizes, which is what a detector's work goes by. A frame has room for many small faces, and
# they are the hardest to read, so their sweeps get a little less work each second, and take much longer.
_AREA_IN_A_SECOND, _SWEEP_POWER = 20.0, 1.25
_SHORTEST_SWEEP_S = 1.3
_EMPTY_SCENE_HASTE = 4.0  # with nobody to measure there is time to spare
_OPENING_AREA_PER_S = 900.0
_LEAST_OPENING_AREA, _MOST_OPENING_AREA = 30.0, 300.0  # in one frame
_GOLDEN = (math.sqrt(5) - 1) / 2


@dataclass
class _Level:
    regions: list[Region]
    turns: int = 0
    waited_s: float = 0.0

    def __post_init__(self) -> None:
        sweep_s = max((sum(map(_area, self.regions)) / _AREA_IN_A_SECOND) ** _SWEEP_POWER, _SHORTEST_SWEEP_S)
        self.turn_s = sweep_s / len(self.regions)

    def take_turn(self) -> Region:
        self.turns, self.waited_s = self.turns + 1, 0.0
        sweep, index = divmod(self.turns - 1, len(self.regions))
        # Each sweep tries another size, so that a still face is not missed in the same way for ever.
        nudge = 1 + 0.2 * (sweep * _GOLDEN % 1 - 0.5)
        return replace(self.regions[index], face_px=self.regions[index].face_px * nudge)


class Search:
    """Covers the frame once as fast as it may, large faces first, and then sweeps it again and again."""

    def __init__(self, width: int, height: int) -> None:
        self._levels = [_Level(regions) for regions in search_levels(width, height)]
        self._opening = deque(region for level in self._levels for region in level.regions)

    def due(self, elapsed_s: float, is_empty: bool) -> list[Region]:
        """This frame's share."""
        if self._opening:
            regions = [self._opening.popleft()]
            area = min(max(elapsed_s * _OPENING_AREA_PER_S, _LEAST_OPENING_AREA), _MOST_OPENING_AREA)
            while self._opening and sum(map(_area, [*regions, self._opening[0]])) <= area:
                regions.append(self._opening.popleft())
            return regions
        for level in self._levels:
            level.waited_s += elapsed_s * (_EMPTY_SCENE_HASTE if is_empty else 1)
        ready = [level for level in self._levels if level.waited_s >= level.turn_s]
        return [max(ready, key=lambda level: level.waited_s).take_turn()] if ready else []


def _area(region: Region) -> float:
    return region.width_px * region.height_px / region.face_px**2
