"""Means over boxes with fractional edges, centred on a turned grid.

Turning a small crop after it is averaged would be cheaper, but the interpolation error then follows the head's
roll, and is as strong as the pulse.
"""

import math
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from rppg_edge.sampling.grids import BILINEAR_LOOKUP, covering, merged, packed, warp
from rppg_edge.sampling.planes import Plane, Samples
from rppg_edge.sampling.thinning import Thinning
from rppg_edge.support.arrays import Floats

_SERIAL_PX = 90_000  # OpenCV wakes its thread pool to write more than 98,304 pixels
_PHASES = 32  # OpenCV 4 interpolates to this fraction of a sample


class Read(NamedTuple):
    """One way of reading one crop."""

    centre: complex
    step: complex
    thinning: Thinning


def area_means(planes: tuple[Plane, ...], read: Read, count: int) -> Floats:
    """Float32 (count, count), or with channels. Each cell is the mean over an upright box, a step wide.

    Between samples an integral image is linear, so interpolating it at a box's corners gives the box's sum.
    """
    region, x, y, x_span, y_span = _thinned(planes, read, count, padded=True)
    sums = cv2.integral(region, None, cv2.CV_32F if planes[0].white == 255 else cv2.CV_64F)
    across, down, middle, size = read.step / x_span, read.step / y_span, (count - 1) / 2, (count, count)
    # With sides of whole phases, all four corners are rounded alike and the box keeps its area.
    width = round(max(abs(across), 1.0) * _PHASES) / _PHASES
    height = round(max(abs(down), 1.0) * _PHASES) / _PHASES
    left = x - width / 2 - (across.real - across.imag) * middle
    top = y - height / 2 - (down.real + down.imag) * middle
    matrix, sides = np.array(((across.real, -across.imag, left), (down.imag, down.real, top))), []
    for edge in top, top + height:
        matrix[0, 2], matrix[1, 2] = left + width, edge
        to_right = cv2.warpAffine(sums, matrix, size, None, BILINEAR_LOOKUP)
        matrix[0, 2] = left
        sides.append(to_right - cv2.warpAffine(sums, matrix, size, None, BILINEAR_LOOKUP))
    share = 1 / (width * height)
    return np.asarray(cv2.addWeighted(sides[1], share, sides[0], -share, 0, None, cv2.CV_32F))


def shrunk_by_area(pictures: Samples, width: int, height: int) -> Floats:
    """(..., rows, columns, channels) to float32 (..., height, width, channels). OpenCV is slow at most ratios."""
    *count, rows, columns, channels = pictures.shape
    across, down = _shares(columns, width, channels), _shares(rows, height, 1).T
    narrow = pictures.astype(np.float32, copy=False).reshape(-1, len(across)).dot(across)
    small: Floats = down @ narrow.reshape(-1, down.shape[1], width * channels)
    return small.reshape(*count, height, width, channels)


@cache
def _shares(length: int, count: int, channels: int) -> Floats:
    """Each sample's share of each cell, over the shortest run of them that repeats."""
    runs = math.gcd(length, count)
    length, count = length // runs, count // runs
    shares = np.eye(length).repeat(count, 1).reshape(length, count, length).mean(2)
    return np.kron(shares, np.eye(channels)).astype(np.float32)


def interpolated(planes: tuple[Plane, ...], read: Read, count: int) -> Samples:
    """The same for a fine crop, in the planes' own whole numbers: its cells are so many that their rounding cancels."""
    region, x, y, x_span, y_span = _thinned(planes, read, count, padded=False)
    return warp(region, x, y, read.step, x_span, y_span, count, count)


def _thinned(planes: tuple[Plane, ...], read: Read, count: int, padded: bool) -> tuple[Samples, float, float, int, int]:
    """The samples under a crop, x and y of its centre among them, and the pixels that each spans across and down.

    The planes are merged at the last one's resolution. With `padded`, the frame's edges are replicated.
    """
    centre, step, (_, row_step, block) = read
    first, spans_px = planes[0], planes[-1][2:4]
    plane_height = first.pixels.shape[0] * first.y_span_px // spans_px[1] or 1
    plane_width = first.pixels.shape[1] * first.x_span_px // spans_px[0] or 1
    first_row = min((row_step - 1) // 2, plane_height - 1)
    x_span, y_span = spans_px[0] * block, spans_px[1] * row_step * block
    x, y = centre.real / x_span, centre.imag / y_span + (0.5 - (first_row + 0.5) / row_step) / block
    reach_px = (abs(step.real) + abs(step.imag)) * (count - 1) / 2 + abs(step) / 2
    x_reach, y_reach = reach_px / x_span + 1.5, reach_px / y_span + 1.5
    left, right = covering(x, x_reach, plane_width // block or 1)
    top, bottom = covering(y, y_reach, len(range(first_row, plane_height, row_step)) // block or 1)
    rows = slice(first_row + top * block * row_step, first_row + bottom * block * row_step, row_step)
    parts = [_region(plane, spans_px, rows, left * block, min(right * block, plane_width)) for plane in planes]
    if block > 1:
        parts = [_shrunk(part, right - left, block) for part in parts]
    region, x, y = merged(parts), x - left, y - top
    beyond = y_reach - y, y + y_reach - len(region), x_reach - x, x + x_reach - region.shape[1]
    if padded and max(beyond) > 0:
        above, below, before, after = (max(math.ceil(samples), 0) for samples in beyond)
        region = np.asarray(cv2.copyMakeBorder(region, above, below, before, after, cv2.BORDER_REPLICATE))
        x, y = x + before, y + above
    return region, x, y, x_span, y_span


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
    if len(pixels) <= band_rows:
        return cv2.resize(pixels, (width, math.ceil(len(pixels) / merged_rows)))
    bands = range(0, len(pixels), band_rows)
    return np.concatenate([_shrunk(pixels[top : top + band_rows], width, merged_rows) for top in bands])
