"""Writes frames to a video file at their true times."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, TypeVar, cast

import av
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter

from rppg_edge.errors import InputError
from rppg_edge.sources.containers import open_input, open_output
from rppg_edge.support.arrays import Pixels
from rppg_edge.support.files import OutputKind, atomic_path

_WriterT = TypeVar("_WriterT", bound="VideoWriter")

START_TAG = "RPPG_EDGE_START"  # the first frame's wall-clock time, in ISO 8601 with its UTC offset
_TICK_S = Fraction(1, 60_000)  # exact for the usual rates, and within the 16 bits of MPEG-4
_PIXEL_FORMATS = {"ffv1": "bgr0", "libx264rgb": "bgr24", "mjpeg": "yuvj420p", "png": "rgb24", "rawvideo": "bgr24"}
_FAST_OPTIONS = {
    "libx264": {"preset": "veryfast"},
    "libx264rgb": {"preset": "veryfast"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8", "b": "0"},
}
_CODECS_WITH_CRF = ("h264", "hevc", "libaom", "libsvtav1", "libvpx", "libx26", "vp8", "vp9")
_SMPTE170M = 6  # AVColorSpace of the BT.601 matrix, which the conversion uses


def video_kind(name: str) -> OutputKind:
    """The videos that a `VideoWriter` wrote with `kind=name`."""
    return OutputKind(name, lambda path: read_tags(path).get("COMMENT") == _mark(name))


def read_tags(path: Path) -> dict[str, str]:
    """A file's tags by their names in capitals; none if it is no video."""
    with suppress(av.FFmpegError), open_input(path) as container:
        return {name.upper(): value for name, value in container.metadata.items()}
    return {}


def _mark(kind: str) -> str:
    return f"rppg-edge {kind}"


def _quality_options(codec: str, crf: int) -> dict[str, str]:
    if codec == "mjpeg":  # it has a quantiser from 1 to 31 instead
        return dict.fromkeys(("qmin", "qmax"), str(max(1, crf // 6)))
    return {"crf": str(crf)} if codec.startswith(_CODECS_WITH_CRF) else {}


class VideoWriter:
    """A context manager. The file appears, whole, when it closes; after an error, nothing does.

    The suffix picks the container. `codec` is an FFmpeg encoder; "ffv1", or "libx264rgb" with `crf=0`, is lossless.
    `frame_rate_hz` is for the header and rate control, and is the clock of an AVI file, which has no other.
    """

    _container_options: tuple[tuple[str, str], ...] = ()

    def __init__(
        self,
        path: str | Path,
        codec: str = "libx264",
        crf: int = 18,
        *,
        frame_rate_hz: float = 30.0,
        pixel_format: str | None = None,
        options: Mapping[str, str] | None = None,
        kind: str | None = None,
    ) -> None:
        self.path = Path(path)
        rate = Fraction(frame_rate_hz).limit_denominator(1001)
        self._tick_s = 1 / rate if self.path.suffix.lower() == ".avi" else _TICK_S
        self._interval_ticks = round(1 / rate / self._tick_s)
        self._origin_s = 0.0
        self._last_pts: int | None = None
        self._reformatter = VideoReformatter()
        settings = _quality_options(codec, crf) | _FAST_OPTIONS.get(codec, {}) | dict(options or {})
        with ExitStack() as stack, self._naming_the_file():
            scratch = stack.enter_context(self._destination())
            scratch.touch()  # FFmpeg would find out only at the first packet that it cannot
            try:
                self._container = stack.enter_context(open_output(scratch, dict(self._container_options)))
                self._stream = cast(av.VideoStream, self._container.add_stream(codec, rate, settings))
            except ValueError as error:
                raise InputError(f"cannot write {codec} video to {self.path}; end its name in .mp4 or .mkv") from error
            if kind:
                self._container.metadata["comment"] = _mark(kind)
            self._codec = self._stream.codec_context
            self._codec.pix_fmt = pixel_format = pixel_format or _PIXEL_FORMATS.get(codec, "yuv420p")
            self._stream.time_base = self._codec.time_base = self._tick_s
            self._codec.thread_type = "FRAME"  # slices would make the picture depend on the number of cores
            if not av.VideoFormat(pixel_format).is_rgb:
                self._codec.colorspace = _SMPTE170M
            self._stack = stack.pop_all()

    def write(self, bgr: Pixels, time_s: float) -> None:
        """Add a frame, scaled to the first one's size. One that is not later than the last goes just after it."""
        if "42" in str(self._codec.pix_fmt) and self._codec.name in ("libx264", "libx265"):  # even sizes only
            height, width = bgr.shape[:2]
            if height % 2 or width % 2:
                bgr = np.pad(bgr, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
        self._encode(av.VideoFrame.from_ndarray(bgr, format="bgr24"), time_s)

    def _destination(self) -> AbstractContextManager[Path]:
        return atomic_path(self.path)

    def _encode(self, picture: av.VideoFrame, time_s: float) -> None:
        if self._last_pts is None:
            self._codec.height, self._codec.width = picture.height, picture.width
            self._origin_s = time_s
        pts = round((time_s - self._origin_s) / self._tick_s)
        if self._last_pts is not None and pts <= self._last_pts:
            if self._last_pts - pts > self._interval_ticks:  # the clock was set back
                self._origin_s = time_s - float((self._last_pts + self._interval_ticks) * self._tick_s)
                pts = self._last_pts + self._interval_ticks
            else:
                pts = self._last_pts + 1
        with self._naming_the_file():
            picture = self._reformatter.reformat(
                picture,
                self._codec.width,
                self._codec.height,
                self._codec.pix_fmt,
                interpolation=Interpolation.AREA,
                threads=1,
            )
            picture.pts, picture.time_base = pts, self._tick_s
            self._container.mux(self._stream.encode(picture))
        self._last_pts = pts

    def close(self) -> None:
        with self._naming_the_file(), self._stack:
            if self._last_pts is None:
                raise InputError(f"cannot write {self.path}: it was given no frames")
            if self._codec.is_open:
                self._container.mux(self._stream.encode(None))

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.path)) from error

    def __enter__(self: _WriterT) -> _WriterT:
        return self

    def __exit__(self, *failure: Any) -> None:
        if failure[0] is None:
            self.close()
        else:
            with self._naming_the_file():
                self._stack.__exit__(*failure)
