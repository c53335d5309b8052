"""The float pictures that the pulse is read from."""

import math
from collections.abc import Callable, Iterable

import cv2
import numpy as np

from rppg_edge.arrays import Floats, Pixels
from rppg_edge.engines.manifest import StreamSpec
from rppg_edge.faces.area import SUMMED_UP_TO, area_means
from rppg_edge.faces.face import Face
from rppg_edge.faces.sampling import is_packed
from rppg_edge.frames import Frame, Plane

_ALL_ROWS = 320  # a taller crop region is read from every second row, then every fourth, and so on
_JOINT_CELL_PX = 5.0  # from here up, luma is averaged to the chroma's size and read together with it
_HALVED_CELL_PX = 2.5  # from here up, a fine crop is read from means of 2 x 2 pixels
_BLEND_OCTAVES = 0.02  # two ways of reading are mixed over this range of sizes, so that the crop never jumps
_SCENE_GRID, _SCENE_SAMPLES = (8, 6), (128, 24)  # across and down: samples in one row share cache lines


def crop_faces(frame: Frame, faces: Iterable[Face], spec: StreamSpec) -> dict[int, Floats]:
    """A model's crop of each visible face, by id. `Monitor` and the training cache both take theirs from here."""
    return {face.face_id: crop_face(frame, face, spec.crop_px, spec.crop_margin) for face in faces if face.visible}


def crop_face(frame: Frame, face: Face, crop_px: int, margin: float) -> Floats:
    """The upright square of `margin` face sizes about a face: float32 RGB (crop_px, crop_px, 3), 0 to 255."""
    step = face.axis * margin / crop_px
    luma, chroma = frame.planes[:1], frame.planes[1:]
    is_fine = crop_px > SUMMED_UP_TO

    def read(reduced: bool) -> Floats:
        groups = [frame.planes] if reduced or not chroma else [luma, chroma]
        return frame.to_rgb([_cells(planes, reduced and is_fine, face.centre, step, crop_px) for planes in groups])

    reduced_from_px = _HALVED_CELL_PX if is_fine else _JOINT_CELL_PX
    crop = _blend(math.log2(abs(step) / reduced_from_px), read) if chroma or is_fine else read(False)
    return crop.clip(0.0, 255.0, out=crop)


def scene_cells(frame: Frame) -> Floats:
    """The mean colour of a 6 x 8 grid over the frame, from 64 fixed pixels a cell: float32 RGB (6, 8, 3)."""
    parts = [_scene_samples(plane.pixels) for plane in frame.planes]
    samples = (parts[0] if len(parts) == 1 else cv2.merge(parts)).astype(np.float32)
    return frame.to_rgb([np.asarray(cv2.resize(samples, _SCENE_GRID, interpolation=cv2.INTER_AREA), np.float32)])


def _cells(planes: tuple[Plane, ...], halved: bool, centre: complex, step: complex, crop_px: int) -> Floats:
    spans_px = (2, 2) if halved else (planes[-1].x_span_px, planes[-1].y_span_px)
    octaves = math.log2(abs(step) * crop_px / spans_px[1] / max(_ALL_ROWS, 4 * crop_px))
    whole = max(math.floor(octaves), 0)
    return _blend(
        octaves - whole, lambda coarse: area_means(planes, spans_px, centre, step, crop_px, (1 + coarse) << whole)
    )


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
