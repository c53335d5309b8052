"""Saves a source's frames without loss."""

from contextlib import AbstractContextManager, nullcontext
from datetime import datetime
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace

from rppg_edge.frames import Frame
from rppg_edge.sources.decoding import pixels_of
from rppg_edge.sources.writer import START_TAG, VideoWriter
from rppg_edge.support.files import OutputKind

RECORDING = OutputKind("recording", in_place=True)
_PLANAR = {(2, 2): "yuv420p", (2, 1): "yuv422p", (1, 1): "yuv444p"}
_LOSSLESS_H264 = {"qp": "0", "preset": "ultrafast", "tune": "zerolatency"}


class Recorder(VideoWriter):
    """Keeps the first frame's size and samples. The file is written in place, so a crash costs only its last second."""

    _container_options = (("cluster_time_limit", "500"), ("flush_packets", "1"))

    def __init__(self, path: Path, first: Frame, start: datetime) -> None:
        layout = _layout(first)
        # H.264 takes 40% of FFV1's time for the same size, but has no deep grey, and no chroma for an odd edge.
        if layout.startswith("gray") or first.width % 2 or first.height % 2:
            super().__init__(path, "ffv1", pixel_format=layout.replace("bgr24", "bgr0"), options={"level": "3"})
        else:
            codec = "libx264rgb" if layout == "bgr24" else "libx264"
            super().__init__(path, codec, 0, pixel_format=layout, options=_LOSSLESS_H264)
        self._container.metadata[START_TAG] = start.isoformat(timespec="milliseconds")
        self._codec.thread_type = "SLICE"
        if layout.startswith("yuv"):
            self._codec.color_range = ColorRange.JPEG if first.full_range else ColorRange.MPEG
            if first.matrix == "bt709":
                self._codec.colorspace = Colorspace.ITU709

    def add(self, frame: Frame, time_s: float) -> None:
        layout = _layout(frame)
        if layout.startswith("yuv"):
            picture = av.VideoFrame(frame.width, frame.height, layout)
            for target, plane in zip(picture.planes, frame.planes, strict=True):
                pixels_of(target)[:] = plane.pixels
        else:
            samples = frame.to_bgr() if layout == "bgr24" else np.ascontiguousarray(frame.planes[0].pixels)
            picture = av.VideoFrame.from_ndarray(samples, format=layout)
        self._encode(picture, time_s)

    def _destination(self) -> AbstractContextManager[Path]:
        return nullcontext(self.path)

    def __exit__(self, *failure: object) -> None:
        self.close()  # what was recorded before a failure is kept


def _layout(frame: Frame) -> str:
    """FFmpeg's name for the format that holds a source's samples as they are."""
    channels, last = [plane.channels for plane in frame.planes], frame.planes[-1]
    if channels == ["y", "u", "v"]:
        return _PLANAR[last.x_span_px, last.y_span_px]
    if channels == ["l"]:
        return "gray" if last.white == 255 else f"gray{last.white.bit_length()}le"
    return "bgr24"
