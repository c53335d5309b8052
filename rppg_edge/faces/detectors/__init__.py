"""Face detectors behind one interface."""

import os
from pathlib import Path

from rppg_edge.errors import InputError
from rppg_edge.faces.detectors.base import Detector
from rppg_edge.faces.detectors.cascade import CascadeDetector
from rppg_edge.faces.detectors.networks import InsightFaceDetector, YuNetDetector, download_yunet

__all__ = ["Detector", "open_detector"]


def open_detector(name_or_path: str | os.PathLike[str] = "cascade") -> Detector:
    """Open cascade, yunet, insightface or a YuNet ONNX file. The two named networks download on first use."""
    if name_or_path == "cascade":
        return CascadeDetector()
    if name_or_path == "yunet":
        return YuNetDetector(download_yunet())
    if name_or_path == "insightface":
        return InsightFaceDetector()
    if isinstance(name_or_path, str | os.PathLike) and Path(name_or_path).is_file():
        return YuNetDetector(Path(name_or_path))
    raise InputError(
        f"detector {str(name_or_path)!r} is neither a name nor a file; use cascade, yunet, insightface "
        "or the path of a YuNet .onnx file"
    )
