"""Spreads the search for new faces over frames, and spends it where the picture has changed.

Budgets count the detector's nominal milliseconds against stream time, so a stream gives the same faces on every
machine.
"""

import math
from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rppg_edge.faces.changes import ChangeWatcher
from rppg_edge.faces.detectors.base import Detector, is_clear
from rppg_edge.faces.face import Face
from rppg_edge.frames import Frame


class _Budget(NamedTuple):
    opening_ms: float  # for the first pass over the frame
    refill_ms_per_s: float
    saved_ms: float
    calm_ms_per_s: float  # for the most neglected tile, changed or not
    turned_worth: float  # a small budget goes furthest on upright faces


_NO_FACE = _Budget(280.0, 7.0, 80.0, 2.0, 1.0)  # opens with a full scan of a VGA frame
_MEASURING = _Budget(30.0, 2.0, 40.0, 0.5, 0.3)
_FIRST_CREDIT_MS = 20.0
_ORDINARY_SHARE = 0.2  # of the frame's shorter side. The search for smaller faces leaves some credit unspent
_REWARD_MS = 15.0  # where a second face was found, or one was lost, there may be more to find
_PEAK_MS_PER_S, _LEAST_FRAME_MS = 50.0, 1.0
_WATCH_EVERY_S = 0.25
_KEPT = 0.9  # of fatigue and of small changes, at each watch
_CALM_URGENCY = 0.25
_SECOND_LOOK = 1.05 + 0.06j
_NEVER_S = -60.0
_GOLDEN = (math.sqrt(5) - 1) / 2


class Scanner:
    """Scans the whole frame once, large faces first. After that, changed tiles are paid for from a credit."""

    def __init__(self, detector: Detector, width: int, height: int) -> None:
        self._detector = detector
        self._tiles = detector.tiles(width, height)
        self._watcher = ChangeWatcher(self._tiles, width, height)
        self._ordinary_px = _ORDINARY_SHARE * min(width, height)
        self._scanned_s = np.full(len(self._tiles), _NEVER_S)
        self._changed = np.zeros(len(self._tiles))  # since its last scan; it is due at 1
        self._fatigue = np.zeros(len(self._tiles))  # recent scans, each of which raises that bar
        self._opening = list(range(len(self._tiles)))  # in both, the next is last
        self._due: list[int] = []
        self._neglected: int | None = None
        self._guesses: deque[Face] = deque(maxlen=32)
        self._opening_ms, self._credit_ms, self._calm_ms = _NO_FACE.opening_ms, _FIRST_CREDIT_MS, 0.0
        self._watched_s = -math.inf
        self._scans = 0
        self._adopt(_NO_FACE)

    def revisit(self, face: Face) -> None:
        """Look again at a place where a track ended."""
        self._guesses.append(face)
        self._credit_ms = max(self._credit_ms, 0.0) + _REWARD_MS
        self._watcher.forget(face)
        self._fatigue[:] = 0.0

    def scan(self, frame: Frame, time_s: float, elapsed_s: float, known: list[Face], wanted: int) -> list[Face]:
        """Up to `wanted` new faces, from this frame's share of the search."""
        budget = _MEASURING if known else _NO_FACE
        if budget is not self._budget:
            self._adopt(budget)
        self._credit_ms = min(self._credit_ms + budget.refill_ms_per_s * elapsed_s, budget.saved_ms)
        self._calm_ms = min(self._calm_ms + budget.calm_ms_per_s * elapsed_s, 1.0)
        if self._neglected is not None:  # paid for apart, so that every tile has its turn in the end
            self._calm_ms -= self._scan_tile(frame, self._neglected, time_s)
            self._neglected = None
        if time_s - self._watched_s >= _WATCH_EVERY_S and self._tiles:
            self._watched_s = time_s
            self._changed[self._changed < 1] *= _KEPT
            self._changed += self._watcher.look(frame, known)
            self._plan(time_s)
        found: list[Face] = []
        frame_ms = max(_PEAK_MS_PER_S * elapsed_s, _LEAST_FRAME_MS)
        while frame_ms > 0 and len(found) < wanted:
            opening = self._opening_ms > 0 and bool(self._opening)
            if self._guesses and (opening or self._credit_ms > -_REWARD_MS):
                cost_ms = self._confirm(frame, self._guesses.popleft(), known, found)
            elif self._due and self._credit_ms > self._reserve_ms[self._due[-1]]:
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

    def _adopt(self, budget: _Budget) -> None:
        self._budget, self._opening_ms = budget, min(self._opening_ms, budget.opening_ms)
        self._worth = np.array([tile.worth * (budget.turned_worth if tile.step.imag else 1) for tile in self._tiles])
        self._reserve_ms = budget.saved_ms * np.maximum(1 - np.sqrt(self._worth) / self._ordinary_px, 0)
        self._opening.sort(key=self._worth.item)

    def _confirm(self, frame: Frame, guess: Face, known: list[Face], found: list[Face]) -> float:
        """Add the guess to `found` if it is a new face, and return the cost."""
        if not is_clear(guess, known + found):
            return 0.0
        cost_ms = self._detector.confirm_cost_ms
        face = self._detector.confirm(frame, guess)
        if not face or not is_clear(face, known + found):
            return cost_ms
        if known or found or self._opening_ms <= 0 or not self._opening:
            # A search that never ends gives chance many tries, so a later face must pass a second, shifted look.
            cost_ms *= 2
            if not self._detector.confirm(frame, Face.at(face.centre + 0.03 * face.axis, face.axis * _SECOND_LOOK)):
                return cost_ms
        if (known or found) and self._opening_ms > 0:
            self._opening_ms += _REWARD_MS
        found.append(face)
        return cost_ms

    def _scan_tile(self, frame: Frame, index: int, time_s: float) -> float:
        tile = self._tiles[index]
        if self._scanned_s[index] > _NEVER_S:  # try other windows than last time
            self._scans += 1
            nudge = self._scans * _GOLDEN % 1 - 0.5
            tile = replace(tile, centre=tile.centre + tile.step * (2 + 2j) * nudge, step=tile.step * (1 + 0.1 * nudge))
        self._guesses.extend(self._detector.propose(frame, tile))
        self._scanned_s[index], self._changed[index] = time_s, 0.0
        self._fatigue[index] += 1
        return tile.cost_ms

    def _plan(self, time_s: float) -> None:
        """Queue the changed tiles that can be afforded, by worth and by time since their last scan."""
        urgency = self._worth * (time_s - self._scanned_s) * np.clip(self._changed, _CALM_URGENCY, 8)
        affordable = self._reserve_ms < self._credit_ms
        due = np.flatnonzero((self._changed >= 1 + self._fatigue**2) & affordable)
        self._due = due[urgency[due].argsort(kind="stable")].tolist()
        self._fatigue *= _KEPT
        self._neglected = int(urgency.argmax()) if self._calm_ms > 0 else None
