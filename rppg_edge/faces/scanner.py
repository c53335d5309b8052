"""Spreads the search for new faces over frames, and spends it where the picture has changed.

Budgets count the detector's nominal milliseconds against stream time, so a stream gives the same faces on every
machine.
"""

import math
from collections import deque
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from rppg_edge.arrays import Floats
from rppg_edge.faces.detectors.base import Detector, is_clear
from rppg_edge.faces.face import Face
from rppg_edge.faces.sampling import glimpse
from rppg_edge.frames import Frame


class _Budget(NamedTuple):
    opening_ms: float  # for the first pass over the frame
    refill_ms_per_s: float
    saved_ms: float
    calm_ms_per_s: float  # of the refill, for tiles where nothing has changed


_NO_FACE = _Budget(280.0, 7.0, 80.0, 2.0)  # opens with a full scan of a VGA frame
_MEASURING = _Budget(40.0, 3.0, 40.0, 0.5)
_FIRST_CREDIT_MS = 20.0
_ORDINARY_SHARE = 0.2  # of the frame's shorter side. The search for smaller faces leaves some credit unspent
_REWARD_MS = 15.0  # where a second face was found, or one was lost, there may be more to find
_PEAK_MS_PER_S, _LEAST_FRAME_MS = 50.0, 1.0
_HABIT_KEPT = 0.9  # per watch. Leaves and screens never stop changing, and must not use up the budget
_TORSO_WEIGHT = 0.1
_WATCH_EVERY_S = 0.25
_WATCH_CELLS = 36
_CHANGED_LOG_LEVEL = 0.15
_CHANGED_SHARE = 0.15  # of the area of a face that the tile looks for
_NEVER_S = -60.0
_GOLDEN = (math.sqrt(5) - 1) / 2


