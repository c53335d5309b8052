"""Spreads the search for new faces over frames."""

import numpy as np

from rppg_edge.faces.detectors.base import Detector, is_clear
from rppg_edge.faces.face import Face
from rppg_edge.frames import Frame

_FRAME_MS = 2.0
_REFILL_MS_PER_S = 3.0
_START_MS = 150.0
_SAVED_MS = 30.0


class Scanner:
    def __init__(self, detector: Detector, width: int, height: int) -> None:
        self._detector = detector
        self._tiles = detector.tiles(width, height)
        self._weight = np.array([tile.face_px**2 * (0.4 if tile.step.imag else 1) for tile in self._tiles])
        self._age_s = np.full(len(self._tiles), 1e3)
        self._credit_ms = _START_MS

    def scan(self, frame: Frame, elapsed_s: float, known: list[Face]) -> list[Face]:
        self._credit_ms = min(self._credit_ms + _REFILL_MS_PER_S * elapsed_s, _SAVED_MS if known else _START_MS)
        self._age_s += elapsed_s
        found: list[Face] = []
        spent_ms = 0.0
        while self._tiles and spent_ms < min(_FRAME_MS, self._credit_ms):
            index = int((self._age_s * self._weight).argmax())
            self._age_s[index] = 0
            spent_ms += self._tiles[index].cost_ms
            for guess in self._detector.propose(frame, self._tiles[index]):
                if is_clear(guess, known + found):
                    spent_ms += self._detector.confirm_cost_ms
                    face = self._detector.confirm(frame, guess)
                    if face and is_clear(face, known + found):
                        found.append(face)
        self._credit_ms -= spent_ms
        return found
