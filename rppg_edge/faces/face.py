"""Where a face is in one frame."""

import cmath
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from rppg_edge.readings import BoxId

_CLEAR_SEPARATION = 0.8


@dataclass(frozen=True, slots=True)
class Face:
    """A square from mid-forehead to chin, the same whichever detector found it. Pixel (0, 0) spans 0 to 1."""

    face_id: int
    x_px: float  # of the centre
    y_px: float
    size_px: float
    roll_rad: float = 0.0  # clockwise on screen
    visible: bool = True  # False while the tracker waits out an occlusion
    box_id: BoxId | None = None  # the caller's name for this person

    @classmethod
    def at(
        cls, centre: complex, axis: complex, face_id: int = 0, visible: bool = True, box_id: BoxId | None = None
    ) -> "Face":
        return cls(face_id, centre.real, centre.imag, abs(axis), cmath.phase(axis), visible, box_id)

    @property
    def centre(self) -> complex:
        """x + iy."""
        return complex(self.x_px, self.y_px)

    @property
    def axis(self) -> complex:
        """The square's top edge, from left to right, as x + iy."""
        return cmath.rect(self.size_px, self.roll_rad)

    def scaled(self, scale: float) -> "Face":
        """The same face in a picture of another resolution."""
        return replace(self, x_px=self.x_px * scale, y_px=self.y_px * scale, size_px=self.size_px * scale)

    def separation(self, other: "Face") -> float:
        """The distance between centres, in units of the mean size: the squares touch at about 1."""
        return 2 * math.hypot(self.x_px - other.x_px, self.y_px - other.y_px) / (self.size_px + other.size_px)

    def offset(self, other: "Face") -> float:
        """About how far apart the squares' edges are, in face sizes, by place, size and roll together."""
        return self.separation(other) + abs(cmath.log(self.axis / other.axis)) / 2

    def is_clear_of(self, others: Iterable["Face"]) -> bool:
        """Whether this square is neither one of the others nor part of one."""
        return all(
            self.separation(other) > _CLEAR_SEPARATION
            and abs(self.centre - other.centre) > 0.6 * max(self.size_px, other.size_px)
            for other in others
        )

    def is_inside(self, width: int, height: int) -> bool:
        """Whether the centre is in a frame of this size."""
        return 0 <= self.x_px <= width and 0 <= self.y_px <= height
