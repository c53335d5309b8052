"""How much of a large face is read for its crop. Reading memory is most of a crop's cost."""

import math
from bisect import bisect_left
from functools import cache
from typing import NamedTuple

SUMMED_UP_TO = 48  # cells a side. Finer crops are interpolated: float32 sums would be too coarse for them

# A region of more rows than the first is read from every second row, from twice the second from every fourth, and so
# on. That leaves at least 40,000 pixels, and four rows to a cell of 24.
_ALL_ROWS, _MOST_SKIPPED_ROWS = 320, 200
# In samples along a cell's side. Either leaves enough samples to a cell for their rounding to cancel.
_JOINT_CELL, _HALVED_CELL = 5.0, 6.0
_FINE_CELL = 2.1  # a fine crop's region is halved until interpolation blurs as much as a cell would
_BLEND_OCTAVES = 0.02
_DOUBLINGS = range(10)  # enough for the largest frame


class Thinning(NamedTuple):
    """How a region is made smaller before its cells are read, in this order."""

    joint: bool = False  # whether luma is averaged to the chroma's size, and read together with it
    row_step: int = 1  # one row stands for this many
    block: int = 1  # each square of this side gives the rounded mean of its middle four samples


def thinnings(cell_px: float, count: int, spans_px: tuple[int, int]) -> list[tuple[float, Thinning]]:
    """The ways to read a crop, and their weights. Just above each threshold two are mixed, so that it never jumps.

    `spans_px` are those of the frame's last plane.
    """
    starts, ways = _ladder(count, spans_px)
    top = math.log2(cell_px) / _BLEND_OCTAVES
    rung, left, mixed = bisect_left(starts, top) - 1, 1.0, []
    while (share := top - starts[rung]) < left:
        mixed.append((share, ways[rung]))
        rung, top, left = rung - 1, starts[rung], left - share
    return [*mixed, (left, ways[rung])]


@cache
def _ladder(count: int, spans_px: tuple[int, int]) -> tuple[list[float], list[Thinning]]:
    """Each way of reading, and the size of cell from which it holds, in blends' widths."""
    across, down = spans_px
    if count > SUMMED_UP_TO:
        changes = [(_FINE_CELL, "joint", 1), *((_FINE_CELL * across * 2**n, "block", 2 << n) for n in _DOUBLINGS)]
    else:
        changes = [
            (_JOINT_CELL, "joint", 1),
            (_HALVED_CELL * across, "block", 2),
            *((max(_MOST_SKIPPED_ROWS << n, _ALL_ROWS) * down / count, "row_step", 2 << n) for n in _DOUBLINGS),
        ]
    starts, ways = [-math.inf], [Thinning(joint=spans_px == (1, 1))]
    for cell_px, name, value in sorted(changes):
        if (way := ways[-1]._replace(**{name: value})) != ways[-1]:  # type: ignore[arg-type]
            starts.append(math.log2(cell_px) / _BLEND_OCTAVES)
            ways.append(way)
    return starts, ways
