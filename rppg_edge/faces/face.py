"""Where a face is in one frame."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Face:
    """A square from mid-forehead to chin, the same whichever detector found it. Pixel (0, 0) spans 0 to 1."""

    face_id: int
    x_px: float  # of the centre
    y_px: float
    size_px: float
    roll_rad: float = 0.0  # clockwise on screen
    visible: bool = True  # False while the tracker waits out an occlusion
