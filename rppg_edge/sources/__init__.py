"""Frames and their times from files, folders, cameras and streams."""

import math
import os
import re
from collections.abc import Iterable
from pathlib import Path

from rppg_edge.errors import BackendError, InputError, SourceError
from rppg_edge.sources.base import Source
from rppg_edge.sources.redaction import redact

__all__ = ["Source", "open_source"]

_ELEMENT_THEN_LINK = re.compile(r"\s*[a-z]\w*(\s.*)?!|\s*\w+src(\s|$)", re.DOTALL)


def open_source(
    source: str | int | os.PathLike[str],
    *,
    frame_rate_hz: float | None = None,
    timeout_s: float = 5.0,
    ca_file: str | os.PathLike[str] | None = None,
    verify_tls: bool = True,
) -> Source:
    """Open a video file, an image folder, a camera's index or device, an RTSP URL or a GStreamer pipeline.

    A path that exists is always a path. `frame_rate_hz` replaces the times of any source but a webcam. A stream that
    is silent for `timeout_s` is reconnected. An `rtsps://` camera's certificate must be signed by one in `ca_file`, or
    else by one of the system's, unless `verify_tls` is off.
    """
    require_positive(frame_rate=frame_rate_hz, timeout=timeout_s)
    if not isinstance(source, str | int | os.PathLike):
        raise InputError(f"a source is a path, URL, pipeline or camera index, not {type(source).__name__}")
    require_tls_for([source], ca_file, verify_tls)
    try:
        return _open(source, frame_rate_hz, timeout_s, ca_file, verify_tls)
    except ModuleNotFoundError as error:
        if error.name != "av":
            raise
        raise BackendError("reading files and streams needs PyAV; run `pip install av`, or push frames") from error


def require_positive(**options: float | None) -> None:
    for name, value in options.items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"the {name.replace('_', ' ')} must be a positive number, not {value}")


def may_be_live(source: str) -> bool:
    """Whether a source may give something else each time. A pipeline does not if it reads only files."""
    if os.path.exists(source):  # noqa: PTH110
        return not (Path(source).is_file() or Path(source).is_dir())
    if _ELEMENT_THEN_LINK.match(source):
        inputs = re.findall(r"(?:^|[\s!])(\w+src|uri=\W?\w+)\b", source)
        return not (inputs and all(re.search("file(src)?$", name) for name in inputs))
    return source.isdecimal() or "://" in source


def uses_tls(source: object) -> bool:
    return isinstance(source, str) and source.lower().startswith("rtsps://")


def require_tls_for(sources: Iterable[object], ca_file: object, verify_tls: bool) -> None:
    """Someone who names a CA for a plain stream would otherwise believe that it is encrypted."""
    if (ca_file is not None or not verify_tls) and not any(map(uses_tls, sources)):
        raise InputError("only an rtsps:// source has a certificate; leave out the CA file or the verification option")


def _open(
    source: str | int | os.PathLike[str],
    frame_rate_hz: float | None,
    timeout_s: float,
    ca_file: str | os.PathLike[str] | None,
    verify_tls: bool,
) -> Source:
    """Each kind is imported only when it is used, to keep start-up short."""
    text = str(source) if isinstance(source, int) else os.fspath(source)
    # Unlike Path's, this test is False for an empty name and for one too long to be a file's.
    exists = not isinstance(source, int) and os.path.exists(text)  # noqa: PTH110
    path, address = Path(text), "" if isinstance(source, os.PathLike) else text
    if exists and path.is_dir():
        from rppg_edge.sources.images import ImageFolder

        return ImageFolder(path, frame_rate_hz)
    if exists and not path.resolve().match("/dev/video*"):
        from rppg_edge.sources.video import VideoFile

        return VideoFile(path, frame_rate_hz)
    if exists or address.isdecimal():
        from rppg_edge.sources.camera import Camera

        if frame_rate_hz:
            raise InputError(f"camera {text} keeps its own time; give a frame rate only for a file, folder or stream")
        return Camera(text if exists else int(text), timeout_s)
    if re.match(r"rtsps?://", address, re.IGNORECASE):
        from rppg_edge.sources.rtsp import RtspStream
        from rppg_edge.sources.tls import Trust

        return RtspStream(text, timeout_s, frame_rate_hz, Trust(ca_file, verify_tls) if uses_tls(text) else None)
    if re.match(r"\w+://", address):
        raise SourceError(f"cannot read {redact(text)}: only RTSP URLs are read; for others, give a GStreamer pipeline")
    if _ELEMENT_THEN_LINK.match(address):
        from rppg_edge.sources.gstreamer import GStreamerPipeline

        return GStreamerPipeline(text, timeout_s, frame_rate_hz)
    raise SourceError(f"cannot read {redact(text)!r}: no such file or folder")
