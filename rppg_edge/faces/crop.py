"""The float pictures that the pulse is read from."""

import math

import cv2
import numpy as np

from rppg_edge.arrays import Floats
from rppg_edge.faces.area import area_means
from rppg_edge.faces.face import Face
from rppg_edge.faces.sampling import is_packed
from rppg_edge.frames import Frame, Plane

_ALL_ROWS_PX = 480  # a larger crop region is read from every second row, then every fourth, and so on
_BLEND_OCTAVES = 0.15  # the two row steps are mixed over this range of sizes, so that the crop never jumps
_SCENE_ROWS, _SCENE_COLUMNS, _SCENE_SAMPLES = 6, 8, 8


def crop_face(frame: Frame, face: Face, crop_px: int, margin: float) -> Floats:
    """The upright square of `margin` face sizes about a face: float32 RGB (crop_px, crop_px, 3), 0 to 255."""
    step = face.axis * margin / crop_px
    groups = (frame.planes[:1], frame.planes[1:]) if len(frame.planes) > 1 else (frame.planes,)
    crop = frame.to_rgb([_cells(planes, face.centre, step, crop_px) for planes in groups])
    return crop.clip(0.0, 255.0, out=crop)


def scene_cells(frame: Frame) -> Floats:
    """The mean colour of a 6 x 8 grid over the frame, from 64 fixed pixels a cell: float32 RGB (6, 8, 3)."""
    return frame.to_rgb([_scene_plane(plane) for plane in frame.planes])


def _cells(planes: tuple[Plane, ...], centre: complex, step: complex, crop_px: int) -> Floats:
    octaves = math.log2(abs(step) * crop_px / planes[0].y_span_px / max(_ALL_ROWS_PX, 4 * crop_px))
    if octaves <= 0:
        return area_means(planes, centre, step, crop_px)
    whole, part = divmod(octaves, 1.0)
    coarse = area_means(planes, centre, step, crop_px, row_step=2 << int(whole))
    if part < _BLEND_OCTAVES:
        fine = area_means(planes, centre, step, crop_px, row_step=1 << int(whole))
        coarse += (fine - coarse) * (1 - part / _BLEND_OCTAVES)
    return coarse


def _scene_plane(plane: Plane) -> Floats:
    pixels = plane.pixels
    width, height = _SCENE_COLUMNS * _SCENE_SAMPLES, _SCENE_ROWS * _SCENE_SAMPLES
    if not is_packed(pixels):  # OpenCV would copy all of it
        pixels = pixels[np.arange(height) * len(pixels) // height]
    samples = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_NEAREST).astype(np.float32)
    return np.asarray(cv2.resize(samples, (_SCENE_COLUMNS, _SCENE_ROWS), interpolation=cv2.INTER_AREA))