class Scanner:
    def __init__(self, detector: Detector, width: int, height: int) -> None:
        self._detector = detector
        self._tiles = detector.tiles(width, height)
        self._worth = np.array([tile.worth for tile in self._tiles])
        self._reserve = 1 - np.minimum(np.sqrt(self._worth) / (_ORDINARY_SHARE * min(width, height)), 1)
        self._scanned_s = np.full(len(self._tiles), _NEVER_S)
        self._changed = np.zeros(len(self._tiles))  # since its last scan; it is due at 1
        self._opening: list[int] = self._worth.argsort(kind="stable").tolist()  # in both, the next is last
        self._due: list[int] = []
        self._guesses: deque[Face] = deque(maxlen=32)
        self._opening_ms, self._credit_ms, self._calm_ms = _NO_FACE.opening_ms, _FIRST_CREDIT_MS, 0.0
        self._budget = _NO_FACE
        self._watched_s = -math.inf
        self._scans = 0

        self._cell_px = max(width, height) / _WATCH_CELLS
        self._shape = math.ceil(height / self._cell_px), math.ceil(width / self._cell_px)
        self._reference: Floats | None = None
        self._habit = np.zeros(self._shape)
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
            self._reference[self._cells(face, 1.0)] = self._habit[self._cells(face, 1.0)] = 0.0

    def scan(self, frame: Frame, time_s: float, elapsed_s: float, known: list[Face], wanted: int) -> list[Face]:
        """Up to `wanted` new faces, from this frame's share of the search."""
        self._earn(elapsed_s, bool(known))
        if time_s - self._watched_s >= _WATCH_EVERY_S and self._tiles:
            self._watched_s = time_s
            self._watch(frame, known)
            self._plan(time_s)
        found: list[Face] = []
        frame_ms = max(_PEAK_MS_PER_S * elapsed_s, _LEAST_FRAME_MS)
        while frame_ms > 0 and len(found) < wanted:
            opening = self._opening_ms > 0 and bool(self._opening)
            if self._guesses and (opening or self._credit_ms > -_REWARD_MS):
                cost_ms = self._confirm(frame, self._guesses.popleft(), known, found)
            elif self._due and self._credit_ms > self._reserve[self._due[-1]] * self._budget.saved_ms:
                cost_ms, opening = self._scan_tile(frame, self._due.pop(), time_s), False
            elif opening:
                cost_ms = self._scan_tile(frame, self._opening.pop(), time_s)
            else:
                break
            frame_ms -= cost_ms
            if opening:
                self._opening_ms -= cost_ms
            else:
                self._credit_ms -= cost_ms
        return found

    def _earn(self, elapsed_s: float, measuring: bool) -> None:
        budget = _MEASURING if measuring else _NO_FACE
        self._credit_ms = min(self._credit_ms + budget.refill_ms_per_s * elapsed_s, budget.saved_ms)
        self._calm_ms = min(self._calm_ms + budget.calm_ms_per_s * elapsed_s, 1.0)
        if measuring and self._budget is _NO_FACE:  # what is left of the opening goes furthest on upright faces
            self._opening_ms = min(self._opening_ms, budget.opening_ms)
            self._opening.sort(key=lambda index: self._worth[index] * (0.3 if self._tiles[index].step.imag else 1))
        self._budget = budget

    def _confirm(self, frame: Frame, guess: Face, known: list[Face], found: list[Face]) -> float:
        """Add the guess to `found` if it is a new face, and return the cost."""
        if not is_clear(guess, known + found):
            return 0.0
        face = self._detector.confirm(frame, guess)
        if face and is_clear(face, known + found):
            if known or found:
                self._opening_ms += _REWARD_MS
            found.append(face)
        return self._detector.confirm_cost_ms

    def _scan_tile(self, frame: Frame, index: int, time_s: float) -> float:
        tile = self._tiles[index]
        if self._scanned_s[index] > _NEVER_S:  # try other windows than last time
            self._scans += 1
            nudge = self._scans * _GOLDEN % 1 - 0.5
            tile = replace(tile, centre=tile.centre + tile.step * (2 + 2j) * nudge, step=tile.step * (1 + 0.1 * nudge))
        self._guesses.extend(self._detector.propose(frame, tile))
        self._scanned_s[index], self._changed[index] = time_s, 0.0
        return tile.cost_ms

    def _plan(self, time_s: float) -> None:
        """Queue the changed tiles, or else one calm one, by worth and by time since their last scan."""
        affordable = self._reserve * self._budget.saved_ms < self._credit_ms
        urgency = self._worth * (time_s - self._scanned_s) * affordable
        due = np.flatnonzero((self._changed >= 1) & affordable)
        self._due = due[(urgency[due] * np.minimum(self._changed[due], 8)).argsort(kind="stable")].tolist()
        if not self._due and self._calm_ms > 0 and self._credit_ms > 0:
            self._due = [int(urgency.argmax())]
            self._calm_ms -= self._tiles[self._due[0]].cost_ms

    def _watch(self, frame: Frame, known: list[Face]) -> None:
        """Credit each tile with the cells of a thumbnail that have changed, away from the known people."""
        rows, columns = self._shape
        thumbnail = glimpse(frame, self._cell_px * complex(columns, rows) / 2, self._cell_px, columns, rows)
        light = np.log(thumbnail + np.float32(24))
        if self._reference is None:
            self._reference = light
        changed = abs(light - self._reference) > _CHANGED_LOG_LEVEL
        self._habit *= _HABIT_KEPT
        if changed.any():
            news = changed / (1 + self._habit)
            for face in known:
                torso = replace(face, y_px=face.y_px + 2 * face.size_px)
                news[self._cells(face, 0.9)] = 0.0
                news[self._cells(torso, 1.5)] *= _TORSO_WEIGHT
            self._reference[changed] = light[changed]
            self._habit += changed
            sums = cv2.integral(news).take(self._corners)
            self._changed += (sums[0] + sums[1] - sums[2] - sums[3]) * self._per_cell

    def _cells(self, face: Face, reach: float) -> tuple[slice, slice]:
        def span(middle_px: float) -> slice:
            start, stop = (round((middle_px + way * reach * face.size_px) / self._cell_px) for way in (-1, 1))
            return slice(max(start, 0), max(stop, 0))

        return span(face.y_px), span(face.x_px)
