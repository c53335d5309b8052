"""Short names for the array types in signatures."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]
Pixels = NDArray[np.uint8]

_SERIAL_PRODUCTS = 1 << 18  # OpenBLAS wakes its threads for a matrix product with more multiplications


def median(values: Floats, axis: int = -1, keepdims: bool = False) -> Floats:
    """As NumPy's, which takes five times as long on a small array, and imports numpy.ma in the middle of a stream."""
    count = values.shape[axis]
    pair = np.sort(values, axis).take([(count - 1) // 2, count // 2], axis)
    middle: Floats = (pair.sum(axis, keepdims=True) if keepdims else pair.sum(axis)) / 2
    return middle


def serial_product(left: Floats, right: Floats) -> Floats:
    """A product of matrices, in pieces too small to wake OpenBLAS's threads, which would then spin for 0.1 s."""
    result = np.empty((len(left), right.shape[1]), np.result_type(left, right))
    if len(left) < right.shape[1]:
        count = _SERIAL_PRODUCTS // left.size or 1
        for start in range(0, right.shape[1], count):
            np.matmul(left, right[:, start : start + count], out=result[:, start : start + count])
    else:
        count = _SERIAL_PRODUCTS // right.size or 1
        for start in range(0, len(left), count):
            np.dot(left[start : start + count], right, out=result[start : start + count])
    return result
