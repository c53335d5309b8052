"""A video file."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

import av

from rppg_edge.errors import InputError, SourceError
from rppg_edge.frames import Frame
from rppg_edge.sources.base import Source
from rppg_edge.sources.containers import open_input
from rppg_edge.sources.decoding import Decoder, seconds
from rppg_edge.sources.redaction import redact
from rppg_edge.sources.stamps import mend_stray_times

_TEXT_FORMATS = {"tty", "bin", "xbin", "adf", "idf"}  # FFmpeg plays text files as terminal art
_GIVE_RATE = "give its frame rate (--fps, or frame_rate_hz=)"
_TS_PACKET_BYTES = (188, 192, 204)
_MISSING_FRAMES_ALLOWED = 2.5  # headers round their durations
_STUCK_FRAMES = 10  # more than share a time on any clock that can time a pulse
_BURST_FRAMES, _BURST_PX = 16, 6_000_000


class VideoFile(Source):
    """Times come from the file's timestamps, unless `frame_rate_hz` overrides them."""

    def __init__(self, path: Path, frame_rate_hz: float | None = None, *, read_ahead: bool = True) -> None:
        super().__init__(str(path))
        self._read_ahead = read_ahead
        self._path = path
        # FFmpeg takes a hint from the suffix, and would take the rest of a name such as %d.png for a pattern.
        self._url = f"file:rppg-edge-source{quote(os.fsencode(path.suffix))}"
        self._frame_rate_hz = frame_rate_hz
        self._files: list[BinaryIO] = []
        with self._naming_the_file(), ExitStack() as stack:
            stack.callback(self._close_files)
            if path.is_file() and path.stat().st_size == 0:
                raise SourceError("the file is empty; record or copy it again")
            # FFmpeg may open nothing by itself.
            self._container = open_input(self._url, {"protocol_whitelist": "none"}, io_open=self._open_file)
            stack.enter_context(self._container)
            self._check_format()
            self._decoder = Decoder(self._container, threaded=True)
            self._stack = stack.pop_all()
        self._is_avi = self._container.format.name == "avi"
        self._promised_s = self._header_duration_s()
        self.duration_s = self._promised_s if frame_rate_hz is None else None

    def _frames(self) -> Iterator[tuple[Frame, float]]:
        # Decoding and measuring evict each other from the processor's caches, so they take longer turns.
        frames = self._timed_frames()
        count = min(_BURST_FRAMES, _BURST_PX // max(self._decoder.area_px, 1))
        if not (count and self._read_ahead and self._path.is_file()):
            count = 1
        while burst := list(islice(frames, count)):
            yield from burst

    def _timed_frames(self) -> Iterator[tuple[Frame, float]]:
        count, first_s, time_s = 0, 0.0, 0.0
        stamped = self._stamped_pictures()
        with self._naming_the_file():
            for picture, stamp_s in stamped if self._frame_rate_hz else mend_stray_times(stamped, self.warn):
                first_s = first_s if count else stamp_s
                time_s = stamp_s - first_s
                yield self._decoder.to_frame(picture), count / self._frame_rate_hz if self._frame_rate_hz else time_s
                count += 1
            if count == 0:
                raise SourceError("no frame of it can be decoded; record or copy it again")
        self._report_damage(count, time_s)

    def _stamped_pictures(self) -> Iterator[tuple[av.VideoFrame, float]]:
        last_s, step_s, moved = None, 0.0, False
        for index, picture in enumerate(self._pictures()):
            # An AVI file has no presentation times, and FFmpeg's guesses at them come out of order.
            stamp = picture.dts if self._is_avi else picture.pts
            stamp_s = (
                seconds(stamp, picture.time_base)
                if stamp is not None and picture.time_base
                else (last_s or 0.0) + step_s
            )
            last_s, step_s = stamp_s, 0.0 if last_s is None else stamp_s - last_s
            moved = moved or step_s != 0
            if index == _STUCK_FRAMES and not moved and self._frame_rate_hz is None:
                raise SourceError(f"its frames all have the same time; {_GIVE_RATE}")
            yield picture, stamp_s

    def close(self) -> None:
        super().close()
        self._stack.close()

    def _open_file(self, url: str, *_: object) -> BinaryIO:
        """The file itself, or one that it names, as a playlist does."""
        path, name = self._path, url.removeprefix("file:")
        if url != self._url:
            folder = self._path.parent.resolve()
            path = (folder / name).resolve()
            if "://" in name or not path.is_relative_to(folder):
                raise SourceError(f"it names {redact(name)!r}, outside its folder; give that video itself")
        self._files = [*(file for file in self._files if not file.closed), path.open("rb", buffering=0)]
        return self._files[-1]

    def _close_files(self) -> None:
        for file in self._files:
            file.close()

    def _pictures(self) -> Iterator[av.VideoFrame]:
        try:
            yield from self._decoder.pictures()
        except av.InvalidDataError:
            self._decoder.damaged_packets += 1
            yield from self._decoder.stream.decode(None)

    def _check_format(self) -> None:
        kind = self._container.format
        if kind.name in _TEXT_FORMATS:
            raise SourceError("it is text, not a video; give a video of a face")
        if kind.name == "image2" or kind.name.endswith("_pipe"):
            raise SourceError("it is a still picture; give a video, or a folder of its frames")
        untimed = av.format.Flags.no_timestamps in av.format.Flags(kind.flags)
        if untimed and self._container.streams.video and self._frame_rate_hz is None:
            raise SourceError(f"raw {kind.name} has no timestamps; {_GIVE_RATE}")

    def _header_duration_s(self) -> float | None:
        stream = self._decoder.stream
        # FFmpeg shortens a cut AVI file's duration to fit, but not its count of frames.
        ticks = stream.frames if self._is_avi else stream.duration
        if ticks and stream.time_base:
            return float(ticks * stream.time_base)
        return (self._container.duration or 0) / av.time_base or None

    def _report_damage(self, count: int, last_s: float) -> None:
        interval_s = last_s / max(count - 1, 1)
        read_s = last_s + interval_s
        # A duration for the whole file may be that of its sound, and a last frame may be held for long.
        stream = self._decoder.stream
        start_s = float((stream.start_time or 0) * (stream.time_base or 0)) if stream.duration else 0.0
        reached_s = read_s if self._is_avi else max(read_s, self._decoder.end_s - start_s)
        if self._promised_s and self._promised_s - reached_s > _MISSING_FRAMES_ALLOWED * interval_s > 0:
            self.warn(f"the file is cut off: it ends after {read_s:.1f} s of {self._promised_s:.1f} s")
        elif self._container.format.name == "mpegts" and self._ends_in_mid_packet():
            self.warn(f"the file is cut off: it ends in mid-packet after {read_s:.1f} s")
        elif self._decoder.damaged_packets:
            self.warn(f"the file is damaged or cut off: {self._decoder.damaged_packets} packet(s) could not be decoded")

    def _ends_in_mid_packet(self) -> bool:
        return all(self._path.stat().st_size % size for size in _TS_PACKET_BYTES)

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except (av.InvalidDataError, av.EOFError) as error:
            raise SourceError(f"cannot read {self.name}: {self._why_unreadable()}") from error
        except (av.FFmpegError, OSError) as error:
            raise SourceError(f"cannot read {self.name}: {error.strerror}") from error
        except (SourceError, InputError) as error:
            raise SourceError(f"cannot read {self.name}: {error}") from error

    def _why_unreadable(self) -> str:
        if self._path.is_file():
            with self._path.open("rb") as file:
                if file.read(8)[4:] == b"ftyp":
                    return "the recording was cut off before its index was written; record or copy it again"
        return "it is not a video, or its header is damaged; give a video such as MP4, MOV, MKV or AVI"
