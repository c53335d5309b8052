"""Frames and their times from files, folders, cameras and streams."""

import math
import os
import re
from pathlib import Path

from rppg_edge.errors import BackendError, InputError, SourceError
from rppg_edge.sources.base import Source
from rppg_edge.sources.redaction import redact

__all__ = ["Source", "open_source"]

_ELEMENT_THEN_LINK = re.compile(r"\s*[a-z]\w*(\s.*)?!|\s*\w+src(\s|$)", re.DOTALL)


def open_source(
    source: str | int | os.PathLike[str], *, frame_rate_hz: float | None = None, timeout_s: float = 5.0
) -> Source:
    """Open a video file, an image folder, a camera's index or device, an RTSP URL or a GStreamer pipeline.

    A path that exists is always a path. `frame_rate_hz` replaces the times of a file or folder. A stream that is
    silent for `timeout_s` is reconnected.
    """
    require_positive(frame_rate=frame_rate_hz, timeout=timeout_s)
    if not isinstance(source, str | int | os.PathLike):
        raise InputError(f"a source is a path, URL, pipeline or camera index, not {type(source).__name__}")
    text = str(source) if isinstance(source, int) else os.fspath(source)
    # Unlike Path's, this test is False for an empty name and for one too long to be a file's.
    exists = not isinstance(source, int) and os.path.exists(text)  # noqa: PTH110

    try:
        return _open(source, text, exists, frame_rate_hz, timeout_s)
    except ModuleNotFoundError as error:
        if error.name != "av":
            raise
        raise BackendError("reading files and streams needs PyAV; run `pip install av`, or push frames") from error


def _open(source: object, text: str, exists: bool, frame_rate_hz: float | None, timeout_s: float) -> Source:
    """Each kind is imported only when it is used, to keep start-up short."""
    path = Path(text)
    if exists and path.is_dir():
        from rppg_edge.sources.images import ImageFolder

        return ImageFolder(path, frame_rate_hz)
    if exists and not path.resolve().match("/dev/video*"):
        from rppg_edge.sources.video import VideoFile

        return VideoFile(path, frame_rate_hz)
    if exists or not isinstance(source, os.PathLike):
        live = _open_live(text, exists, timeout_s)
        if live and frame_rate_hz:
            raise InputError(f"{live.name} keeps its own time; give a frame rate only for a file or folder")
        if live:
            return live
    raise SourceError(f"cannot read {redact(text)!r}: no such file or folder")


def require_positive(**options: float | None) -> None:
    for name, value in options.items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"the {name.replace('_', ' ')} must be a positive number, not {value}")


def _open_live(text: str, is_device: bool, timeout_s: float) -> Source | None:
    if is_device or text.isdecimal():
        from rppg_edge.sources.camera import Camera

        return Camera(text if is_device else int(text), timeout_s)
    if re.match(r"rtsps?://", text, re.IGNORECASE):
        from rppg_edge.sources.rtsp import RtspStream

        return RtspStream(text, timeout_s)
    if re.match(r"\w+://", text):
        raise SourceError(f"cannot read {redact(text)}: only RTSP URLs are read; for others, give a GStreamer pipeline")
    if _ELEMENT_THEN_LINK.match(text):
        from rppg_edge.sources.gstreamer import GStreamerPipeline

        return GStreamerPipeline(text, timeout_s)
    return None
