"""Spreads the search for new faces over frames, and spends it where the picture has changed.

Budgets count the detector's nominal milliseconds against stream time, so a stream gives the same faces on every
machine.
"""

import math
from collections import deque
from dataclasses import replace

import cv2
import numpy as np

from rppg_edge.arrays import Floats
from rppg_edge.faces.detectors.base import Detector, is_clear
from rppg_edge.faces.face import Face
from rppg_edge.faces.sampling import glimpse
from rppg_edge.frames import Frame

_PEAK_MS_PER_S, _LEAST_FRAME_MS = 50.0, 1.0
_START_MS = 280.0  # one full scan of a VGA frame
_EMPTY_MS_PER_S, _EMPTY_SAVED_MS = 7.0, 80.0
_BUSY_MS_PER_S, _BUSY_SAVED_MS = 1.5, 40.0  # while a face is being measured
_CALM_MS_PER_S = 0.5  # of that, for tiles where nothing has changed
_REWARD_MS = 10.0  # where there is one face there are often more
_WATCH_EVERY_S = 0.25
_WATCH_CELLS = 36
_CHANGED_LOG_LEVEL = 0.15
_CHANGED_SHARE = 0.15  # of the area of a face that the tile looks for
_GOLDEN = (math.sqrt(5) - 1) / 2


class Scanner:
    def __init__(self, detector: Detector, width: int, height: int) -> None:
        self._detector = detector
        self._tiles = detector.tiles(width, height)
        self._worth = np.array([tile.worth for tile in self._tiles])
        self._scanned_s = np.full(len(self._tiles), -math.inf)
        self._changed = np.ones(len(self._tiles))  # since its last scan; it is due at 1
        self._due: list[int] = []  # the next is last
        self._guesses: deque[Face] = deque(maxlen=32)
        self._credit_ms, self._calm_ms = _START_MS, 0.0
        self._watched_s = -math.inf
        self._scans = 0

        self._cell_px = max(width, height) / _WATCH_CELLS
        self._shape = math.ceil(height / self._cell_px), math.ceil(width / self._cell_px)
        self._reference: Floats | None = None
        steps = np.array([tile.step for tile in self._tiles], complex)
        sides = np.array([(tile.width, tile.height) for tile in self._tiles]).reshape(-1, 2).T
        reach = (abs(steps.real) * sides + abs(steps.imag) * sides[::-1]) / 2
        centres = np.array([tile.centre for tile in self._tiles], complex).view(float).reshape(-1, 2).T
        limit = np.array(self._shape[::-1])[:, None]
        left, top = np.clip(np.floor((centres - reach) / self._cell_px), 0, limit).astype(int)
        right, bottom = np.clip(np.ceil((centres + reach) / self._cell_px), 0, limit).astype(int)
        self._corners = np.array([bottom, top, top, bottom]) * (self._shape[1] + 1) + [right, left, right, left]
        self._per_cell = np.array([(self._cell_px / tile.face_px) ** 2 / _CHANGED_SHARE for tile in self._tiles])

    def revisit(self, face: Face) -> None:
        """Look again at a place where a track ended."""
        self._guesses.append(face)
        self._credit_ms = max(self._credit_ms, 0.0) + _REWARD_MS
        if self._reference is not None:
            self._reference[self._cells(face, 1.0)] = 0.0

    def scan(self, frame: Frame, time_s: float, elapsed_s: float, known: list[Face], wanted: int) -> list[Face]:
        """Up to `wanted` new faces, from this frame's share of the search."""
        rate, saved_ms = (_BUSY_MS_PER_S, _BUSY_SAVED_MS) if known else (_EMPTY_MS_PER_S, _EMPTY_SAVED_MS)
        if known or self._credit_ms < saved_ms:
            self._credit_ms = min(self._credit_ms + rate * elapsed_s, saved_ms)
        self._calm_ms = min(self._calm_ms + _CALM_MS_PER_S * elapsed_s, 1.0)
        if time_s - self._watched_s >= _WATCH_EVERY_S and self._tiles:
            self._watched_s = time_s
            self._watch(frame, known)
            self._plan(time_s)
        found: list[Face] = []
        floor_ms = max(0.0, self._credit_ms - max(_PEAK_MS_PER_S * elapsed_s, _LEAST_FRAME_MS))
        while self._credit_ms > floor_ms and len(found) < wanted and (self._guesses or self._due):
            if not self._guesses:
                self._scan_tile(frame, self._due.pop(), time_s)
            elif is_clear(guess := self._guesses.popleft(), known + found):
                self._credit_ms -= self._detector.confirm_cost_ms
                face = self._detector.confirm(frame, guess)
                if face and is_clear(face, known + found):
                    found.append(face)
        self._credit_ms += _REWARD_MS * len(found)
        return found

    def _scan_tile(self, frame: Frame, index: int, time_s: float) -> None:
        tile = self._tiles[index]
        if self._scanned_s[index] > -math.inf:  # try other windows than last time
            self._scans += 1
            nudge = self._scans * _GOLDEN % 1 - 0.5
            tile = replace(tile, centre=tile.centre + tile.step * (2 + 2j) * nudge, step=tile.step * (1 + 0.1 * nudge))
        self._guesses.extend(self._detector.propose(frame, tile))
        self._credit_ms -= tile.cost_ms
        self._scanned_s[index], self._changed[index] = time_s, 0.0

    def _plan(self, time_s: float) -> None:
        """Queue the changed tiles, or else one calm one, by worth and by time since their last scan."""
        urgency = self._worth * np.minimum(time_s - self._scanned_s, 60.0)
        due = np.flatnonzero(self._changed >= 1)
        self._due = due[urgency[due].argsort(kind="stable")].tolist()
        if not self._due and self._calm_ms > 0:
            index = int((self._worth * (time_s - self._scanned_s)).argmax())
            self._calm_ms -= self._tiles[index].cost_ms
            self._due = [index]

    def _watch(self, frame: Frame, known: list[Face]) -> None:
        """Credit each tile with the cells of a thumbnail that have changed, outside the known faces."""
        rows, columns = self._shape
        thumbnail = glimpse(frame, self._cell_px * complex(columns, rows) / 2, self._cell_px, columns, rows)
        light = np.log(thumbnail + np.float32(24))
        if self._reference is None:
            self._reference = light
        changed = abs(light - self._reference) > _CHANGED_LOG_LEVEL
        for face in known:
            if face.visible:
                changed[self._cells(face, 0.7)] = False
        if changed.any():
            self._reference[changed] = light[changed]
            sums = cv2.integral(changed.view(np.uint8)).take(self._corners)
            self._changed += (sums[0] + sums[1] - sums[2] - sums[3]) * self._per_cell

    def _cells(self, face: Face, reach: float) -> tuple[slice, slice]:
        def span(middle_px: float) -> slice:
            start, stop = (round((middle_px + way * reach * face.size_px) / self._cell_px) for way in (-1, 1))
            return slice(max(start, 0), max(stop, 0))

        return span(face.y_px), span(face.x_px)
