"""The part of a camera's picture in which faces are measured."""

from numbers import Real
from typing import Any, NamedTuple

from rppg_edge.errors import InputError

_ROUNDING = 1e-6


class RegionShares(NamedTuple):
    """A rectangle in shares of the frame, so that it survives a new resolution."""

    x: float = 0.0
    y: float = 0.0
    width: float = 1.0
    height: float = 1.0

    def edges_px(self, frame_width: int, frame_height: int) -> tuple[float, float, float, float]:
        """Left, top, right and bottom."""
        right, bottom = min(self.x + self.width, 1.0), min(self.y + self.height, 1.0)
        return self.x * frame_width, self.y * frame_height, right * frame_width, bottom * frame_height

    def holds(self, point: complex, frame_width: int, frame_height: int, slack_px: float = 0.0) -> bool:
        left, top, right, bottom = self.edges_px(frame_width, frame_height)
        return left - slack_px <= point.real <= right + slack_px and top - slack_px <= point.imag <= bottom + slack_px


WHOLE_FRAME = RegionShares()


def checked_region(region: Any) -> RegionShares:
    """Four numbers as a region, or the whole frame for None. Raises `InputError` for anything else."""
    if region is None:
        return WHOLE_FRAME
    try:
        values = [] if isinstance(region, bytes | set | dict) else list(region)
    except TypeError:
        values = []
    if len(values) == 4 and all(isinstance(value, Real) and not isinstance(value, bool) for value in values):
        x, y, width, height = values
        if 0 <= x < 1 and 0 <= y < 1 and 0 < width <= 1 - x + _ROUNDING and 0 < height <= 1 - y + _ROUNDING:
            return RegionShares(*map(float, values))
    raise InputError(
        f"region {' '.join(repr(region).split())} is no rectangle inside the frame; give x, y, width and height as "
        "shares of the frame from 0 to 1, such as 0, 0, 0.5, 1 for its left half"
    )
