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
    # Position and size are applied by exact area means. Only the roll is left to OpenCV's warp, which rounds
    # positions to 1/32 of a cell and would otherwise move the whole crop in steps.
    wanted_cell_px = face.size_px * margin / crop_px
    cell_px = max(wanted_cell_px, 1.0)
    scale = wanted_cell_px / cell_px
    cos, sin = scale * math.cos(face.roll_rad), scale * math.sin(face.roll_rad)
    # The upright grid that holds the turned one. It grows two cells at a time, so that the rest stay in place.
    count = crop_px + 2 * math.ceil((crop_px - 1) * (abs(cos) + abs(sin) - 1) / 2)
    groups = (frame.planes[:1], frame.planes[1:]) if len(frame.planes) > 1 else (frame.planes,)
    grid = frame.to_rgb([_grid(planes, face.centre, cell_px, count, crop_px) for planes in groups])
    if face.roll_rad or scale < 1:
        source, target = (count - 1) / 2, (crop_px - 1) / 2
        matrix = np.array(((cos, -sin, source - (cos - sin) * target), (sin, cos, source - (sin + cos) * target)))
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        size = crop_px, crop_px
        grid = np.asarray(cv2.warpAffine(grid, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE))
    return grid.clip(0.0, 255.0, out=grid)


def scene_cells(frame: Frame) -> Floats:
    """The mean colour of a 6 x 8 grid over the frame, from 64 fixed pixels a cell: float32 RGB (6, 8, 3)."""
    return frame.to_rgb([_plane_cells(plane) for plane in frame.planes])


def _grid(planes: tuple[Plane, ...], centre: complex, cell_px: float, count: int, crop_px: int) -> Floats:
    octaves = math.log2(cell_px * crop_px / planes[0].y_span_px / max(_ALL_ROWS_PX, 4 * crop_px))
    if octaves <= 0:
        return area_means(planes, centre, cell_px, count)
    whole, part = divmod(octaves, 1.0)
    coarse = area_means(planes, centre, cell_px, count, row_step=2 << int(whole))
    if part < _BLEND_OCTAVES:
        fine = area_means(planes, centre, cell_px, count, row_step=1 << int(whole))
        coarse += (fine - coarse) * (1 - part / _BLEND_OCTAVES)
    return coarse


def _plane_cells(plane: Plane) -> Floats:
    pixels = plane.pixels
    width, height = _SCENE_COLUMNS * _SCENE_SAMPLES, _SCENE_ROWS * _SCENE_SAMPLES
    if not is_packed(pixels):  # OpenCV would copy all of it
        pixels = pixels[np.arange(height) * len(pixels) // height]
    samples = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_NEAREST).astype(np.float32)
    return np.asarray(cv2.resize(samples, (_SCENE_COLUMNS, _SCENE_ROWS), interpolation=cv2.INTER_AREA))
