"""Means over boxes with fractional edges, centred on a turned grid.

Turning a small crop after it is averaged would be cheaper, but the interpolation error then follows the head's
roll, and is as strong as the pulse.
"""

import math
from functools import cache
from typing import Any

import cv2
import numpy as np

from rppg_edge.sampling.grids import covering, packed, warp
from rppg_edge.sampling.planes import Plane, Samples
from rppg_edge.sampling.thinning import SUMMED_UP_TO, Thinning
from rppg_edge.support.arrays import Floats

_SERIAL_PX = 90_000  # OpenCV wakes its thread pool to write more than 98,304 pixels
_PHASES = 32  # OpenCV 4 interpolates to this fraction of a sample
# Cells are centred between these fractions of a sample, so that their corners are exact and never tie for a phase.
_LATTICE = 2**14
_NO_MAP: Any = None  # OpenCV 5.1 misreads x and y in separate maps
_SIGNS = np.array([1, -1, -1, 1], np.float32)  # of a box's corners


def area_means(planes: tuple[Plane, ...], centre: complex, step: complex, count: int, thinning: Thinning) -> Samples:
    """(count, count, channels) from planes that are thinned to the last one's samples.

    Each cell is the float32 mean over an upright box, as wide as the step and at least a sample. The cells of a fine
    crop are so many that their rounding cancels, so they are interpolated, in the planes' own whole numbers.
    """
    first, (_, row_step, block), spans_px = planes[0], thinning, (planes[-1].x_span_px, planes[-1].y_span_px)
    plane_height = first.pixels.shape[0] * first.y_span_px // spans_px[1] or 1
    plane_width = first.pixels.shape[1] * first.x_span_px // spans_px[0] or 1
    first_row = min((row_step - 1) // 2, plane_height - 1)
    x_span, y_span = spans_px[0] * block, spans_px[1] * row_step * block
    x, y = centre.real / x_span, centre.imag / y_span + (0.5 - (first_row + 0.5) / row_step) / block
    width, height = max(abs(step) / x_span, 1.0), max(abs(step) / y_span, 1.0)  # of a box, in samples
    reach_px = (abs(step.real) + abs(step.imag)) * (count - 1) / 2
    x_reach, y_reach = reach_px / x_span + width / 2 + 1, reach_px / y_span + height / 2 + 1
    left, right = covering(x, x_reach, plane_width // block or 1)
    top, bottom = covering(y, y_reach, len(range(first_row, plane_height, row_step)) // block or 1)
    rows = slice(first_row + top * block * row_step, first_row + bottom * block * row_step, row_step)
    parts = [_region(plane, spans_px, rows, left * block, min(right * block, plane_width)) for plane in planes]
    if block > 1:
        parts = [_shrunk(part, right - left, block) for part in parts]
    region: Samples = parts[0] if len(parts) == 1 else np.asarray(cv2.merge(parts))
    x, y = x - left, y - top

    if count > SUMMED_UP_TO:
        return warp(region, x, y, step, x_span, y_span, count, count).reshape(count, count, -1)
    beyond = y_reach - y, y + y_reach - len(region), x_reach - x, x + x_reach - region.shape[1]
    if max(beyond) > 0:
        above, below, before, after = (max(math.ceil(samples), 0) for samples in beyond)
        region = np.asarray(cv2.copyMakeBorder(region, above, below, before, after, cv2.BORDER_REPLICATE))
        x, y = x + before, y + above
    # Between samples an integral image is linear, so interpolating it at a box's corners gives the box's sum. With
    # sides of whole phases, all four corners are rounded alike and the box keeps its area.
    width, height = round(width * _PHASES) / _PHASES, round(height * _PHASES) / _PHASES
    sums = cv2.integral(region, sdepth=cv2.CV_32F if region.itemsize == 1 else cv2.CV_64F)
    x_step, y_step = step * (_LATTICE / x_span), step * (_LATTICE / y_span)
    terms = (x * _LATTICE, y * _LATTICE), (x_step.real, y_step.imag), (-x_step.imag, y_step.real)
    centres = np.floor(_cell_terms(count).dot(np.array(terms, np.float32))) * (1 / _LATTICE)
    offsets = [
        [complex(across + 1 / _LATTICE, down + 1 / _LATTICE) / 2]
        for down in (-height, height)
        for across in (-width, width)
    ]
    places = (centres.view(np.complex64).T + np.array(offsets, np.complex64)).view(np.float32)
    # In one row, so that OpenCV has nothing to share among threads.
    corners = cv2.remap(sums, places.reshape(1, -1, 2), _NO_MAP, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    cells: Floats = _SIGNS.dot(corners.reshape(4, -1)).astype(np.float32, copy=False)
    cells *= 1 / (width * height)
    return cells.reshape(count, count, -1)


@cache
def _cell_terms(count: int) -> Floats:
    """For each cell: 1, and its column and row from the middle."""
    row, column = np.indices((count, count)).reshape(2, -1) - (count - 1) / 2
    return np.column_stack([np.ones_like(row), column, row]).astype(np.float32)


def _region(plane: Plane, spans_px: tuple[int, int], rows: slice, left: int, right: int) -> Samples:
    """Some rows and columns of samples that span `spans_px`, from a plane of the same or a finer resolution."""
    across, down = spans_px[0] // plane.x_span_px, spans_px[1] // plane.y_span_px
    if across == down == 1:
        return packed(plane.pixels[rows, left:right])
    row_step = 1 if rows.step == 1 else rows.step * down
    fine = packed(plane.pixels[rows.start * down : rows.stop * down : row_step, left * across : right * across])
    return _shrunk(fine, right - left, down if rows.step == 1 else 1)


def _shrunk(pixels: Samples, width: int, merged_rows: int) -> Samples:
    band_rows = merged_rows * (_SERIAL_PX // width)
    bands = [
        cv2.resize(band, (width, math.ceil(len(band) / merged_rows)))
        for band in (pixels[top : top + band_rows] for top in range(0, len(pixels), band_rows))
    ]
    return np.asarray(bands[0] if len(bands) == 1 else np.concatenate(bands))
