"""Face detectors behind one interface."""

import os
from collections.abc import Iterator
from pathlib import Path

from rppg_edge.errors import InputError
from rppg_edge.faces.boxes import faces_of_boxes
from rppg_edge.faces.detectors.base import Detector, OpenedDetector, Region
from rppg_edge.faces.detectors.builtin import BuiltinDetector
from rppg_edge.faces.detectors.networks import InsightFaceDetector, YuNetDetector, download_yunet
from rppg_edge.faces.face import Face
from rppg_edge.frames import Frame

__all__ = ["Detector", "DetectorChoice", "Region", "open_detector"]

DetectorChoice = str | os.PathLike[str] | Detector


def open_detector(choice: DetectorChoice = "auto") -> OpenedDetector:
    """Open a detector by name, from a YuNet ONNX file, or around the caller's own. yunet and insightface download."""
    if isinstance(choice, OpenedDetector):
        return choice
    if not isinstance(choice, str | os.PathLike):
        return _CallersDetector(choice)
    if choice in ("auto", "builtin"):
        return BuiltinDetector()
    if choice == "yunet":
        return YuNetDetector(download_yunet())
    if choice == "insightface":
        return InsightFaceDetector()
    if Path(choice).is_file():
        return YuNetDetector(Path(choice))
    raise InputError(
        f"detector {str(choice)!r} is neither a name nor a file; use auto, builtin, yunet, insightface "
        "or the path of a YuNet .onnx file"
    )


class _CallersDetector(OpenedDetector):
    rolls_rad = (0.0,)  # it finds whatever rolls it can by itself

    def __init__(self, detector: Detector) -> None:
        if isinstance(detector, type) or not isinstance(detector, Detector):
            raise InputError(f"{detector!r} is no detector; pass a name, or an object with detect(frame, region)")
        self._detector, self.name = detector, type(detector).__name__

    def _find(self, frame: Frame, region: Region) -> Iterator[Face]:
        found = self._detector.detect(frame, region)
        for face in () if found is None else found:
            if isinstance(face, Face):
                faces_of_boxes([face.x_px, face.y_px, face.size_px, face.size_px], frame)  # refuses an impossible one
                yield face
            else:
                yield from faces_of_boxes([face], frame) or ()
