"""Turned grids from one plane, at a cost that follows the result and not the frame.

Every OpenCV call here writes a picture small enough for OpenCV to keep it on the calling thread.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from rppg_edge.sampling.base import Grid
from rppg_edge.sampling.planes import Plane, Samples

_SERIAL_BYTES = 60_000  # OpenCV 5 wakes its thread pool to warp into more than 64 KiB
BILINEAR_LOOKUP = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
_CACHE_LINE_BYTES = 64
_DENSE_STEP = 6  # in samples. A sparser grid leaves most rows unread


def plane_samples(plane: Plane, grids: Sequence[Grid], width: int, height: int) -> Samples:
    """The grids' pictures, one below another, with the plane's own channels."""
    read = _in_place if is_packed(plane.pixels) else _from_copy
    return stacked_rows([read(plane, centre, step, width, height) for centre, step in grids])


def _in_place(plane: Plane, centre: complex, step: complex, width: int, height: int) -> Samples:
    pixels, _, x_span, y_span, _ = plane
    x, y = centre.real / x_span, centre.imag / y_span
    if y_span < (step_px := abs(step)) < _DENSE_STEP * y_span:
        left, right = covering(x, step_px * width / 2 / x_span, pixels.shape[1])
        top, bottom = covering(y, step_px * height / 2 / y_span, len(pixels))
        _fetch(pixels[top:bottom, left:right])
    return warp(pixels, x, y, step, x_span, y_span, width, height)


def _from_copy(plane: Plane, centre: complex, step: complex, width: int, height: int) -> Samples:
    """OpenCV would copy the whole of a plane that it cannot read in place. This copies the samples that matter."""
    pixels, _, x_span, y_span, _ = plane
    x, y, skip = centre.real / x_span, centre.imag / y_span, max(1, int(abs(step) / x_span))
    x_reach = (abs(step.real) * width + abs(step.imag) * height) / 2 / x_span + skip
    y_reach = (abs(step.imag) * width + abs(step.real) * height) / 2 / y_span + skip
    left, right = covering(x, x_reach, pixels.shape[1])
    top, bottom = covering(y, y_reach, pixels.shape[0])
    left, top = left - left % skip, top - top % skip  # the same samples wherever the face moves
    x, y = (x - left - 0.5) / skip + 0.5, (y - top - 0.5) / skip + 0.5
    return warp(
        packed(pixels[top:bottom:skip, left:right:skip]), x, y, step, x_span * skip, y_span * skip, width, height
    )


def warp(
    samples: Samples, x: float, y: float, step: complex, x_span: int, y_span: int, width: int, height: int
) -> Samples:
    """Interpolate a grid about sample (x, y). `step` is in frame pixels, of which each sample spans several."""
    across, down, x_middle, y_middle = step.real, step.imag, (width - 1) / 2, (height - 1) / 2
    left = x - 0.5 - (across * x_middle - down * y_middle) / x_span
    top = y - 0.5 - (down * x_middle + across * y_middle) / y_span
    matrix = np.array(((across / x_span, -down / x_span, left), (down / y_span, across / y_span, top)))
    band_rows = _SERIAL_BYTES // (width * samples.strides[1]) or 1
    if height <= band_rows:
        return cv2.warpAffine(samples, matrix, (width, height), None, BILINEAR_LOOKUP, cv2.BORDER_REPLICATE)
    bands = []
    for first in range(0, height, band_rows):
        size = width, min(band_rows, height - first)
        bands.append(cv2.warpAffine(samples, matrix, size, None, BILINEAR_LOOKUP, cv2.BORDER_REPLICATE))
        matrix[:, 2] += matrix[:, 1] * band_rows
    return np.concatenate(bands)


def _fetch(pixels: Samples) -> None:
    """A new frame is in no cache. One quick pass lets the processor fetch many of its lines at once."""
    lines = pixels[:, :: _CACHE_LINE_BYTES // pixels.strides[1]]
    (lines if lines.ndim == 2 else lines[..., 0]).copy()


def stacked_rows(pictures: list[Samples]) -> Samples:
    return pictures[0] if len(pictures) == 1 else np.concatenate(pictures)


def merged(planes: list[Samples]) -> Samples:
    return planes[0] if len(planes) == 1 else np.asarray(cv2.merge(planes))


def covering(middle: float, reach: float, length: int) -> tuple[int, int]:
    """The samples within reach of a point: at least the nearest one."""
    start, stop = math.floor(middle - reach), math.ceil(middle + reach)
    if 0 <= start < stop <= length:
        return start, stop
    start = min(max(start, 0), length - 1)
    return start, min(max(stop, start + 1), length)


def is_packed(pixels: Samples) -> bool:
    """Whether OpenCV can read the array where it lies."""
    shape: tuple[int, ...] = pixels.shape
    strides: tuple[int, ...] = pixels.strides
    size, channels = pixels.itemsize, 1 if len(shape) == 2 else shape[2]
    return strides[-1] == size and strides[1] == channels * size and strides[0] >= shape[1] * strides[1]


def packed(pixels: Samples) -> Samples:
    """The array itself if OpenCV can read it, or else a copy."""
    if is_packed(pixels):
        _fetch(pixels)
        return pixels
    if pixels.ndim == 2 or pixels[0].flags.c_contiguous:
        return pixels.copy()
    return np.stack([pixels[..., channel] for channel in range(pixels.shape[2])], axis=2)  # longer inner loops
