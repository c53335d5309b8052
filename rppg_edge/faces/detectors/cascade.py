"""OpenCV 4's Haar cascade, searched over turned copies of a region.

A count of its hits would have to choose between false faces and missing dark-skinned ones, so it is run permissively
and the close network has the last word.
"""

import cmath
import math
import sys
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from rppg_edge.errors import BackendError
from rppg_edge.faces.close_look import confirm
from rppg_edge.faces.detectors.base import OpenedDetector, Region
from rppg_edge.faces.detectors.threads import opencv_on_this_thread
from rppg_edge.faces.face import Face
from rppg_edge.faces.sampling import thumbnail
from rppg_edge.frames import Frame

_CLASS = "CascadeClassifier"  # OpenCV 5 has none
_FILE = "haarcascade_frontalface_default.xml"
_SMALLEST_PX, _FACE_PX, _LARGEST_PX = 24, 33, 44  # a region is scaled to the middle one
_SIZE_RATIO = 1.15
_ROLL_RAD = math.radians(22)
_ROLLED_FROM_PX = 50  # below this the turned copies would triple a search for little gain
_LIFT_SHADOWS = np.round(255 * np.linspace(0, 1, 256) ** 0.55).astype(np.uint8)


class CascadeDetector(OpenedDetector):
    name = "cascade"

    def __init__(self) -> None:
        # From memory, because OpenCV cannot open every path on Windows.
        text = _find_file().read_text(encoding="latin-1")
        storage = cv2.FileStorage(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        self._cascade = getattr(cv2, _CLASS)()
        self._cascade.read(storage.getFirstTopLevelNode())

    def _find(self, frame: Frame, region: Region) -> Iterator[Face]:
        known = list(region.known)
        for roll_rad in (0.0, -_ROLL_RAD, _ROLL_RAD) if region.face_px >= _ROLLED_FROM_PX else (0.0,):
            for guess in self._propose(frame, region, cmath.rect(region.face_px / _FACE_PX, roll_rad)):
                if guess.is_clear_of(known) and (face := confirm(frame, guess)):
                    known.append(face)
                    yield face

    def _propose(self, frame: Frame, region: Region, step: complex) -> list[Face]:
        sides = np.array([region.width_px, region.height_px])
        width, height = ((abs(step.real) * sides + abs(step.imag) * sides[::-1]) / abs(step) ** 2).tolist()
        width, height = round(width) + _LARGEST_PX, round(height) + _LARGEST_PX
        with opencv_on_this_thread():
            picture = thumbnail(frame, region.centre, step, width, height)
            # OpenCV skips windows that deviate by under 10 levels, as dark faces do.
            darkest, brightest, _, _ = cv2.minMaxLoc(picture)
            gain = 255 / max(brightest - darkest, 32)
            lifted = cv2.LUT(cv2.convertScaleAbs(picture, alpha=gain, beta=-darkest * gain), _LIFT_SHADOWS)
            sizes = (_SMALLEST_PX, _SMALLEST_PX), (_LARGEST_PX, _LARGEST_PX)
            boxes = self._cascade.detectMultiScale(lifted, _SIZE_RATIO, 0, 0, *sizes)
        return [
            Face.at(region.centre + step * complex(x + (side - width) / 2, y + (side - height) / 2), step * side)
            for x, y, side, _ in np.asarray(boxes).tolist()
        ]


def _find_file() -> Path:
    """In pip's wheel, or where conda, Debian and a build from source put it."""
    shared = (Path(prefix, "share/opencv4/haarcascades") for prefix in (sys.prefix, "/usr", "/usr/local"))
    paths = (folder / _FILE for folder in (Path(cv2.__file__).parent / "data", *shared))
    path = next((path for path in paths if path.is_file()), None)
    if path is None or not hasattr(cv2, _CLASS):
        raise BackendError(
            f"OpenCV {cv2.__version__} came without its face cascades; use the default detector, auto, or install "
            "OpenCV 4 with them (pip's 'opencv-python-headless<5', or Debian's opencv-data)"
        )
    return path
