"""What the runtime asks of a frame. Each frame brings its own sampler, so its pixels may lie anywhere.

Places are complex numbers, x + iy in pixels, so a multiplication turns and scales. Pixel (0, 0) spans 0 to 1, and the
frame's edges are replicated.
"""

from collections.abc import Sequence
from typing import Any, Protocol

from numpy.typing import NDArray

from rppg_edge.support.arrays import Floats, Pixels

# A grid's centre, and the step from one sample to the next along a row. In a grid of `width` by `height` samples, the
# one in a column and row lies at centre + step * complex(column - (width - 1) / 2, row - (height - 1) / 2).
Grid = tuple[complex, complex]
Crop = NDArray[Any]  # RGB (count, count, 3), 0 to 255

# Across and down. Samples in one row share cache lines, so there are few rows.
SCENE_POINTS, SCENE_GRID = (128, 24), (8, 6)


class Sampler(Protocol):
    """Every result is the caller's own, and shares no memory with the frame."""

    def gray(self, grids: Sequence[Grid], width: int, height: int) -> Pixels:
        """(grids, height, width): the first plane, interpolated bilinearly and rounded, as 8-bit brightness."""

    def brightness(self, grids: Sequence[Grid], width: int, height: int) -> Floats:
        """As `gray` in float32, without a second rounding, whose noise would shake a followed face."""

    def colour(self, grids: Sequence[Grid], width: int, height: int) -> Floats:
        """(grids, height, width, 3): each plane, interpolated bilinearly and rounded, as unclipped float32 RGB."""

    def crops(self, grids: Sequence[Grid], count: int) -> list[Crop]:
        """The mean colour about each of `count` by `count` samples, as `thinning.py` and `area.py` define it.

        A crop is float32, but may be uint8 if it is finer than `SUMMED_UP_TO` and the frame is 8-bit RGB or grey.
        YUV's levels are not RGB's, and a second rounding would distort the pulse.
        """

    def scene_points(self) -> NDArray[Any]:
        """(24, 128) or (24, 128, channels): the first plane's stored samples, at evenly spread rows and columns."""

    def scene_cells(self, points: NDArray[Any] | None = None) -> Floats:
        """Float32 RGB (6, 8, 3): the mean of every plane's 64 such samples in each cell of a grid over the frame.

        A caller that has the `scene_points` already may pass them.
        """
