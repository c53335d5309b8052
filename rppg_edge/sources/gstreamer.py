"""A GStreamer pipeline, run by the system's own gst-launch-1.0, because pip's OpenCV has no GStreamer.

The child wraps raw frames in Matroska, which carries their size, colour space and timestamps down a pipe.
"""

import os
import re
import select
import shlex
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from threading import Thread
from typing import IO

import av
from av.video.reformatter import Colorspace

from rppg_edge.errors import SourceError
from rppg_edge.frames import Frame
from rppg_edge.sources.clock_watch import scheduled_s
from rppg_edge.sources.containers import open_input
from rppg_edge.sources.decoding import UNTAGGED, Decoder
from rppg_edge.sources.live import POLL_S, LiveSource
from rppg_edge.sources.redaction import scrub

_LAUNCHER = "gst-launch-1.0"
# GStreamer pads the rows of other widths, and Matroska cannot say so. Both converters pass fitting frames through.
_TAIL = (
    "! videoconvert ! videoscale ! video/x-raw,format=I420,width=[8,16384,8],height=[2,16384,2] "
    "! matroskamux streamable=true timecodescale=100000 ! fdsink sync=false"
)
_TALLEST_BT601_PX = 576  # GStreamer's rule for caps that name no colorimetry
_START_UP_S = 10.0  # a first run builds GStreamer's registry, and a CSI sensor takes seconds to start
_SHUT_DOWN_S = 5.0  # Argus takes a second or two to give its camera back

# NVIDIA's CSI camera service prints its errors, and then often ends the stream as if all were well.
_ARGUS_SOURCE = "nvarguscamerasrc"
_ARGUS_ERROR = re.compile(r"Error generated\. .*?:\s?\d+ (.+)|\(Argus\) Error (.+?)(?: \(in .*)?$")
_ARGUS_REMEDY = (
    "check the camera's cable, sensor-id and mode, close other programs that use it, "
    "or run `sudo systemctl restart nvargus-daemon`"
)


