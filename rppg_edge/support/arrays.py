"""Short names for the array types in signatures."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]
Pixels = NDArray[np.uint8]


def median(values: Floats, axis: int = -1, keepdims: bool = False) -> Floats:
    """As NumPy's, which takes five times as long on a small array, and imports numpy.ma in the middle of a stream."""
    count = values.shape[axis]
    pair = np.sort(values, axis).take([(count - 1) // 2, count // 2], axis)
    middle: Floats = (pair.sum(axis, keepdims=True) if keepdims else pair.sum(axis)) / 2
    return middle
