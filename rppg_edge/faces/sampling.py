"""Quick looks at part of a frame, at a cost that follows the result and not the frame.

Positions are complex numbers, x + iy in pixels, so a multiplication turns and scales. Every OpenCV call here
writes a picture small enough for OpenCV to keep it on the calling thread.
"""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from rppg_edge.frames import Frame, Plane
from rppg_edge.support.arrays import Floats, Pixels

_SERIAL_BYTES = 60_000  # OpenCV 5 wakes its thread pool to warp into more than 64 KiB
_BILINEAR_LOOKUP = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


def gray_samples(frame: Frame, centre: complex, step: complex, width: int, height: int) -> Pixels:
    """Interpolated brightness on a grid about `centre`. `step` leads from one sample to the next."""
    plane = frame.planes[0]
    return plane.gray(_plane_samples(plane, centre, step, width, height))


def thumbnail(frame: Frame, centre: complex, step: complex, width: int, height: int) -> Pixels:
    """As `gray_samples`, oversampled where that tames noise and aliasing."""
    fine = 2 if abs(step) > 1.8 else 1
    picture = gray_samples(frame, centre, step / fine, width * fine, height * fine)
    return picture if fine == 1 else np.asarray(cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA))


def colour_samples(frame: Frame, centre: complex, step: complex, width: int, height: int) -> Floats:
    """As `gray_samples`, in float32 RGB."""
    return frame.to_rgb(
        [_plane_samples(plane, centre, step, width, height).astype(np.float32) for plane in frame.planes]
    )


def skin_colour(frame: Frame, centre: complex, axis: complex) -> tuple[float, float, float]:
    """The mean red, green and blue of the middle of a face, lifted so that their ratios hold in the dark."""
    red, green, blue = cv2.mean(colour_samples(frame, centre, axis / 24, 12, 12))[:3]
    return max(red, 0) + 4, max(green, 0) + 4, max(blue, 0) + 4


def _plane_samples(plane: Plane, centre: complex, step: complex, width: int, height: int) -> Pixels:
    pixels, x_span, y_span = plane.pixels, plane.x_span_px, plane.y_span_px
    x, y = centre.real / x_span, centre.imag / y_span
    if not is_packed(pixels):  # copy only the samples that matter
        skip = max(1, int(abs(step) / x_span))
        x_reach = (abs(step.real) * width + abs(step.imag) * height) / 2 / x_span + skip
        y_reach = (abs(step.imag) * width + abs(step.real) * height) / 2 / y_span + skip
        left, right = covering(x, x_reach, pixels.shape[1])
        top, bottom = covering(y, y_reach, pixels.shape[0])
        left, top = left - left % skip, top - top % skip  # the same samples wherever the face moves
        pixels = packed(pixels[top:bottom:skip, left:right:skip])
        x, y = (x - left - 0.5) / skip + 0.5, (y - top - 0.5) / skip + 0.5
        x_span, y_span = x_span * skip, y_span * skip
    return warp(pixels, x, y, step, x_span, y_span, width, height)


def warp(
    samples: NDArray[Any], x: float, y: float, step: complex, x_span: int, y_span: int, width: int, height: int
) -> NDArray[Any]:
    """Interpolate a grid about sample (x, y). `step` is in frame pixels, of which each sample spans several."""
    across, down, x_middle, y_middle = step.real, step.imag, (width - 1) / 2, (height - 1) / 2
    left = x - 0.5 - (across * x_middle - down * y_middle) / x_span
    top = y - 0.5 - (down * x_middle + across * y_middle) / y_span
    matrix = np.array(((across / x_span, -down / x_span, left), (down / y_span, across / y_span, top)))
    band_rows = _SERIAL_BYTES // (width * samples.strides[1]) or 1
    if height <= band_rows:
        return cv2.warpAffine(samples, matrix, (width, height), None, _BILINEAR_LOOKUP, cv2.BORDER_REPLICATE)
    bands = []
    for first in range(0, height, band_rows):
        size = width, min(band_rows, height - first)
        bands.append(cv2.warpAffine(samples, matrix, size, None, _BILINEAR_LOOKUP, cv2.BORDER_REPLICATE))
        matrix[:, 2] += matrix[:, 1] * band_rows
    return np.concatenate(bands)


def covering(middle: float, reach: float, length: int) -> tuple[int, int]:
    """The samples within reach of a point: at least the nearest one."""
    start = min(max(math.floor(middle - reach), 0), length - 1)
    return start, min(max(math.ceil(middle + reach), start + 1), length)


def is_packed(pixels: Pixels) -> bool:
    """Whether OpenCV can read the array where it lies."""
    channels = 1 if pixels.ndim == 2 else pixels.shape[2]
    size, strides = pixels.itemsize, pixels.strides
    return strides[-1] == size and strides[1] == channels * size and strides[0] >= pixels.shape[1] * strides[1]


def packed(pixels: Pixels) -> Pixels:
    """The array itself if OpenCV can read it, or else a copy."""
    if is_packed(pixels):
        return pixels
    if pixels.ndim == 2 or pixels[0].flags.c_contiguous:
        return pixels.copy()
    return np.stack([pixels[..., channel] for channel in range(pixels.shape[2])], axis=2)  # longer inner loops
