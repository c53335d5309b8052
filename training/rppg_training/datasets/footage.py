"""A recording's frames, through the runtime's own sources. Only calling these needs PyAV."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import numpy as np

from rppg_edge import Frame, SourceError, open_source
from rppg_edge.support.arrays import Floats


def video_frames(path: Path, frame_rate_hz: float | None = None) -> Iterator[tuple[Frame, float]]:
    """A video file or a folder of pictures. Damage is an error here, since it shifts frames against labels."""
    with open_source(path.absolute(), frame_rate_hz=frame_rate_hz) as source:
        yield from source
        if source.warnings:
            raise SourceError(f"{source.warnings[0]}; copy it again")


def video_times_s(path: Path) -> Floats:
    """The timestamp of each frame, read without decoding any."""
    from rppg_edge.sources.containers import main_video_stream, open_input

    open_source(path.absolute()).close()  # says what is wrong with a file that is no video
    with open_input(path) as container:
        stream = main_video_stream(container)
        packets = (packet for packet in container.demux(stream) if packet.size and not packet.is_discard)
        ticks = sorted((packet.dts or 0) if packet.pts is None else packet.pts for packet in packets)
        if not ticks or not stream.time_base:
            raise SourceError(f"{path} holds no frames; copy it again")
        return np.array([tick - ticks[0] for tick in ticks], np.float64) * float(stream.time_base)


def video_start(path: Path) -> datetime | None:
    """When the first frame was taken, if `rppg-edge record` made the video."""
    from rppg_edge.sources.writer import START_TAG, read_tags

    with suppress(KeyError, ValueError):
        start = datetime.fromisoformat(read_tags(path)[START_TAG])
        return start if start.tzinfo else None
    return None
