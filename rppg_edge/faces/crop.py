"""The float pictures that the pulse is read from."""

import math
from collections.abc import Callable, Iterable

import cv2
import numpy as np

from rppg_edge.engines.manifest import StreamSpec
from rppg_edge.faces.area import SUMMED_UP_TO, Thinning, area_means
from rppg_edge.faces.face import Face
from rppg_edge.faces.sampling import is_packed
from rppg_edge.frames import Frame, Plane
from rppg_edge.support.arrays import Floats, Pixels

# Reading memory is most of a crop's cost. A region of more rows than the first is read from every second row, from
# twice the second from every fourth, and so on. That leaves at least 40,000 pixels, and four rows to a cell of 24.
_ALL_ROWS, _MOST_SKIPPED_ROWS = 320, 200
# In samples along a cell's side: from here up, luma is averaged to the chroma's size and read together with it, and
# then squares of four samples are averaged. Either leaves enough samples to a cell for their rounding to cancel.
_JOINT_CELL, _HALVED_CELL = 5.0, 6.0
_HALVED_CELL_PX = 10.0  # nor is a smaller region halved, which is quick to read whole
_FINE_CELL = 2.1  # the same for a fine crop, which is halved until interpolation blurs as much as a cell would
_BLEND_OCTAVES = 0.02  # two ways of reading are mixed over this range of sizes, so that the crop never jumps
SCENE_GRID, _SCENE_SAMPLES = (8, 6), (128, 24)  # across and down: samples in one row share cache lines


def crop_faces(frame: Frame, faces: Iterable[Face], spec: StreamSpec) -> dict[int, Floats]:
    """A model's crop of each visible face, by id. `Monitor` and the training cache both take theirs from here."""
    return {face.face_id: crop_face(frame, face, spec.crop_px, spec.crop_margin) for face in faces if face.visible}


def crop_face(frame: Frame, face: Face, crop_px: int, margin: float) -> Floats:
    """The upright square of `margin` face sizes about a face: float32 RGB (crop_px, crop_px, 3), 0 to 255."""
    step = face.axis * margin / crop_px
    luma, chroma = frame.planes[:1], frame.planes[1:]

    def read(joint: bool) -> Floats:
        groups = [frame.planes] if joint else [luma, chroma]
        return frame.to_rgb([_cells(planes, face.centre, step, crop_px) for planes in groups])

    if not chroma:
        return read(True)
    joint_from_px = _FINE_CELL if crop_px > SUMMED_UP_TO else _JOINT_CELL
    crop = _blend(math.log2(abs(step) / joint_from_px), read)
    return crop.clip(0.0, 255.0, out=crop)


def scene_cells(frame: Frame) -> Floats:
    """The mean colour of a 6 x 8 grid over the frame, from 64 fixed pixels a cell: float32 RGB (6, 8, 3)."""
    parts = [_scene_samples(plane.pixels) for plane in frame.planes]
    samples = (parts[0] if len(parts) == 1 else cv2.merge(parts)).astype(np.float32)
    return frame.to_rgb([np.asarray(cv2.resize(samples, SCENE_GRID, interpolation=cv2.INTER_AREA), np.float32)])


def scene_points(frame: Frame) -> Pixels:
    """The same fixed pixels as they are stored, from the frame's first plane."""
    return _scene_samples(frame.planes[0].pixels)


def _cells(planes: tuple[Plane, ...], centre: complex, step: complex, crop_px: int) -> Floats:
    spans_px = planes[-1].x_span_px, planes[-1].y_span_px
    cell, rows = abs(step) / spans_px[0], abs(step) * crop_px / spans_px[1]

    def read(row_step: int, block: int) -> Floats:
        return area_means(planes, spans_px, centre, step, crop_px, Thinning(row_step, block))

    if crop_px > SUMMED_UP_TO:
        return _doubling(cell / _FINE_CELL, lambda block: read(1, block))

    halving = min(cell / _HALVED_CELL, abs(step) / _HALVED_CELL_PX)

    def read_rows(row_step: int) -> Floats:
        return _blend(math.log2(halving), lambda halved: read(row_step, 1 + halved))

    def read_skipping(skips: bool) -> Floats:
        return _doubling(rows / _MOST_SKIPPED_ROWS / 2, lambda more: read_rows(2 * more)) if skips else read_rows(1)

    return _blend(math.log2(rows / _ALL_ROWS), read_skipping)


def _doubling(ratio: float, read: Callable[[int], Floats]) -> Floats:
    """`read(1)` up to a ratio of 1, `read(2)` up to 2, `read(4)` up to 4, and so on."""
    octaves = math.log2(ratio)
    whole = max(math.floor(octaves), 0)
    return _blend(octaves - whole, lambda above: read((1 + above) << whole))


def _blend(octaves: float, read: Callable[[bool], Floats]) -> Floats:
    """`read(False)` up to 0 octaves, and `read(True)` from just above."""
    if not 0 < octaves < _BLEND_OCTAVES:
        return read(octaves > 0)
    below = read(False)
    return below + (read(True) - below) * (octaves / _BLEND_OCTAVES)


def _scene_samples(pixels: Pixels) -> Pixels:
    if not is_packed(pixels):  # OpenCV would copy all of it
        pixels = pixels[np.arange(_SCENE_SAMPLES[1]) * len(pixels) // _SCENE_SAMPLES[1]]
    return np.asarray(cv2.resize(pixels, _SCENE_SAMPLES, interpolation=cv2.INTER_NEAREST))
