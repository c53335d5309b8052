"""The one place that opens FFmpeg's containers, and that knows how PyAV's versions differ."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer, OutputContainer
from av.stream import Disposition

from rppg_edge.errors import SourceError

# Before 19, a tag that is not UTF-8 is an error unless this is passed. From 19 on, passing it is one.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
_STILL = Disposition.attached_pic | Disposition.timed_thumbnails | Disposition.still_image
_LARGEST_THUMBNAIL_PX = 320


def open_input(file: Any, options: Mapping[str, str] | None = None, **settings: Any) -> InputContainer:
    """Open a path, a URL or an object with `read`. `options` are FFmpeg's, and `settings` are `av.open`'s."""
    name = _url_of(file) if isinstance(file, Path) else file
    container: InputContainer = av.open(name, "r", container_options=dict(options or {}), **settings, **_ANY_TAGS)
    return container


def open_output(path: Path, options: Mapping[str, str]) -> OutputContainer:
    return av.open(_url_of(path), "w", container_options=dict(options))


def main_video_stream(container: InputContainer) -> av.VideoStream:
    """The stream that a player would show: the one marked as the default, or else the largest. Thumbnails come last."""
    streams = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
    if not streams:
        holds = "only sound" if container.streams.audio else "no video"
        raise SourceError(f"it holds {holds}; give a video of a face")
    if not (decodable := [stream for stream in streams if stream.codec_context]):
        raise SourceError("its video codec is unknown to FFmpeg; convert it to H.264")
    return max(decodable, key=_rank)


def _rank(stream: av.VideoStream) -> tuple[bool, bool, int]:
    width, height = stream.codec_context.width, stream.codec_context.height
    under_a_second = stream.metadata.get("DURATION", "").startswith("00:00:00")  # Matroska counts no frames
    is_still = stream.disposition & _STILL or stream.frames == 1 or under_a_second
    # Muxers mark the first stream as the default, whatever it holds.
    is_default = bool(stream.disposition & Disposition.default) and max(width, height) > _LARGEST_THUMBNAIL_PX
    return not is_still, is_default, width * height


def _url_of(path: Path) -> str:
    return f"file:{path.absolute()}"  # or FFmpeg would read a colon in the name as a protocol
