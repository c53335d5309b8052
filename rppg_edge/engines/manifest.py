"""What a step graph says about itself, so that the runtime needs to know no architecture."""

from dataclasses import dataclass, field
from typing import Any

FORMAT_VERSION = 1


@dataclass(frozen=True)
class StreamSpec:
    """How a network wants its frames, and when it answers."""

    frame_rate_hz: float
    crop_px: int
    crop_margin: float  # the crop's side over the face box's side
    step_frames: int
    delay_frames: int  # output sample n belongs to input frame n - delay_frames


@dataclass(frozen=True)
class Manifest:
    model: str
    spec: StreamSpec
    precision: str = "fp32"
    # Logistic weights by feature name, read by the trust code. Empty where the output's size means nothing.
    calibration: dict[str, float] = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)
    known_pulse: tuple[float, ...] = ()  # the right output for the seeded check stream
    format_version: int = FORMAT_VERSION
