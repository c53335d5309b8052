"""What the tracker asks of a detector."""

import cmath
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

from rppg_edge.faces.face import Face
from rppg_edge.faces.region import WHOLE_FRAME, RegionShares
from rppg_edge.frames import Frame

SIZE_REACH = math.sqrt(2)
QUARTER_TURNS_RAD = (0.0, math.pi / 2, -math.pi / 2, math.pi)  # each finds faces within 45 degrees of it
_REGION_FACES = 6.0  # along a side. This bounds the work of one frame


@dataclass(frozen=True, slots=True)
class Region:
    """Where to look: for faces centred in this rectangle, whose size is within a factor of 1.4 of `face_px`."""

    x_px: float  # of its top left corner
    y_px: float
    width_px: float
    height_px: float
    face_px: float
    known: tuple[Face, ...] = ()  # these need not be found again
    roll_rad: float = 0.0  # about which the faces' own rolls lie

    @classmethod
    def around(cls, face: Face, reach: float) -> "Region":
        """`reach` is in face sizes, each way."""
        reach_px = reach * face.size_px
        left_px, top_px = face.x_px - reach_px, face.y_px - reach_px
        turns = round(face.roll_rad / (math.pi / 2))
        return cls(left_px, top_px, 2 * reach_px, 2 * reach_px, face.size_px, roll_rad=turns * math.pi / 2)

    @property
    def centre(self) -> complex:
        return complex(self.x_px + self.width_px / 2, self.y_px + self.height_px / 2)

    @property
    def axis(self) -> complex:
        """As a `Face`'s, for the faces that are sought."""
        return cmath.rect(self.face_px, self.roll_rad)

    @property
    def turned_sides_px(self) -> tuple[float, float]:
        """Its width and height along those faces' own axes."""
        return (
            (self.height_px, self.width_px) if abs(math.sin(self.roll_rad)) > 0.5 else (self.width_px, self.height_px)
        )


@runtime_checkable
class Detector(Protocol):
    """Any object with this method can be a `Monitor`'s detector."""

    def detect(self, frame: Frame, region: Region) -> Iterable[Face] | Iterable[Sequence[float]]:
        """Faces, or boxes of x, y, width and height, in the frame's pixels. Some may lie outside the region."""


class OpenedDetector(ABC):
    """A detector as the tracker holds it. Not thread-safe."""

    name: str
    rolls_rad: Sequence[float] = QUARTER_TURNS_RAD  # of the regions that a search gives it

    @abstractmethod
    def _find(self, frame: Frame, region: Region) -> Iterable[Face]:
        """Likeliest first. A face may come twice."""

    def detect(self, frame: Frame, region: Region | None = None) -> list[Face]:
        """The new faces in a region, or else all those of a still picture, largest first."""
        upright = [] if region else [part for level in search_levels(frame.width, frame.height) for part in level]
        regions = [region] if region else [replace(part, roll_rad=roll) for roll in self.rolls_rad for part in upright]
        faces: list[Face] = []
        for part in regions:
            for face in self._find(frame, replace(part, known=(*part.known, *faces))):
                if face.is_inside(frame.width, frame.height) and face.is_clear_of((*part.known, *faces)):
                    faces.append(face)
        faces.sort(key=lambda face: -face.size_px)
        return [replace(face, face_id=index) for index, face in enumerate(faces)]


def search_levels(width: int, height: int, within: RegionShares = WHOLE_FRAME) -> list[list[Region]]:
    """For each size of face, largest first, the regions that cover a frame, or a part of it."""
    levels: list[list[Region]] = []
    left, top, right, bottom = within.edges_px(width, height)
    face_px = SIZE_REACH * max(20.0, min(width, height) / 24)
    while face_px < 1.25 * SIZE_REACH * min(width, height):
        # A face that is centred nearer the edge than this is too far out of the frame.
        inset_px = min(0.2 * face_px, min(width, height) / 3)
        x_px, y_px = max(left, inset_px), max(top, inset_px)
        across_px, down_px = min(right, width - inset_px) - x_px, min(bottom, height - inset_px) - y_px
        if across_px > 0 and down_px > 0:
            rows = math.ceil(down_px / face_px / _REGION_FACES)
            columns = math.ceil(across_px * max(down_px / rows, face_px) / (face_px * _REGION_FACES) ** 2)
            across_px, down_px = across_px / columns, down_px / rows
            corners = [(column * across_px, row * down_px) for row in range(rows) for column in range(columns)]
            levels.insert(0, [Region(x_px + x, y_px + y, across_px, down_px, face_px) for x, y in corners])
        face_px *= SIZE_REACH**2
    return levels