class GStreamerPipeline(LiveSource):
    """The pipeline ends in raw video in system memory. A final `appsink`, as OpenCV wants, is dropped."""

    _decoder: Decoder  # of the current connection, as is the child
    _child_pid: int

    def __init__(self, pipeline: str, timeout_s: float, frame_rate_hz: float | None = None) -> None:
        super().__init__(pipeline, timeout_s, frame_rate_hz)
        self.live = False  # until GStreamer says otherwise
        self._pipeline = pipeline
        self._complaint = self._argus_error = ""
        if shutil.which(_LAUNCHER) is None:
            raise SourceError(f"cannot read {self.name}: {_LAUNCHER} is missing; install gstreamer1.0-tools")
        head, _, last = pipeline.rpartition("!")
        try:
            self._words = shlex.split(head if last.split()[:1] in ([], ["appsink"]) else pipeline)
        except ValueError:
            raise SourceError("cannot read the pipeline: one of its quotes is not closed") from None
        from_argus = _ARGUS_SOURCE in self._words
        # Argus fills BT.601 buffers at every size, and its caps do not say so. Past RGB, GStreamer's own tag is right.
        self._always_bt601 = from_argus and not re.search("RGB|BGR|colorimetry", pipeline)
        if from_argus and not all(f"{name}-mode" in pipeline for name in ("tnr", "ee")):
            self.warn(f"the camera denoises and sharpens by default; give {_ARGUS_SOURCE} tnr-mode=0 ee-mode=0")

    def close(self) -> None:
        super().close()
        if self._reader.is_alive():  # the camera is free only once the child has ended
            self._reader.join(_SHUT_DOWN_S + 1)

    def _worked_s(self) -> dict[str, float]:
        return super()._worked_s() | {"decoder": self._decoder.worked_s} | scheduled_s(f"{self._child_pid}/task/*")

    def _connect(self) -> Generator[tuple[Frame, float], None, None]:
        self._complaint = self._argus_error = ""
        read_fd, write_fd = os.pipe()  # not the child's stdout, where NVIDIA's elements print
        with os.fdopen(read_fd, "rb", buffering=0) as pipe:
            try:
                child = subprocess.Popen(
                    [_LAUNCHER, "--no-fault", "--", *self._words, *_TAIL.split(), f"fd={write_fd}"],
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    pass_fds=[write_fd],
                    env=os.environ | {"LANGUAGE": "en"},
                    start_new_session=True,  # Ctrl-C is for this process to handle
                    restore_signals=False,  # if this process dies, the child meets an error and not a deadly SIGPIPE
                    text=True,
                    errors="replace",
                )
            finally:
                os.close(write_fd)
            listener = Thread(target=self._listen, args=[child.stdout], daemon=True)
            listener.start()
            video = _TimedPipe(pipe, self._timeout_s, lambda: self.stopped)
            delivered = False
            try:
                with suppress(av.FFmpegError), open_input(video, {"fpsprobesize": "0"}, format="matroska") as container:
                    decoder = self._decoder = Decoder(container, threaded=False)
                    self._child_pid = child.pid
                    for picture in decoder.pictures():
                        delivered = True
                        if self._always_bt601:
                            picture.colorspace = Colorspace.ITU601
                        elif picture.colorspace == UNTAGGED and picture.height > _TALLEST_BT601_PX:
                            picture.colorspace = Colorspace.ITU709
                        if (stamp_s := picture.time) is not None:
                            yield decoder.to_frame(picture), stamp_s
                with suppress(subprocess.TimeoutExpired):
                    child.wait(0 if video.gave_up else 1.0)
            finally:
                _stop(child, pipe)
                listener.join(1.0)
        if failure := self._failure_of(child.returncode, video.gave_up, delivered):
            raise SourceError(f"Argus reports: {self._argus_error}; {_ARGUS_REMEDY}" if self._argus_error else failure)

    def _failure_of(self, status: int, gave_up: bool, delivered: bool) -> str | None:
        if self._complaint or gave_up:
            return self._complaint or f"no video came for {self._timeout_s:g} s"
        if not delivered:
            return "it gave no video; end it in raw video, with no sink"
        # A live source that was not told to count frames ends only because its peer has gone.
        return "the pipeline stopped" if status or (self.live and "num-buffers" not in self._pipeline) else None

    def _listen(self, messages: IO[str]) -> None:
        with messages:
            for line in messages:
                if line.startswith("Pipeline is live"):
                    self.live = True
                elif line.startswith(("ERROR", "WARNING: erroneous")) and not self._complaint:
                    self._complaint = scrub(line.partition(": ")[2].strip(), self._pipeline)
                elif not self._argus_error and (error := _ARGUS_ERROR.search(line)):
                    self._argus_error = (error[1] or error[2]).strip(" .")


def _stop(child: "subprocess.Popen[str]", pipe: IO[bytes]) -> None:
    """Ask first: a source that is killed can leave its camera locked until its service restarts."""
    child.send_signal(signal.SIGINT)
    deadline_s = time.monotonic() + _SHUT_DOWN_S
    rest = _TimedPipe(pipe, _SHUT_DOWN_S, lambda: time.monotonic() > deadline_s)
    while rest.read(1 << 20) and time.monotonic() < deadline_s:  # it cannot stop in the middle of a write
        pass
    try:
        child.wait(max(deadline_s - time.monotonic(), 0))
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()


class _TimedPipe:
    """A pipe that reads as ended once it has been silent for too long."""

    def __init__(self, pipe: IO[bytes], timeout_s: float, stopped: Callable[[], bool]) -> None:
        self.gave_up = False
        self._pipe = pipe
        self._timeout_s = timeout_s
        self._stopped = stopped
        self._start_up_ends_s = time.monotonic() + _START_UP_S
        self._poll = select.poll()
        self._poll.register(pipe, select.POLLIN)

    def read(self, size: int) -> bytes:
        deadline_s = max(time.monotonic() + self._timeout_s, self._start_up_ends_s)
        while not self.gave_up:
            if self._poll.poll(POLL_S * 1000):
                self._start_up_ends_s = 0.0
                return self._pipe.read(size)
            self.gave_up = self._stopped() or time.monotonic() > deadline_s
        return b""
