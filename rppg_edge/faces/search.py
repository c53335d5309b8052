"""Spreads the search for new faces over frames, by stream time, so that a video always gives the same faces.

A look is one region of the frame, for one size of face and one quarter turn. Each look has a time at which it is due,
which a change in its region brings forward; it then covers only the part that changed. Looks at news go first, and then
the most overdue.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rppg_edge.faces.changes import SceneChanges
from rppg_edge.faces.detectors.base import Region, search_levels
from rppg_edge.faces.face import Face
from rppg_edge.faces.region import RegionShares
from rppg_edge.frames import Frame

# Areas are in squared face sizes, which is what a detector's work goes by. A frame has room for many small faces, and
# they are the hardest to read, so their sweeps get a little less work each second, and take much longer.
_AREA_IN_A_SECOND, _SWEEP_POWER = 20.0, 1.25
_SHORTEST_SWEEP_S = 1.3
_MARGIN = 1.3  # that a detector reads about a region, in face sizes
_LARGE_SHARE = 1 / 6  # of the frame's height. Such faces are cheap to seek at every roll
_REACH = 1.4  # in size, of one look
_OPENING_AREA_PER_S = 900.0
_LEAST_OPENING_AREA, _MOST_OPENING_AREA = 30.0, 300.0  # in one frame
_EMPTY_SCENE_HASTE = 4.0  # with nobody to measure there is time to spare
# By whether everyone who is followed is in sight.
_REST = {False: 2.0, True: 4.0}  # what has not changed waits this many sweeps, times the looks that it has had
_MOST_COUNTED_LOOKS = {False: 1, True: 4}  # each tried another size, so one more is ever less likely to find a face
_MOST_WORK = {False: 4.4, True: 3.0}  # as a multiple of the upright sweeps' own
_WATCH_EVERY_S = {False: 0.13, True: 0.43}
# At a roll that nobody in view has, for large faces and for small ones.
_TURNED_SWEEPS, _TURNED_DELAYS_S = (6.0, 12.0), (0.5, 2.5)
_FIRST_TURNED_SWEEPS = 0.5  # with nobody in view, small faces are first sought at every roll within this many sweeps
_LEAST_CHANGE = 0.2  # an area: less than half of the smallest face that a look finds
_SECOND_LOOK_S = 0.8  # after news, since a face that was moving may have been blurred or turned away
_GOLDEN = (math.sqrt(5) - 1) / 2


class Search:
    """Covers the frame once as fast as it may, large and upright faces first, and then again and again."""

    def __init__(self, width: int, height: int, within: RegionShares, rolls_rad: Sequence[float]) -> None:
        """`rolls_rad` starts with 0. The arrays here have a row for each roll and a column for each region."""
        levels = search_levels(width, height, within)
        self._regions, self._rolls_rad = [region for level in levels for region in level], rolls_rad
        self._changes = SceneChanges(width, height, self._regions)
        self._sweeps_s = np.array([_sweep_s(level) for level in levels for _ in level])
        self._work_per_s = float(([_area(region, _MARGIN) for region in self._regions] / self._sweeps_s).sum())
        self._is_large = np.array([region.face_px * _REACH > _LARGE_SHARE * height for region in self._regions], bool)

        shape = len(rolls_rad), len(self._regions)
        opened = self._is_large | (np.arange(shape[0]) == 0)[:, None]
        self._opening = deque(np.argwhere(opened).tolist())
        self._phases = np.arange(1, opened.size + 1).reshape(shape) * _GOLDEN % 1  # keep the first sweep's looks apart
        self._first_s = np.where(opened, np.inf, self._phases * self._sweeps_s * _FIRST_TURNED_SWEEPS)
        self._counts, self._looked_s = np.zeros(shape, int), np.zeros(shape)
        self._settled_s = np.zeros(shape)  # what changed before this needs no further look
        self._whole_s, self._whole_due_s = np.zeros(shape), np.zeros(shape)  # of the looks that cover all of a region
        self._changed, self._news = np.zeros(shape), np.zeros(shape)  # areas since each look
        self._news_s, self._due_s = np.full(shape, np.inf), np.full(shape, np.inf)
        self._time_s = self._credit = 0.0  # since the opening, and in work
        self._watched_s = self._next_s = -math.inf

    def due(self, frame: Frame, elapsed_s: float, followed: Sequence[Face]) -> list[Region]:
        """This frame's share."""
        if self._opening:
            return self._open(elapsed_s)
        self._time_s += elapsed_s
        in_sight = bool(followed) and all(face.visible for face in followed)
        allowance = _MOST_WORK[in_sight] * self._work_per_s * elapsed_s
        self._credit = min(self._credit + allowance, allowance)
        if self._time_s - self._watched_s >= _WATCH_EVERY_S[in_sight]:
            self._plan(frame, followed, in_sight)
        regions = []
        while self._credit > 0 and self._next_s <= self._time_s:
            times_s = self._news_s if self._news_s.min() <= self._time_s else self._due_s
            regions.append(self._take(*divmod(int(times_s.argmin()), len(self._regions))))
            self._credit -= _area(regions[-1], _MARGIN)
        return regions

    def _open(self, elapsed_s: float) -> list[Region]:
        most_area = min(max(elapsed_s * _OPENING_AREA_PER_S, _LEAST_OPENING_AREA), _MOST_OPENING_AREA)
        regions: list[Region] = []
        while self._opening:
            roll, index = self._opening[0]
            regions.append(replace(self._regions[index], roll_rad=self._rolls_rad[roll]))
            if len(regions) > 1 and sum(map(_area, regions)) > most_area:
                return regions[:-1]
            self._opening.popleft()
        return regions

    def _plan(self, frame: Frame, followed: Sequence[Face], in_sight: bool) -> None:
        changed, news = self._changes.update(frame, self._time_s, min(self._time_s - self._watched_s, 1.0), followed)
        self._watched_s = self._time_s
        self._changed += changed
        self._news += news
        rolls_rad = [0.0, *(face.roll_rad for face in followed)]
        is_turned = np.array([[all(math.cos(ours - seen) < 0.7 for seen in rolls_rad)] for ours in self._rolls_rad])
        if news.any():
            delays_s = is_turned * np.where(self._is_large, *_TURNED_DELAYS_S)
            np.minimum(self._news_s, self._time_s + delays_s, out=self._news_s, where=self._news >= _LEAST_CHANGE)
        sweeps = np.where(is_turned, np.where(self._is_large, *_TURNED_SWEEPS), 1.0)
        sweeps_s = self._phases * sweeps * self._sweeps_s / (1 if followed else _EMPTY_SCENE_HASTE)
        rest = _REST[in_sight] * np.minimum(self._counts + 1, _MOST_COUNTED_LOOKS[in_sight])
        self._whole_due_s = np.minimum(self._whole_s + rest * sweeps_s, math.inf if followed else self._first_s)
        self._due_s = np.minimum(self._whole_due_s, self._news_s)
        np.minimum(self._due_s, self._looked_s + sweeps_s, out=self._due_s, where=self._changed >= _LEAST_CHANGE)
        self._next_s = self._due_s.min(initial=math.inf)

    def _take(self, roll: int, index: int) -> Region:
        look, region = (roll, index), self._regions[index]
        if self._time_s < self._whole_due_s[look]:
            region = self._changes.changed_part(index, self._settled_s[look])
        else:
            self._whole_s[look], self._first_s[look], self._whole_due_s[look] = self._time_s, math.inf, math.inf
        if not (again := not roll and self._news[look] >= _LEAST_CHANGE):
            self._settled_s[look] = self._time_s
        self._due_s[look] = self._news_s[look] = self._time_s + _SECOND_LOOK_S if again else math.inf
        self._looked_s[look], self._phases[look] = self._time_s, 1
        self._changed[look] = self._news[look] = 0
        self._counts[look] += 1
        self._next_s = self._due_s.min()
        # Each look tries another size, so that a still face is not missed in the same way for ever.
        nudge = 1 + 0.2 * (int(self._counts[look]) * _GOLDEN % 1 - 0.5)
        return replace(region, face_px=region.face_px * nudge, roll_rad=self._rolls_rad[roll])


def _sweep_s(level: list[Region]) -> float:
    return float(max((sum(map(_area, level)) / _AREA_IN_A_SECOND) ** _SWEEP_POWER, _SHORTEST_SWEEP_S))


def _area(region: Region, margin: float = 0.0) -> float:
    return (region.width_px / region.face_px + margin) * (region.height_px / region.face_px + margin)
