"""Runs the two face networks, which are chains of unpadded convolutions and ReLUs, in NumPy.

OpenCV's DNN module can run them too, but only its global settings keep it from waking a thread pool that spins.
"""

from functools import cache
from pathlib import Path

import numpy as np

from rppg_edge.support.arrays import Floats, Pixels

WEIGHTS_PATH = Path(__file__).parents[1] / "weights" / "faces.npz"
WINDOW_FACES = 1.6  # the side of what either network sees, in face sizes
SCAN_WINDOW_PX, SCAN_STRIDE_PX = 24, 4
CLOSE_WINDOW_PX = 48
# Each network answers with these. The pose is the face's, in units of the face that the window was cut for.
OUTPUTS = ("logit", "x", "y", "log_size", "roll_rad", "covered_share")
# The first kernels sum to zero, so in logarithms the strength of the light cancels.
LOG_LEVELS = np.log((np.arange(256, dtype=np.float32) + 4) / 64)


class Network:
    """Holds no state, so threads may share one."""

    def __init__(self, name: str, path: Path = WEIGHTS_PATH) -> None:
        with np.load(path, allow_pickle=False) as stored:
            self._layers = [
                (stored[f"{name}.{index}.kernel"].astype(np.float32), stored[f"{name}.{index}.bias"], stride)
                for index, stride in enumerate(stored[f"{name}.strides"].tolist())
            ]

    def __call__(self, gray: Pixels) -> Floats:
        """(rows, columns, OUTPUTS), for each place where the window fits in the picture."""
        values: Floats = LOG_LEVELS.take(gray)[..., None]
        for index, (kernel, bias, stride) in enumerate(self._layers):
            if index:
                np.maximum(values, 0, out=values)
            values = _convolve(values, kernel, stride)
            values += bias
        return values


@cache
def shipped_network(name: str) -> Network:
    """`scan` or `close`."""
    return Network(name)


def _convolve(values: Floats, kernel: Floats, stride: int) -> Floats:
    """`values` is contiguous (height, width, channels), and `kernel` (side, side, channels, outputs)."""
    side, _, channels, outputs = kernel.shape
    rows, columns = (len(values) - side) // stride + 1, (values.shape[1] - side) // stride + 1
    down, across, along = *values.strides[:2], values.itemsize
    shape, strides = (rows, columns, side, side * channels), (down * stride, across * stride, down, along)
    windows = np.ndarray(shape, np.float32, values, 0, strides).reshape(rows * columns, -1)
    return windows.dot(kernel.reshape(-1, outputs)).reshape(rows, columns, outputs)
