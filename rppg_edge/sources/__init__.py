"""Frames and their times from files, folders, cameras and streams."""

import os
from pathlib import Path

from rppg_edge.errors import SourceError
from rppg_edge.sources.base import Source

__all__ = ["Source", "open_source"]


def open_source(source: str | int | os.PathLike[str], *, frame_rate_hz: float | None = None) -> Source:
    """Open a video file."""
    from rppg_edge.sources.video import VideoFile

    path = Path(str(source))
    if not path.exists():
        raise SourceError(f"cannot read {path}: no such file or folder")
    return VideoFile(path, frame_rate_hz)
