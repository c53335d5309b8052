"""The float pictures that the pulse is read from."""

import math

import cv2
import numpy as np

from rppg_edge.arrays import Floats
from rppg_edge.faces.face import Face
from rppg_edge.faces.sampling import AreaTable, grid_count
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
    count = max(grid_count(crop_px, face.roll_rad, scale), 1)
    grid = frame.to_rgb([_plane_grid(plane, face.centre, cell_px, count, crop_px) for plane in frame.planes])
    if face.roll_rad or scale < 1:
        cos, sin = scale * math.cos(face.roll_rad), scale * math.sin(face.roll_rad)
        source, target = (count - 1) / 2, (crop_px - 1) / 2
        matrix = np.array(((cos, -sin, source - (cos - sin) * target), (sin, cos, source - (sin + cos) * target)))
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        size = crop_px, crop_px
        grid = np.asarray(cv2.warpAffine(grid, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE))
    return grid.clip(0.0, 255.0, out=grid)


def scene_cells(frame: Frame) -> Floats:
    """The mean colour of a 6 x 8 grid over the frame, from 64 fixed pixels a cell: float32 RGB (6, 8, 3)."""
    return frame.to_rgb([_plane_cells(plane) for plane in frame.planes])


def _plane_grid(plane: Plane, centre: complex, cell_px: float, count: int, crop_px: int) -> Floats:
    def read(row_step: int) -> Floats:
        table = AreaTable(plane, centre, cell_px * count / 2, row_step)
        return table.means(centre, cell_px, count).reshape(count, count, -1)

    rows = cell_px * crop_px / plane.y_span_px
    octaves = math.log2(rows / max(_ALL_ROWS_PX, 4 * crop_px))
    if octaves <= 0:
        return read(1)
    whole, part = divmod(octaves, 1.0)
    coarse = read(2 << int(whole))
    if part < _BLEND_OCTAVES:
        coarse += (read(1 << int(whole)) - coarse) * (1 - part / _BLEND_OCTAVES)
    return coarse


def _plane_cells(plane: Plane) -> Floats:
    pixels = plane.pixels
    width, height = _SCENE_COLUMNS * _SCENE_SAMPLES, _SCENE_ROWS * _SCENE_SAMPLES
    if not pixels[0].flags.c_contiguous or pixels.strides[0] < 0:
        pixels = pixels[np.arange(height) * len(pixels) // height]
    samples = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_NEAREST).astype(np.float32)
    return np.asarray(cv2.resize(samples, (_SCENE_COLUMNS, _SCENE_ROWS), interpolation=cv2.INTER_AREA))
