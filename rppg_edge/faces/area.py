"""Means over boxes with fractional edges, centred on a turned grid.

Turning a small crop after it is averaged would be cheaper, but the interpolation error then follows the head's
roll, and is as strong as the pulse.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from rppg_edge.faces.sampling import covering, packed, warp
from rppg_edge.frames import Plane
from rppg_edge.support.arrays import Floats, Pixels

SUMMED_UP_TO = 48  # cells a side. Finer grids are interpolated: float32 sums would be too coarse for them
_SERIAL_PX = 90_000  # OpenCV wakes its thread pool to write more than 98,304 pixels
_PHASES = 32  # OpenCV 4 interpolates to this fraction of a sample


class Thinning(NamedTuple):
    """How a large region is made smaller before its cells are read. Both are powers of two."""

    row_step: int  # one row stands for this many
    block: int  # then each square of this side gives the mean of its middle four samples


def area_means(
    planes: tuple[Plane, ...], spans_px: tuple[int, int], centre: complex, step: complex, count: int, thinning: Thinning
) -> Floats:
    """Cells `step` apart about `centre`, from samples that span `spans_px`: float32 (count, count, channels).

    Frame edges are replicated.
    """
    first, (row_step, block) = planes[0], thinning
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
    region: Pixels = parts[0] if len(parts) == 1 else np.asarray(cv2.merge(parts))
    x, y = x - left, y - top

    if count > SUMMED_UP_TO:  # so many cells that their rounding cancels, and whole numbers take a third of the time
        return warp(region, x, y, step, x_span, y_span, count, count).astype(np.float32).reshape(count, count, -1)
    beyond = y_reach - y, y + y_reach - len(region), x_reach - x, x + x_reach - region.shape[1]
    if max(beyond) > 0:
        above, below, before, after = (max(math.ceil(samples), 0) for samples in beyond)
        region = np.asarray(cv2.copyMakeBorder(region, above, below, before, after, cv2.BORDER_REPLICATE))
        x, y = x + before, y + above
    # Between samples an integral image is linear, so interpolating it at a box's corners gives the box's sum. With
    # sides of whole phases, all four corners are rounded alike and the box keeps its area.
    width, height = round(width * _PHASES) / _PHASES, round(height * _PHASES) / _PHASES
    sums = np.asarray(cv2.integral(region, sdepth=cv2.CV_32F if region.itemsize == 1 else cv2.CV_64F))
    top_left, top_right, bottom_left, bottom_right = (
        warp(sums, x + 0.5 + across / 2, y + 0.5 + down / 2, step, x_span, y_span, count, count)
        for down in (-height, height)
        for across in (-width, width)
    )
    cells = ((bottom_right - bottom_left) - (top_right - top_left)) * (1 / (width * height))
    return np.asarray(cells, np.float32).reshape(count, count, -1)


def _region(plane: Plane, spans_px: tuple[int, int], rows: slice, left: int, right: int) -> Pixels:
    """Some rows and columns of samples that span `spans_px`, from a plane of the same or a finer resolution."""
    across, down = spans_px[0] // plane.x_span_px, spans_px[1] // plane.y_span_px
    if across == down == 1:
        return packed(plane.pixels[rows, left:right])
    row_step = 1 if rows.step == 1 else rows.step * down
    fine = packed(plane.pixels[rows.start * down : rows.stop * down : row_step, left * across : right * across])
    return _shrunk(fine, right - left, down if rows.step == 1 else 1)


def _shrunk(pixels: Pixels, width: int, merged_rows: int) -> Pixels:
    band_rows = merged_rows * (_SERIAL_PX // width)
    bands = [
        cv2.resize(band, (width, math.ceil(len(band) / merged_rows)))
        for band in (pixels[top : top + band_rows] for top in range(0, len(pixels), band_rows))
    ]
    return np.asarray(bands[0] if len(bands) == 1 else np.concatenate(bands))
