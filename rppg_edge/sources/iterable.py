"""Frames that the caller already has."""

from collections.abc import Iterable, Iterator

from rppg_edge.errors import InputError
from rppg_edge.frames import Frame, FrameData
from rppg_edge.sources.base import Source

TimedFrames = Iterable[tuple[FrameData | Frame, float]]


class FrameIterable(Source):
    """Times stay on the caller's clock, unless `frame_rate_hz` replaces them."""

    def __init__(self, frames: TimedFrames, pixel_format: str = "bgr", frame_rate_hz: float | None = None) -> None:
        super().__init__("frames")
        self._items, self._pixel_format, self._frame_rate_hz = frames, pixel_format, frame_rate_hz

    def _frames(self) -> Iterator[tuple[Frame, float]]:
        for index, item in enumerate(self._items):
            if not isinstance(item, tuple | list) or len(item) != 2:
                raise InputError(
                    f"item {index} is a {type(item).__name__}, not a pair; give (frame, time_s) pairs, "
                    "or pass several sources to measure_many"
                )
            frame, time_s = item
            frame = frame if isinstance(frame, Frame) else Frame(frame, self._pixel_format)
            yield frame, index / self._frame_rate_hz if self._frame_rate_hz else time_s
