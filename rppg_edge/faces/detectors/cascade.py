"""The Haar cascade in OpenCV's wheel, searched over turned copies of the frame."""

import cmath
import math
from pathlib import Path

import cv2
import numpy as np

from rppg_edge.arrays import Pixels
from rppg_edge.errors import BackendError
from rppg_edge.faces.detectors.base import Detector, Tile, smallest_face_px
from rppg_edge.faces.face import Face
from rppg_edge.faces.sampling import glimpse
from rppg_edge.frames import Frame

_FILE = "haarcascade_frontalface_alt2.xml"
_WINDOW = 20
_TILE_COLUMNS = 32  # OpenCV scans up to 32 columns of windows without waking its thread pool
_TILE_ROWS = 96
_LEVEL_RATIO = 1.2
_SCAN_ROLL_RAD = math.radians(22)
_CONFIRM_ROLL_RAD = math.radians(12)
_CLOSE_PX, _CLOSE_FACE_PX = 42, 27  # a close look, and the guessed face in it
_NEW_VOTES, _KNOWN_VOTES = 14, 2


class CascadeDetector(Detector):
    confirm_cost_ms = 0.3

    def __init__(self) -> None:
        path = Path(cv2.__file__).parent / "data" / _FILE
        if not path.is_file():
            raise BackendError(
                f"OpenCV {cv2.__version__} has no face cascade; pip install 'opencv-python-headless<5' "
                "or use the yunet detector"
            )
        # From memory, because OpenCV cannot open every path on Windows.
        storage = cv2.FileStorage(path.read_text(encoding="latin-1"), cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        self._cascade = cv2.CascadeClassifier()
        self._cascade.read(storage.getFirstTopLevelNode())

    def tiles(self, width: int, height: int) -> list[Tile]:
        smallest_px = smallest_face_px(width, height)
        tiles = []
        face_px = smallest_px
        while face_px <= 1.25 * min(width, height):
            rolls = (0.0, -_SCAN_ROLL_RAD, _SCAN_ROLL_RAD) if face_px >= 1.7 * smallest_px else (0.0,)
            for roll_rad in rolls:
                tiles += _level_tiles(width, height, face_px, roll_rad)
            face_px *= _LEVEL_RATIO
        return tiles

    def propose(self, frame: Frame, tile: Tile) -> list[Face]:
        picture = glimpse(frame, tile.centre, tile.step, tile.width, tile.height)
        hits = self._hits(picture, tile.centre, tile.step, _WINDOW)
        return [Face.at(centre, axis) for centre, axis in hits]

    def confirm(self, frame: Frame, guess: Face, known: bool = False) -> Face | None:
        hits = self._look(frame, guess.centre, guess.axis)
        if len(hits) < 2:
            return None
        centre, axis = _mean(hits)
        if not known:
            turn = cmath.rect(1, _CONFIRM_ROLL_RAD)
            hits = [hit for way in (1, turn, 1 / turn) for hit in self._look(frame, centre, axis * way)]
            if len(hits) < _NEW_VOTES:
                return None
            centre, axis = _mean(hits)
        return Face.at(centre, axis)

    def _look(self, frame: Frame, centre: complex, axis: complex) -> list[tuple[complex, complex]]:
        step = axis / _CLOSE_FACE_PX
        return self._hits(glimpse(frame, centre, step, _CLOSE_PX, _CLOSE_PX), centre, step, 36)

    def _hits(self, picture: Pixels, centre: complex, step: complex, largest: int) -> list[tuple[complex, complex]]:
        """The centre and axis of every window that passes."""
        boxes = self._cascade.detectMultiScale(_stretch(picture), 1.1, 0, maxSize=(largest, largest))
        middle = complex(picture.shape[1], picture.shape[0]) / 2
        return [
            (centre + step * (complex(x + side / 2, y + side / 2) - middle), step * side)
            for x, y, side, _ in np.asarray(boxes).tolist()
        ]


def _stretch(picture: Pixels) -> Pixels:
    """Raise the contrast: OpenCV skips windows that deviate by under 10 levels, as dark faces do."""
    darkest, brightest, _, _ = cv2.minMaxLoc(picture)
    gain = 255 / max(brightest - darkest, 32)
    return np.asarray(cv2.convertScaleAbs(picture, alpha=gain, beta=-darkest * gain))


def _mean(hits: list[tuple[complex, complex]]) -> tuple[complex, complex]:
    centres, axes = zip(*hits, strict=True)
    return sum(centres) / len(hits), cmath.rect(sum(map(abs, axes)) / len(hits), cmath.phase(sum(axes)))


def _level_tiles(width: int, height: int, face_px: float, roll_rad: float) -> list[Tile]:
    """Turned columns that cover every place where a face of this size is mostly inside the frame."""
    step = cmath.rect(face_px / _WINDOW, roll_rad)
    x_reach, y_reach = (max(side / 2 - 0.4 * face_px, 0.1 * face_px) / abs(step) for side in (width, height))
    cos, sin = math.cos(roll_rad), math.sin(roll_rad)
    span = 2 * (x_reach * cos + y_reach * abs(sin))
    tiles = []
    columns = math.ceil(span / _TILE_COLUMNS)
    pitch = span / columns
    for column in range(columns):
        u = (column + 0.5) * pitch - span / 2
        slack = pitch / 2 * abs(sin)
        top, bottom = (-y_reach - u * sin - slack) / cos, (y_reach - u * sin + slack) / cos
        if sin:
            ends = sorted((u * cos + side * (x_reach + pitch / 2 * cos)) / sin for side in (-1, 1))
            top, bottom = max(top, ends[0]), min(bottom, ends[1])
        rows = math.ceil((bottom - top) / _TILE_ROWS)
        for row in range(rows):
            length = (bottom - top) / rows
            centre = complex(width, height) / 2 + step * complex(u, top + (row + 0.5) * length)
            size = math.ceil(pitch) + _WINDOW - 1, math.ceil(length) + _WINDOW - 1
            tiles.append(Tile(centre, step, *size, face_px, 0.05 + 1.1e-4 * pitch * length))
    return tiles
