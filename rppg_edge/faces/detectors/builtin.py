"""The project's own detector: the scan network proposes, and the close one confirms."""

import math
from collections.abc import Iterator

import numpy as np

from rppg_edge.faces.close_look import confirm, read_answer
from rppg_edge.faces.detectors.base import OpenedDetector, Region
from rppg_edge.faces.face import Face
from rppg_edge.faces.network import SCAN_STRIDE_PX, SCAN_WINDOW_PX, WINDOW_FACES, shipped_network
from rppg_edge.faces.patches import thumbnail
from rppg_edge.frames import Frame

# At 0, the detection benchmark missed one half-covered face. At -1 a search makes twice the close looks, which is too
# costly while someone is being measured.
_FIRST_FACE_LOGIT, _FURTHER_FACE_LOGIT = -1.0, 0.0
_MOST_REFUSALS = 3  # in one region: clutter must not make a frame slow
_SAME_PLACE = 0.35  # in face sizes


class BuiltinDetector(OpenedDetector):
    name = "builtin"

    def __init__(self) -> None:
        self._scan = shipped_network("scan")

    def _find(self, frame: Frame, region: Region) -> Iterator[Face]:
        known = list(region.known)
        refused: list[Face] = []
        for guess in self._propose(frame, region):
            if not guess.is_clear_of(known) or any(guess.separation(other) < _SAME_PLACE for other in refused):
                continue
            if face := confirm(frame, guess, region.roll_rad):
                known.append(face)
                yield face
            else:
                refused.append(guess)
                if len(refused) == _MOST_REFUSALS:
                    return

    def _propose(self, frame: Frame, region: Region) -> Iterator[Face]:
        """Likeliest first."""
        step = region.axis * WINDOW_FACES / SCAN_WINDOW_PX
        pitch = step * SCAN_STRIDE_PX
        columns, rows = (math.ceil(side_px / abs(pitch)) for side_px in region.turned_sides_px)
        width, height = (SCAN_WINDOW_PX + SCAN_STRIDE_PX * (count - 1) for count in (columns, rows))
        answers = self._scan(thumbnail(frame, region.centre, step, width, height)).reshape(rows * columns, -1)
        likely = np.flatnonzero(answers[:, 0] > (_FURTHER_FACE_LOGIT if region.known else _FIRST_FACE_LOGIT))
        for index in likely[np.argsort(-answers[likely, 0])].tolist():
            place = complex(index % columns - (columns - 1) / 2, index // columns - (rows - 1) / 2)
            yield read_answer(Face.at(region.centre + pitch * place, region.axis), answers[index].tolist()).face
