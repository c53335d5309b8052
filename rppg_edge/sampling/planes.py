"""A frame's planes of samples, and how their channels become brightness and RGB."""

from functools import cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from rppg_edge.support.arrays import Floats, Pixels

Samples = NDArray[Any]  # uint8, or uint16 for deep grey

LUMA_WEIGHTS = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722)}  # of red and blue
_TO_GRAY = {
    "bgr": cv2.COLOR_BGR2GRAY,
    "rgb": cv2.COLOR_RGB2GRAY,
    "bgra": cv2.COLOR_BGRA2GRAY,
    "rgba": cv2.COLOR_RGBA2GRAY,
    "ya": cv2.COLOR_YUV2GRAY_YUY2,
    "ay": cv2.COLOR_YUV2GRAY_UYVY,
}


class Plane(NamedTuple):
    """Samples of shape (rows, columns) or (rows, columns, channels), and how many frame pixels each one spans."""

    pixels: Samples
    channels: str  # a letter each: r, g, b, y, u, v, l for grey level, or a for one to ignore
    x_span_px: int = 1
    y_span_px: int = 1
    white: int = 255  # the largest sample

    def gray(self, part: Samples) -> Pixels:
        """The 8-bit brightness of some of the samples of a frame's first plane."""
        if self.white != 255:
            return np.asarray(cv2.convertScaleAbs(part, alpha=255 / self.white))
        if part.ndim == 2:
            return part
        return np.asarray(cv2.cvtColor(part, _TO_GRAY[self.channels]))

    def brightness(self, part: Samples) -> Floats:
        """The same in float32, in which a mix of red, green and blue is not rounded."""
        if "g" not in self.channels:
            return self.gray(part).astype(np.float32)
        return np.asarray(cv2.cvtColor(part.astype(np.float32), _TO_GRAY[self.channels]))


@cache
def rgb_matrix(channels: str, matrix: str, full_range: bool, white: int = 255) -> Floats:
    """The (3, channels + 1) affine map to RGB."""
    red, blue = LUMA_WEIGHTS[matrix]
    green = 1 - red - blue
    luma_gain, chroma_gain, black = (1.0, 1.0, 0) if full_range else (255 / 219, 255 / 224, 16)
    columns = {
        **dict(zip("rgb", np.eye(3), strict=True)),
        "a": np.zeros(3),
        "l": np.full(3, 255 / white),
        "y": np.full(3, luma_gain),
        "u": 2 * (1 - blue) * chroma_gain * np.array([0, -blue / green, 1]),
        "v": 2 * (1 - red) * chroma_gain * np.array([1, -red / green, 0]),
    }
    zeros = {"y": black, "u": 128, "v": 128}
    weights = np.stack([columns[name] for name in channels], axis=1)
    return np.column_stack([weights, -weights @ [zeros.get(name, 0) for name in channels]])
