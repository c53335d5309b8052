"""Face detectors behind one interface."""

import os

from rppg_edge.errors import InputError
from rppg_edge.faces.detectors.base import Detector
from rppg_edge.faces.detectors.cascade import CascadeDetector

__all__ = ["Detector", "open_detector"]


def open_detector(name_or_path: str | os.PathLike[str] = "cascade") -> Detector:
    """Open a detector by name."""
    if name_or_path == "cascade":
        return CascadeDetector()
    raise InputError(f"unknown detector {name_or_path!r}; use cascade")
