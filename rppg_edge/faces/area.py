"""Means over boxes with fractional edges, centred on a turned grid.

Turning a small crop after it is averaged would be cheaper, but the interpolation error then follows the head's
roll, and is as strong as the pulse.
"""

import math
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from rppg_edge.arrays import Floats, Pixels
from rppg_edge.faces.sampling import covering, packed, warp
from rppg_edge.frames import Plane

_EXACT_UP_TO = 64  # cells a side. Finer grids are filtered and interpolated: several times faster, to 1/32 pixel
_SERIAL_PX = 90_000  # OpenCV wakes its thread pool to write more than 98,304 pixels
_NEXT_COLUMN_AND_ROW = np.array([[0, 1], [0, 1 << 16]], np.int32).reshape(2, 1, 2, 1)
_NO_FRACTIONS = np.empty((0, 0), np.uint16)
_EDGE_SIGNS = np.array([[-1], [1]], np.float32)


def area_means(planes: tuple[Plane, ...], centre: complex, step: complex, count: int, row_step: int = 1) -> Floats:
    """Cells `step` apart about `centre`, at the last plane's resolution: float32 (count, count, channels).

    Frame edges are replicated. With a `row_step`, one row stands for that many.
    """
    first, last = planes[0], planes[-1]
    plane_height = first.pixels.shape[0] * first.y_span_px // last.y_span_px or 1
    plane_width = first.pixels.shape[1] * first.x_span_px // last.x_span_px or 1
    first_row = min((row_step - 1) // 2, plane_height - 1)
    x_span, y_span = last.x_span_px, last.y_span_px * row_step
    x, y = centre.real / x_span, centre.imag / y_span + 0.5 - (first_row + 0.5) / row_step
    width, height = max(abs(step) / x_span, 1.0), max(abs(step) / y_span, 1.0)  # of a box, in samples
    reach_px = (abs(step.real) + abs(step.imag)) * (count - 1) / 2
    x_reach, y_reach = reach_px / x_span + width / 2 + 1, reach_px / y_span + height / 2 + 1
    left, right = covering(x, x_reach, plane_width)
    top, bottom = covering(y, y_reach, len(range(first_row, plane_height, row_step)))
    rows = slice(first_row + top * row_step, first_row + bottom * row_step, row_step)
    parts = [_region(plane, last, rows, left, right) for plane in planes]
    region = parts[0] if len(parts) == 1 else np.asarray(cv2.merge(parts), np.uint8)
    x, y = x - left, y - top

    if count > _EXACT_UP_TO:
        means = cv2.sepFilter2D(region, cv2.CV_32F, _box(width), _box(height), borderType=cv2.BORDER_REPLICATE)
        return warp(means, x, y, step, x_span, y_span, count, count).reshape(count, count, -1)
    to_x, to_y = (step.real / x_span, -step.imag / x_span), (step.imag / y_span, step.real / y_span)
    placing = (*to_x, x - width / 2), (*to_x, x + width / 2), (*to_y, y - height / 2), (*to_y, y + height / 2)
    edges = np.array(placing, np.float32).dot(_grid(count)).reshape(2, 2, -1)
    inside = x_reach <= x <= right - left - x_reach and y_reach <= y <= bottom - top - y_reach
    cells = _box_sums(region, edges, inside)
    cells *= 1 / (width * height)
    return cells.reshape(count, count, -1)


def _region(plane: Plane, like: Plane, rows: slice, left: int, right: int) -> Pixels:
    """Some rows and columns of `like`, taken from a plane of the same or a finer resolution."""
    across, down = like.x_span_px // plane.x_span_px, like.y_span_px // plane.y_span_px
    if across == 1:
        return packed(plane.pixels[rows, left:right])
    row_step = 1 if rows.step == 1 else rows.step * down
    fine = packed(plane.pixels[rows.start * down : rows.stop * down : row_step, left * across : right * across])
    merged_rows = down if rows.step == 1 else 1
    band_rows = merged_rows * (_SERIAL_PX // (right - left))
    bands = [
        cv2.resize(band, (right - left, math.ceil(len(band) / merged_rows)), interpolation=cv2.INTER_AREA)
        for band in (fine[top : top + band_rows] for top in range(0, len(fine), band_rows))
    ]
    return np.asarray(bands[0] if len(bands) == 1 else np.concatenate(bands), np.uint8)


def _box_sums(region: Pixels, edges: Floats, inside: bool) -> Floats:
    """Exact sums over boxes whose edges are laid out as (x or y, low or high, box). Overwrites `edges`."""
    # Between samples an integral image is linear. Extrapolating it past the last one repeats that sample.
    whole = np.floor(edges)
    if not inside:
        whole[0].clip(0, region.shape[1] - 1, out=whole[0])
        whole[1].clip(0, region.shape[0] - 1, out=whole[1])
    edges -= whole
    places = whole.astype(np.int32)
    places[1] <<= 16  # a column and a row then add up to one of OpenCV's pairs of int16
    columns, rows = (places[:, :, None] + _NEXT_COLUMN_AND_ROW).reshape(2, 4, -1)
    points = (rows[:, None] + columns).view(np.int16).reshape(16, -1, 2)
    corners = cv2.remap(
        cv2.integral(region, sdepth=cv2.CV_32S if region.itemsize == 1 else cv2.CV_64F),
        points,
        _NO_FRACTIONS,
        cv2.INTER_NEAREST,
    ).reshape(4, 4, -1)

    # Along each axis the four weights add up to 0. Taking the first corner from the others, as integers, both
    # saves a term and brings the sums within a float32's precision.
    weights: NDArray[Any] = np.empty((2, 3, edges.shape[2]), np.float32)
    np.multiply(edges, _EDGE_SIGNS, out=weights[:, ::2])
    np.subtract(1, edges[:, 1], out=weights[:, 1])
    if region.ndim == 3:
        weights = cv2.merge([weights.reshape(6, -1)] * region.shape[2]).reshape(2, 3, -1)
    strips = np.einsum("rcn,cn->rn", (corners[:, 1:] - corners[:, :1]).astype(np.float32), weights[0])
    sums: Floats = np.einsum("rn,rn->n", strips[1:] - strips[0], weights[1])
    return sums


def _box(width: float) -> Floats:
    """A filter that averages over a fractional number of samples."""
    half = math.ceil((width - 1) / 2)
    weights: Floats = np.minimum((width + 1) / 2 - abs(np.arange(-half, half + 1)), 1.0)
    return weights / width


@lru_cache(maxsize=16)
def _grid(count: int) -> Floats:
    """A column of (x, y, 1) for each cell, in cells from the centre."""
    down, across = np.indices((count, count)).reshape(2, -1) - (count - 1) / 2
    return np.stack([across, down, np.ones_like(down)]).astype(np.float32)
