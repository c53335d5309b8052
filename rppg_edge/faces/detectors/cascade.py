"""The Haar cascades in OpenCV's wheel, searched over turned copies of the frame.

One permissive cascade proposes. A count of its hits would then have to choose between false faces and missing
dark-skinned ones, so a close look weighs several kinds of evidence instead.
"""

import cmath
import math
from pathlib import Path

import cv2
import numpy as np

from rppg_edge.arrays import Pixels
from rppg_edge.errors import BackendError
from rppg_edge.faces.detectors.base import Detector, Tile, smallest_face_px
from rppg_edge.faces.detectors.symmetry import straighten
from rppg_edge.faces.face import Face
from rppg_edge.faces.sampling import glimpse, skin_colour
from rppg_edge.frames import Frame

_WINDOW = 24  # of the proposing cascade
_TILE_COLUMNS = 32  # OpenCV scans up to 32 columns of windows without waking its thread pool
_TILE_ROWS = 80
_LEVEL_RATIO = 1.2
_SCAN_ROLL_RAD = math.radians(22)
_ROLLED_FROM = 2.0  # times the smallest face: below this the turned copies would triple a scan for little gain
_DENSE_FROM, _DENSE_FROM_PX = 2.5, 80  # larger faces are cheap to seek between the levels and turns as well
_LIFT_SHADOWS = np.round(255 * np.linspace(0, 1, 256) ** 0.55).astype(np.uint8)

# Evidence for a face, which must sum to over 0. Set from a logistic fit of portraits against other pictures, with
# less trust in colour and contrast than the portraits alone would give.
_PRIOR = -4.2
_KNOWN_BONUS = 3.0
_PER_LOG_SIZE = 2.5  # there are far more small windows than large ones, and so more false ones
_PER_LOG_DETAIL = 2.2
_PER_WARMTH = 14.0
_PER_STEEP_RAD = -10.0
_PER_SHARE_OUTSIDE = -15.0
_PER_ROOT_HIT = 0.8
_PER_ROOT_VOTE = 2.0
_NEAR_MISS_VOTES, _HOPELESS_VOTES = 9, 25
_KNOWN_HITS = 4  # enough by themselves for a face that is being tracked


class CascadeDetector(Detector):
    confirm_cost_ms = 1.0

    def __init__(self) -> None:
        self._proposer = _load("haarcascade_frontalface_default.xml")
        self._witness = _load("haarcascade_frontalface_alt2.xml")

    def tiles(self, width: int, height: int) -> list[Tile]:
        smallest_px = smallest_face_px(width, height)
        tiles = []
        face_px = smallest_px
        while face_px <= 1.25 * min(width, height):
            rolls = (0.0, -_SCAN_ROLL_RAD, _SCAN_ROLL_RAD) if face_px >= _ROLLED_FROM * smallest_px else (0.0,)
            for roll_rad in rolls:
                tiles += _level_tiles(width, height, face_px, roll_rad)
            if face_px >= max(_DENSE_FROM * smallest_px, _DENSE_FROM_PX):
                for roll_rad in (-_SCAN_ROLL_RAD / 2, _SCAN_ROLL_RAD / 2):
                    tiles += _level_tiles(width, height, face_px * math.sqrt(_LEVEL_RATIO), roll_rad)
            face_px *= _LEVEL_RATIO
        return tiles

    def propose(self, frame: Frame, tile: Tile) -> list[Face]:
        picture = glimpse(frame, tile.centre, tile.step, tile.width, tile.height)
        groups: list[list[Face]] = []
        for hit in _hits(self._proposer, picture, tile.centre, tile.step, _WINDOW, _WINDOW):
            group = next((group for group in groups if hit.separation(group[0]) < 0.3), None)
            if group is None:
                groups.append([hit])
            else:
                group.append(hit)
        return [_mean(group) for group in groups]

    def confirm(self, frame: Frame, guess: Face, known: bool = False) -> Face | None:
        step = guess.axis / 29
        hits = _hits(self._proposer, glimpse(frame, guess.centre, step, 42, 42), guess.centre, step, _WINDOW, 39)
        if known and not hits:
            return None
        rough = _mean(hits or [guess])
        face, detail = straighten(frame, rough)
        if known and len(hits) >= _KNOWN_HITS:
            return face
        evidence = _PRIOR + _KNOWN_BONUS * known + _PER_ROOT_HIT * math.sqrt(len(hits)) + _looks(frame, face, detail)
        needed = (max(-evidence, 0) / _PER_ROOT_VOTE) ** 2
        if needed > _HOPELESS_VOTES:
            return None
        votes = self._votes(frame, face)
        if len(votes) < needed <= _NEAR_MISS_VOTES:  # side light misleads both the symmetry and the cascade
            votes += self._votes(frame, rough, mirrored=True)
        if len(votes) < needed:
            return None
        found = _mean([face] * (len(hits) + 1) + votes)
        if not known and abs(found.centre - face.centre) + abs(found.axis - face.axis) > 0.06 * face.size_px:
            face, _ = straighten(frame, found)  # the first look was off centre, and saw only some of the votes
            found = _mean([face, *self._votes(frame, face)])
        return found

    def _votes(self, frame: Frame, face: Face, mirrored: bool = False) -> list[Face]:
        # At twice the window's size OpenCV tries every position instead of every other.
        step = face.axis / 54
        picture = glimpse(frame, face.centre, step, 72, 72)
        if not mirrored:
            return _hits(self._witness, picture, face.centre, step, 42, 68)
        hits = _hits(self._witness, picture[:, ::-1], 0j, 1, 42, 68)
        return [Face.at(face.centre - step * hit.centre.conjugate(), step * hit.size_px) for hit in hits]


