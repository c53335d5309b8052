"""Reads small pictures out of a large plane, at a cost that follows the region and not the frame.

Positions are complex numbers, x + iy in pixels, so a multiplication turns and scales. Every OpenCV call here
writes a picture small enough for OpenCV to keep it on the calling thread.
"""

import math
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from rppg_edge.arrays import Floats, Pixels
from rppg_edge.frames import Frame, Plane

_SERIAL_PX = 90_000  # OpenCV wakes its thread pool for pictures of 98,304 pixels or more


class AreaTable:
    """Exact means over boxes with fractional edges, inside a square of one plane. Frame edges are replicated."""

    def __init__(self, plane: Plane, centre: complex, reach_px: float, row_step: int = 1, gray: bool = False) -> None:
        rows = plane.pixels[(row_step - 1) // 2 :: row_step] if len(plane.pixels) > row_step else plane.pixels[:1]
        self._x_span, self._y_span = plane.x_span_px, plane.y_span_px * row_step
        self._y_shift = -0.5 * plane.y_span_px if row_step % 2 == 0 else 0.0  # a kept row is off its group's middle
        self._left, right = _covering(centre.real / self._x_span, reach_px / self._x_span, rows.shape[1])
        y = (centre.imag - self._y_shift) / self._y_span
        self._top, bottom = _covering(y, reach_px / self._y_span, len(rows))
        part = _packed(rows[self._top : bottom, self._left : right])
        if gray:
            part = _gray_in_bands(plane, part)
        self._channels = 1 if part.ndim == 2 else part.shape[2]
        self._last = np.array([[part.shape[1] - 1], [part.shape[0] - 1]], float)
        self._sums = cv2.integral(part).reshape(len(part) + 1, -1)

    def means(self, centre: complex, cell_px: float, count: int) -> Floats:
        """An upright grid of square cells about `centre`: float32 (count, count * channels)."""
        width, height = cell_px / self._x_span, cell_px / self._y_span
        x = centre.real / self._x_span - self._left
        y = (centre.imag - self._y_shift) / self._y_span - self._top
        edges = np.array(((width, x), (height, y))).dot(_edge_steps(count))
        # Past the last sample the sums are extrapolated, which repeats that sample.
        whole = np.minimum(np.maximum(edges, 0.0), self._last).astype(np.intp)
        x_part, y_part = edges - whole
        columns, rows = whole
        channels = self._channels
        if channels > 1:
            columns = columns.repeat(channels) * channels + _channel_steps(count, channels)
            x_part = x_part.repeat(channels)
        corners = self._sums.take(np.concatenate((rows, rows + 1)), axis=0)
        corners = corners.take(np.concatenate((columns, columns + channels)), axis=1)
        above = corners[: count + 1]
        down = (corners[count + 1 :] - above) * y_part[:, None]
        down += above
        bands = down[1:] - down[:-1]
        before = bands[:, : len(columns)]
        across = bands[:, len(columns) :] - before
        across *= x_part
        across += before
        cells: Floats = (across[:, channels:] - across[:, :-channels]).astype(np.float32)
        cells *= 1 / (width * height)
        return cells


def grid_count(count: int, roll_rad: float, scale: float = 1.0) -> int:
    """Cells a side of the upright grid that holds a turned one, with `count`'s parity so that centres coincide."""
    reach = (count - 1) * scale * (abs(math.cos(roll_rad)) + abs(math.sin(roll_rad))) + 1
    return count + 2 * math.ceil((reach - count) / 2)


def glimpse(frame: Frame, centre: complex, step: complex, width: int, height: int) -> Pixels:
    """A quick 8-bit grey picture about `centre`, for detectors. `step` leads from one of its pixels to the next."""
    fine = 2 if abs(step) > 1.5 else 1  # oversampling tames noise and aliasing
    plane = frame.planes[0]
    picture = plane.gray(_warp(plane, centre, step / fine, width * fine, height * fine))
    return picture if fine == 1 else np.asarray(cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA))


def colour_glimpse(frame: Frame, centre: complex, step: complex, width: int, height: int) -> Floats:
    """As `glimpse`, in float32 RGB, without oversampling."""
    return frame.to_rgb([_warp(plane, centre, step, width, height).astype(np.float32) for plane in frame.planes])


def skin_colour(frame: Frame, centre: complex, axis: complex) -> tuple[float, float, float]:
    """The mean red, green and blue of the middle of a face, lifted so that their ratios hold in the dark."""
    red, green, blue = cv2.mean(colour_glimpse(frame, centre, axis / 24, 12, 12))[:3]
    return max(red, 0) + 4, max(green, 0) + 4, max(blue, 0) + 4


def _warp(plane: Plane, centre: complex, step: complex, width: int, height: int) -> Pixels:
    pixels, x_span, y_span = plane.pixels, plane.x_span_px, plane.y_span_px
    x, y = centre.real / x_span, centre.imag / y_span
    if not _is_packed(pixels):  # copy only the samples that matter
        skip = max(1, int(abs(step) / x_span))
        x_reach = (abs(step.real) * width + abs(step.imag) * height) / 2 / x_span + skip
        y_reach = (abs(step.imag) * width + abs(step.real) * height) / 2 / y_span + skip
        left, right = _covering(x, x_reach, pixels.shape[1])
        top, bottom = _covering(y, y_reach, pixels.shape[0])
        pixels = _packed(pixels[top:bottom:skip, left:right:skip])
        x, y = (x - left - 0.5) / skip + 0.5, (y - top - 0.5) / skip + 0.5
        x_span, y_span = x_span * skip, y_span * skip
    corner = -step * complex(width - 1, height - 1) / 2
    matrix = np.array(
        (
            (step.real / x_span, -step.imag / x_span, x + corner.real / x_span - 0.5),
            (step.imag / y_span, step.real / y_span, y + corner.imag / y_span - 0.5),
        )
    )
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(pixels, matrix, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE))


def _covering(middle: float, reach: float, length: int) -> tuple[int, int]:
    """The samples within reach of a point: at least the nearest one."""
    start = min(max(math.floor(middle - reach), 0), length - 1)
    return start, min(max(math.ceil(middle + reach), start + 1), length)


def _is_packed(pixels: Pixels) -> bool:
    """Whether OpenCV can read the array where it lies."""
    channels = 1 if pixels.ndim == 2 else pixels.shape[2]
    return pixels.strides[-1] == 1 and pixels.strides[1] == channels and pixels.strides[0] >= pixels.shape[1] * channels


def _packed(pixels: Pixels) -> Pixels:
    if _is_packed(pixels):
        return pixels
    if pixels.ndim == 2 or pixels[0].flags.c_contiguous:
        return pixels.copy()
    return np.stack([pixels[..., channel] for channel in range(pixels.shape[2])], axis=2)  # longer inner loops


def _gray_in_bands(plane: Plane, part: Pixels) -> Pixels:
    rows = _SERIAL_PX // part.shape[1]
    if part.ndim == 2 or len(part) <= rows:
        return plane.gray(part)
    return np.concatenate([plane.gray(part[top : top + rows]) for top in range(0, len(part), rows)])


@lru_cache(maxsize=256)
def _edge_steps(count: int) -> Floats:
    return np.stack([np.arange(count + 1) - count / 2, np.ones(count + 1)])


@lru_cache(maxsize=256)
def _channel_steps(count: int, channels: int) -> NDArray[np.intp]:
    return np.tile(np.arange(channels), count + 1)
