"""From FFmpeg's packets to upright frames with square pixels, without converting colour where that can be avoided."""

import os
import time
from collections.abc import Iterator
from typing import Any, Literal, Protocol, cast

import av
import numpy as np
from av.container import InputContainer
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange, VideoReformatter

from rppg_edge.frames import DEEP_GRAY_BITS, Frame
from rppg_edge.sources.containers import main_video_stream
from rppg_edge.support.arrays import Pixels

_PLANAR = {"yuv420p", "yuv422p", "yuv444p", "yuvj420p", "yuvj422p", "yuvj444p"}
_PACKED = {"bgr24": "bgr", "rgb24": "rgb", "bgra": "bgra", "rgba": "rgba", "gray": "gray"}
_PACKED |= {f"{name}le": name for name in DEEP_GRAY_BITS}
_BT601_TAGS = {4, 5, 6}  # AVColorSpace: FCC, BT470BG, SMPTE170M
UNTAGGED = 2
# Below both of these, handing frames between threads costs more time than it saves.
_THREADED_FROM_PX = 1_000_000
_THREADED_FROM_BITS_PER_S = 4_000_000
_MAX_THREADS = 4  # each holds whole frames
_MAX_STRETCH = 4


class Decoder:
    """Decodes a container's main video stream, skipping and counting the packets that are damaged."""

    def __init__(self, container: InputContainer, *, threaded: bool) -> None:
        self.stream = main_video_stream(container)
        codec = self.stream.codec_context
        self.area_px = codec.width * codec.height
        heavy = self.area_px >= _THREADED_FROM_PX or (container.bit_rate or 0) >= _THREADED_FROM_BITS_PER_S
        codec.thread_count = min(os.cpu_count() or 1, _MAX_THREADS) if threaded and heavy else 1
        codec.thread_type = "AUTO"
        self.damaged_packets = 0
        self.end_s = 0.0  # of the latest packet of any stream, on the container's clock
        self.worked_s = 0.0  # on packets and their pictures, as opposed to waiting for the next packet
        self._container = container
        self._reformatter = VideoReformatter()
        self._turn: tuple[int, int, int, int] | None = None
        self._wanted: dict[str, str] = {}
        aspect = float(self.stream.sample_aspect_ratio or 1)
        self._aspect = aspect if 1 / _MAX_STRETCH <= aspect <= _MAX_STRETCH else 1.0

    def pictures(self) -> Iterator[av.VideoFrame]:
        whole_ticks: dict[int, int] = {}  # the last packet of sound is trimmed, but a header counts all of it
        for packet in self._packets():
            is_ours = packet.stream is self.stream
            if packet.pts is not None:
                ticks = packet.duration or 0
                if not is_ours:
                    ticks, whole_ticks[packet.stream_index] = max(ticks, whole_ticks.get(packet.stream_index, 0)), ticks
                self.end_s = max(self.end_s, seconds(packet.pts + ticks, packet.time_base))
            if not is_ours:
                continue
            try:
                pictures = self.stream.decode(packet)
            except av.FFmpegError:
                self.damaged_packets += 1
                continue
            self.damaged_packets += packet.is_corrupt or any(picture.is_corrupt for picture in pictures)
            yield from pictures

    def _packets(self) -> Iterator["av.Packet[Any]"]:
        for packet in self._container.demux():
            came_s = time.monotonic()
            yield packet
            self.worked_s += time.monotonic() - came_s

    def to_frame(self, picture: av.VideoFrame) -> Frame:
        if self._turn is None:
            self._turn = _display_matrix(picture)
        layout = picture.format
        name = layout.name
        full_range = picture.color_range == ColorRange.JPEG or name.startswith("yuvj")
        matrix = _colour_matrix(picture)

        if name not in self._wanted:
            self._wanted[name] = _readable_format(layout, on_its_side=bool(self._turn[1]))
        wanted = self._wanted[name]
        if wanted != name or self._aspect != 1:
            levels = ColorRange.JPEG if full_range else ColorRange.MPEG
            picture = self._reformatter.reformat(
                picture,
                width=round(picture.width * max(self._aspect, 1)),
                height=round(picture.height / min(self._aspect, 1)),
                format=wanted,
                src_color_range=levels,
                dst_color_range=levels,
                threads=1,  # more cost more to wake than they save
            )

        if wanted in _PACKED:
            return Frame(self._upright(cast(Pixels, picture.to_ndarray())), _PACKED[wanted])
        y, u, v = (self._upright(pixels_of(plane)) for plane in picture.planes)
        return Frame.from_planes(y, u, v, matrix=matrix, full_range=full_range)

    def _upright(self, plane: Pixels) -> Pixels:
        assert self._turn is not None
        a, b, c, d = self._turn
        return plane.swapaxes(0, 1)[::b, ::c] if b else plane[::d, ::a]


def _readable_format(layout: av.VideoFormat, on_its_side: bool) -> str:
    """The nearest pixel format that a Frame takes."""
    name = layout.name
    if len(layout.components) <= 2 and not layout.has_palette:
        return name if name in _PACKED else "gray"
    if layout.is_rgb or layout.has_palette:
        return name if name in _PACKED else "bgr24"
    return name if name in _PLANAR and not ("422" in name and on_its_side) else "yuv420p"  # turned 4:2:2 has no name


class _Ratio(Protocol):
    @property
    def numerator(self) -> int: ...

    @property
    def denominator(self) -> int: ...


def seconds(ticks: int, time_base: _Ratio) -> float:
    """Exact, and ten times as quick as a product of fractions."""
    return ticks * time_base.numerator / time_base.denominator


def pixels_of(plane: VideoPlane) -> Pixels:
    """A view, which keeps the decoder from reusing the memory."""
    return np.ndarray((plane.height, plane.width), np.uint8, cast(bytes, plane), strides=(plane.line_size, 1))


def _display_matrix(picture: av.VideoFrame) -> tuple[int, int, int, int]:
    """The nearest quarter turn or mirroring (a, b, c, d), which shows pixel (x, y) at (ax + cy, bx + dy)."""
    tag = picture.side_data.get("DISPLAYMATRIX")
    if tag is None:
        return 1, 0, 0, 1
    a, b, _, c, d = np.frombuffer(bytes(tag), np.int32)[:5].tolist()
    if abs(b) > abs(a):
        return 0, -1 if b < 0 else 1, -1 if c < 0 else 1, 0
    return -1 if a < 0 else 1, 0, 0, -1 if d < 0 else 1


def _colour_matrix(picture: av.VideoFrame) -> Literal["bt601", "bt709"]:
    # Untagged video is read as FFmpeg and OpenCV read and write it. BT.2020 is nearer to 709 than to 601.
    return "bt601" if picture.colorspace in _BT601_TAGS or picture.colorspace == UNTAGGED else "bt709"
