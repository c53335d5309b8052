"""What the tracker asks of a detector."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

from rppg_edge.faces.face import Face
from rppg_edge.frames import Frame

_CLEAR_SEPARATION = 0.8


@dataclass(frozen=True, slots=True)
class Tile:
    """One slice of a full scan: a picture of `width` x `height` pixels, each `step` from the last, about `centre`."""

    centre: complex
    step: complex
    width: int
    height: int
    face_px: float  # the size of face that it looks for
    cost_ms: float  # nominal, so that schedules do not depend on the machine

    @property
    def worth(self) -> float:
        """Its place in a scan. Large faces take few tiles to find, and upright ones are commonest."""
        return self.face_px**2 * (0.3 if self.step.imag else 1.0)


class Detector(ABC):
    """Finds faces in two stages: cheap tiles propose, and a close look confirms. Not thread-safe."""

    confirm_cost_ms: float

    @abstractmethod
    def tiles(self, width: int, height: int) -> list[Tile]:
        """The slices of a full scan of a frame."""

    @abstractmethod
    def propose(self, frame: Frame, tile: Tile) -> list[Face]:
        """Places in a tile that may be faces."""

    @abstractmethod
    def confirm(self, frame: Frame, guess: Face, known: bool = False) -> Face | None:
        """The face at about this place, if there is one. A `known` face needs less evidence."""

    def detect(self, frame: Frame) -> list[Face]:
        """Every face in a still picture, largest first."""
        faces: list[Face] = []
        for tile in sorted(self.tiles(frame.width, frame.height), key=lambda tile: -tile.worth):
            for guess in self.propose(frame, tile):
                if is_clear(guess, faces) and (face := self.confirm(frame, guess)) and is_clear(face, faces):
                    faces.append(face)
        faces.sort(key=lambda face: -face.size_px)
        return [replace(face, face_id=index) for index, face in enumerate(faces)]


def is_clear(face: Face, others: list[Face]) -> bool:
    """Whether a square is neither one of the others nor part of one."""
    return all(
        face.separation(other) > _CLEAR_SEPARATION
        and abs(face.centre - other.centre) > 0.6 * max(face.size_px, other.size_px)
        for other in others
    )


def smallest_face_px(width: int, height: int) -> float:
    """The smallest face that a scan looks for."""
    return max(20.0, min(width, height) / 24)
