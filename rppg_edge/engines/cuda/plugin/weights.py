"""The order in which the kernel reads a convolution's weights."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rppg_edge.errors import ModelError

_CHANNEL_COUNTS = range(8, 8193, 8)
_TILE_OUT = 128
_TILE_IN = 64


def pack_weights(weight: ArrayLike) -> NDArray[np.float16]:
    """Turn a folded (out, in, 3, 3, 3) kernel into FP16 tiles (n, 128, 64) that are copied to shared memory as is."""
    with np.errstate(over="ignore"):
        taps = np.asarray(weight).astype(np.float16)
    if taps.shape[2:] != (3, 3, 3) or any(size not in _CHANNEL_COUNTS for size in taps.shape[:2]):
        raise ModelError(
            "the plugin takes a 3x3x3 kernel whose channel counts are multiples of 8, up to 8192, "
            f"not one of shape {taps.shape}; use --cdc fold"
        )
    if not np.isfinite(taps).all():
        raise ModelError("a convolution's weights are not finite in FP16; use --precision fp32")

    outs, ins = taps.shape[:2]
    taps = np.pad(taps.reshape(outs, ins, 27), ((0, -outs % _TILE_OUT), (0, -ins % _TILE_IN), (0, 0)))
    # A tensor-core thread gets 2 of every 8 rows. Swapping the two axes of length 4 makes
    # its share 8 adjacent output channels, which it writes with one 16-byte store.
    tiles = taps.reshape(len(taps) // _TILE_OUT, 4, 4, 4, 2, -1, _TILE_IN, 27).transpose(0, 5, 7, 1, 3, 2, 4, 6)
    # Row r keeps its 16-byte piece p at place p ^ (r % 8), so that 8 rows never share a memory bank.
    row = np.arange(_TILE_OUT)[:, None]
    swizzled = tiles.reshape(-1, _TILE_OUT, 8, 8)[:, row, np.arange(8) ^ (row % 8)]
    return np.ascontiguousarray(swizzled).reshape(-1, _TILE_OUT, _TILE_IN)
