"""Exact means over a grid of boxes with fractional edges."""

from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from rppg_edge.arrays import Floats
from rppg_edge.faces.sampling import covering, packed
from rppg_edge.frames import Plane

_THIS_AND_NEXT = np.array([[0], [1]])


def area_means(planes: tuple[Plane, ...], centre: complex, cell_px: float, count: int, row_step: int = 1) -> Floats:
    """An upright grid of square cells about `centre`, in planes of one size: float32 (count, count, channels).

    Frame edges are replicated. With a `row_step`, one row stands for that many.
    """
    x_span, y_span = planes[0].x_span_px, planes[0].y_span_px
    plane_height, plane_width = planes[0].pixels.shape[:2]
    first_row = min((row_step - 1) // 2, plane_height - 1)
    x, y = centre.real / x_span, (centre.imag / y_span - first_row - 0.5) / row_step + 0.5
    width, height = cell_px / x_span, cell_px / (y_span * row_step)
    left, right = covering(x, width * count / 2, plane_width)
    top, bottom = covering(y, height * count / 2, len(range(first_row, plane_height, row_step)))
    rows_read = slice(first_row + top * row_step, first_row + bottom * row_step, row_step)
    parts = [packed(plane.pixels[rows_read, left:right]) for plane in planes]
    sums = cv2.integral(parts[0] if len(parts) == 1 else cv2.merge(parts))

    # Between samples the sums are linear. Past the last one they are extrapolated, which repeats that sample.
    edges = np.array(((width, x - left), (height, y - top))).dot(_edge_steps(count))
    whole = edges.astype(np.intp)
    if whole[0, 0] < 0 or whole[1, 0] < 0 or whole[0, -1] >= right - left or whole[1, -1] >= bottom - top:
        whole = whole.clip(0, ((right - left - 1,), (bottom - top - 1,)))
    x_part, y_part = edges - whole
    channels = sums.size // (sums.shape[0] * sums.shape[1])
    columns = (whole[0].repeat(channels) * channels + _column_steps(count, channels)).ravel()
    rows = whole[1] + _THIS_AND_NEXT
    above, below = sums.reshape(len(sums), -1).take(rows, axis=0).take(columns, axis=2).astype(float)
    below -= above
    below *= y_part[:, None]
    below += above
    before, after = (below[1:] - below[:-1]).reshape(count, 2, -1).swapaxes(0, 1).copy()
    after -= before
    after *= x_part.repeat(channels)
    after += before
    cells: Floats = (after[:, channels:] - after[:, :-channels]).astype(np.float32)
    cells *= 1 / (width * height)
    return cells.reshape(count, count, channels)


@lru_cache(maxsize=256)
def _edge_steps(count: int) -> Floats:
    return np.stack([np.arange(count + 1) - count / 2, np.ones(count + 1)])


@lru_cache(maxsize=256)
def _column_steps(count: int, channels: int) -> NDArray[np.intp]:
    """From the start of each edge's column to its channels, and to those of the next column."""
    return np.tile(np.arange(channels), count + 1) + channels * _THIS_AND_NEXT
