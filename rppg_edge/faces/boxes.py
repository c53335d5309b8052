"""A caller's own face boxes."""

from collections.abc import Collection

import numpy as np
from numpy.typing import ArrayLike

from rppg_edge.errors import InputError
from rppg_edge.faces.face import Face
from rppg_edge.frames import Frame
from rppg_edge.readings import BoxId

_MAX_BOXES = 1024
_SMALLEST_PX = 4
_BOX_REACH = 1.5  # how far a box may lag behind its face, in face sizes
_REMEDY = "pass rows of x, y, width and height in this frame's pixels"


def faces_of_boxes(
    boxes: ArrayLike | None, frame: Frame, box_ids: Collection[BoxId] | None = None
) -> list[Face] | None:
    """The squares of the boxes that show in the frame, largest first. Raises `InputError` for bad ones."""
    if boxes is None:
        if box_ids is not None:
            raise InputError("box_ids came without boxes; pass both, or neither")
        return None
    try:
        rows = np.atleast_2d(np.asarray(boxes, float))
    except (TypeError, ValueError) as error:
        raise InputError(f"boxes are not a table of numbers; {_REMEDY}") from error
    if rows.size == 0:
        rows = rows.reshape(0, 4)
    if rows.ndim != 2 or rows.shape[1] != 4 or len(rows) > _MAX_BOXES:
        raise InputError(f"boxes have shape {rows.shape}, not (up to {_MAX_BOXES}, 4); {_REMEDY}")
    largest_px = 2 * max(frame.width, frame.height)
    faces = []
    for (x, y, width, height), box_id in zip(rows.tolist(), _checked_ids(box_ids, len(rows)), strict=True):
        if not (_SMALLEST_PX <= width <= largest_px and _SMALLEST_PX <= height <= largest_px and abs(x + y) < np.inf):
            raise InputError(f"the box ({x:g}, {y:g}, {width:g}, {height:g}) cannot be a face; {_REMEDY}")
        # Detectors' boxes differ in width, but most run from the forehead to the chin.
        face = Face(0, x + width / 2, y + height / 2, max(width, height), box_id=box_id)
        if face.is_inside(frame.width, frame.height):
            faces.append(face)
    return sorted(faces, key=lambda face: -face.size_px)


def _checked_ids(box_ids: Collection[BoxId] | None, count: int) -> list[BoxId | None]:
    if box_ids is None:
        return [None] * count
    remedy = "pass a list with a different string or whole number for each box"
    if isinstance(box_ids, str | bytes) or not isinstance(box_ids, Collection):
        raise InputError(f"box_ids is {box_ids!r}; {remedy}")
    ids = [box_id.item() if isinstance(box_id, np.generic) else box_id for box_id in box_ids]
    named = [box_id for box_id in ids if box_id is not None]
    if not all(isinstance(box_id, str | int) for box_id in named):
        raise InputError(f"box_ids holds something other than strings and whole numbers; {remedy}")
    if len(ids) != count or len(set(named)) != len(named):
        raise InputError(f"{count} boxes came with {len(ids)} box_ids, {len(set(named))} of them distinct; {remedy}")
    return ids


def pair_boxes(followed: list[tuple[Face, Face | None]], boxes: list[Face]) -> dict[int, int]:
    """The index of the box for each followed face, given with its last box, that has one. Nearest pairs go first."""
    distances = sorted(
        (0.0 if box == last else box.separation(face), number, index)
        for number, (face, last) in enumerate(followed)
        for index, box in enumerate(boxes)
        if box.box_id == face.box_id or box.box_id is None or face.box_id is None
    )
    pairs: dict[int, int] = {}
    for distance, number, index in distances:
        named = boxes[index].box_id is not None and boxes[index].box_id == followed[number][0].box_id
        if (named or distance < _BOX_REACH) and number not in pairs and index not in pairs.values():
            pairs[number] = index
    return pairs