def _load(name: str) -> "cv2.CascadeClassifier":
    path = Path(cv2.__file__).parent / "data" / name
    if not path.is_file():
        raise BackendError(
            f"OpenCV {cv2.__version__} came without its face cascades; pip install 'opencv-python-headless<5' "
            "or use the yunet detector"
        )
    # From memory, because OpenCV cannot open every path on Windows.
    storage = cv2.FileStorage(path.read_text(encoding="latin-1"), cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
    cascade = cv2.CascadeClassifier()
    cascade.read(storage.getFirstTopLevelNode())
    return cascade


def _hits(
    cascade: "cv2.CascadeClassifier", picture: Pixels, centre: complex, step: complex, smallest: int, largest: int
) -> list[Face]:
    """Every window of a glimpse that passes."""
    # OpenCV skips windows that deviate by under 10 levels, as dark faces do.
    darkest, brightest, _, _ = cv2.minMaxLoc(picture)
    gain = 255 / max(brightest - darkest, 32)
    lifted = cv2.LUT(cv2.convertScaleAbs(picture, alpha=gain, beta=-darkest * gain), _LIFT_SHADOWS)
    boxes = cascade.detectMultiScale(lifted, 1.1, 0, minSize=(smallest, smallest), maxSize=(largest, largest))
    middle = complex(picture.shape[1], picture.shape[0]) / 2
    return [
        Face.at(centre + step * (complex(x + side / 2, y + side / 2) - middle), step * side)
        for x, y, side, _ in np.asarray(boxes).tolist()
    ]


def _looks(frame: Frame, face: Face, detail: float) -> float:
    """Evidence from all but the cascades: 0 for a large, upright, contrasty patch in a skin colour, else less."""
    share = face.size_px / min(frame.width, frame.height, 480)
    inset_px = min(face.x_px, face.y_px, frame.width - face.x_px, frame.height - face.y_px)
    return (
        _PER_LOG_SIZE * math.log(min(max(share, 0.08), 0.5) / 0.5)
        + _PER_LOG_DETAIL * math.log(min(detail / 0.25, 1.0) + 0.02)
        + _PER_WARMTH * (_warmth(frame, face) - 0.15)
        + _PER_STEEP_RAD * min(max(abs(face.roll_rad) - 0.37, 0.0), 0.2)
        + _PER_SHARE_OUTSIDE * min(max(0.5 - inset_px / face.size_px, 0.0), 0.2)
    )


def _warmth(frame: Frame, face: Face) -> float:
    """How much red leads the other colours, as it does in skin of every tone. Middling in a grey picture."""
    red, green, blue = skin_colour(frame, face.centre, face.axis)
    if max(red, green, blue) - min(red, green, blue) < 0.5:
        return 0.08
    return min(max(math.log(red / max(green, blue)), -0.05), 0.15)


def _mean(hits: list[Face]) -> Face:
    return Face.at(sum(hit.centre for hit in hits) / len(hits), sum(hit.axis for hit in hits) / len(hits))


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
            tiles.append(Tile(centre, step, *size, face_px, 0.04 + 1e-4 * pitch * length))
    return tiles
