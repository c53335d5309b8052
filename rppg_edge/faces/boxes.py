"""A caller's own face boxes."""

import numpy as np
from numpy.typing import ArrayLike

from rppg_edge.errors import InputError
from rppg_edge.faces.face import Face
from rppg_edge.frames import Frame

_MAX_BOXES = 1024
_SMALLEST_PX = 4
_REMEDY = "pass rows of x, y, width and height in this frame's pixels"


def faces_of_boxes(boxes: ArrayLike, frame: Frame) -> list[Face]:
    """The squares of the boxes that show in the frame, largest first."""
    try:
        rows = np.atleast_2d(np.asarray(boxes, float))
    except (TypeError, ValueError) as error:
        raise InputError(f"boxes are not a table of numbers; {_REMEDY}") from error
    if rows.size == 0:
        return []
    if rows.ndim != 2 or rows.shape[1] != 4 or len(rows) > _MAX_BOXES:
        raise InputError(f"boxes have shape {rows.shape}, not (up to {_MAX_BOXES}, 4); {_REMEDY}")
    largest_px = 2 * max(frame.width, frame.height)
    faces = []
    for x, y, width, height in rows.tolist():
        if not (_SMALLEST_PX <= width <= largest_px and _SMALLEST_PX <= height <= largest_px and abs(x + y) < np.inf):
            raise InputError(f"the box ({x:g}, {y:g}, {width:g}, {height:g}) cannot be a face; {_REMEDY}")
        # Detectors' boxes differ in width, but most run from the forehead to the chin.
        face = Face(0, x + width / 2, y + height / 2, max(width, height))
        if face.is_inside(frame.width, frame.height):
            faces.append(face)
    return sorted(faces, key=lambda face: -face.size_px)
