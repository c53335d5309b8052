"""One camera's process: it measures, retries its source, and reports through a pipe until that closes."""

import logging
import math
import os
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from pathlib import Path
from threading import Event, Lock, Thread

from rppg_edge.engines.select import open_engine
from rppg_edge.errors import InputError, ModelError, RppgError, SourceError
from rppg_edge.frames import Frame
from rppg_edge.monitor import Monitor
from rppg_edge.outputs.view.feed import RealTime
from rppg_edge.readings import Reading, Status
from rppg_edge.service.config import CameraConfig, ConfigError
from rppg_edge.sources import Source, open_source
from rppg_edge.streaming.guidance import Guidance, Guide

REPORT_PERIOD_S = 0.5
SILENT_S = 2.0  # with no frame for this long, a camera is down and its readings are no longer current
FIRST_RETRY_S, LONGEST_RETRY_S = 0.5, 4.0
_STUCK_S = 30.0  # in one push
# A starved decoder drops nothing: its video waits in the network's buffers, and the readings grow old unnoticed.
LONGEST_LAG_S = 5.0
_CLOCK_DRIFT = 0.005  # five times the error of a camera that stamps 29.97 frames a second as 30
_GRACE_S = 2.0  # for a source to close


@dataclass(frozen=True)
class Report:
    """Counts run from the process's start."""

    state: str = "starting"  # then running, down or ended
    error: str | None = None
    guidance: Guidance | None = None
    lag_s: float = 0.0
    frames: int = 0
    dropped_frames: int = 0
    cpu_s: float = 0.0


Message = Report | list[Reading] | str | RppgError  # the last two are a warning, and why the process is ending


def check_cameras(cameras: dict[str, CameraConfig], folder: Path, pipe: Connection) -> None:
    """Send the first option that could never work, or None. A camera that is merely absent is no mistake."""
    os.chdir(folder)
    try:
        _check(cameras)
    except ConfigError as error:
        pipe.send(str(error))
    else:
        pipe.send(None)


def _check(cameras: dict[str, CameraConfig]) -> None:
    checked = set()
    for name, camera in cameras.items():
        if "://" in str(camera.source):  # which does not connect yet
            with _blaming(name, "source", {InputError: "fps"}):
                _open(camera).close()
        if (options := (camera.model, camera.backend, camera.detector)) not in checked:
            checked.add(options)
            with ExitStack() as stack:
                _monitor(name, camera, stack)


def run_camera(name: str, camera: CameraConfig, folder: Path, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the service stops us in order
    worker = _Worker(camera, pipe)
    logging.getLogger("rppg_edge").addHandler(worker)
    try:
        os.chdir(folder)
        with ExitStack() as stack:
            worker.run(_monitor(name, camera, stack))
    except Exception as error:
        worker.send(RppgError(_describe(error)))


@contextmanager
def _blaming(name: str, key: str, other_keys: dict[type[RppgError], str]) -> Iterator[None]:
    try:
        yield
    except RppgError as error:
        raise ConfigError(f"cameras.{name}.{other_keys.get(type(error), key)}: {error}") from None


def _monitor(name: str, camera: CameraConfig, stack: ExitStack) -> Monitor:
    with _blaming(name, "backend", {ModelError: "model"}):
        engine = stack.enter_context(closing(open_engine(camera.model, camera.backend)))
    options = {key: value for key in ("detector", "max_faces") if (value := getattr(camera, key))}
    with _blaming(name, "detector", {}):
        return stack.enter_context(Monitor(engine=engine, **options))


def _open(camera: CameraConfig) -> Source:
    return open_source(camera.source, frame_rate_hz=camera.fps, timeout_s=camera.timeout)


def _describe(error: Exception) -> str:
    return str(error) if isinstance(error, RppgError) else f"{type(error).__name__}: {error}"


class Lag:
    """How much later a live source's frames are being measured than they were at best."""

    def __init__(self) -> None:
        self._least_offset_s, self._now_s = math.inf, 0.0

    def update(self, time_s: float, now_s: float) -> float:
        offset_s = now_s - time_s
        self._least_offset_s = min(self._least_offset_s + _CLOCK_DRIFT * (now_s - self._now_s), offset_s)
        self._now_s = now_s
        return offset_s - self._least_offset_s


class _Worker(logging.Handler):
    def __init__(self, camera: CameraConfig, pipe: Connection) -> None:
        super().__init__(logging.WARNING)
        self._camera, self._pipe = camera, pipe
        self._sending = Lock()
        self._stop = Event()
        self._guide = Guide()
        self._source: Source | None = None
        self._report = Report()  # as it stands whenever no frames come
        self._guidance: Guidance | None = None
        self._frames = self._dropped_before = 0
        self._frame_s = -math.inf
        self._time_s = self._lag_s = 0.0
        self._pushing = False

    def send(self, message: Message) -> None:
        with self._sending, suppress(OSError):  # the service has gone, which the reporting thread notices
            self._pipe.send(message)

    def emit(self, record: logging.LogRecord) -> None:
        self.send(record.getMessage())

    def run(self, monitor: Monitor) -> None:
        Thread(target=self._keep_reporting, name="rppg-edge report", daemon=True).start()
        retry_s = FIRST_RETRY_S
        while not self._stop.is_set():
            frames = self._frames
            try:
                ended = self._play(monitor)
            except (RppgError, OSError) as error:
                ended, self._report = False, Report("down", _describe(error))
            present, last = [face.face_id for face in monitor.faces], monitor.flush()
            self.send([*last, *(Reading(face_id, self._time_s, Status.NO_FACE) for face_id in present)])
            if ended and not self._camera.loop:
                self._report, self._frame_s = Report("ended"), -math.inf
                self._stop.wait()
            retry_s = FIRST_RETRY_S if self._frames > frames else min(2 * retry_s, LONGEST_RETRY_S)
            self._stop.wait(retry_s)

    def _play(self, monitor: Monitor) -> bool:
        """Whether the source came to its proper end."""
        with _open(self._camera) as source:
            self._source, pace, lag = source, RealTime(source), Lag()
            try:
                for index, (frame, time_s) in enumerate(source):
                    if self._stop.is_set() or time_s >= (self._camera.duration or math.inf):
                        return True
                    if not index:
                        self._report = Report("down", "no video is coming; reconnecting")
                    self._lag_s = lag.update(time_s, time.monotonic()) if source.live else 0.0
                    if self._lag_s > LONGEST_LAG_S:
                        self._dropped_before += round(self._lag_s * index / max(time_s, 1.0))
                        source.warn(f"it is {self._lag_s:.0f} s behind, so that video is skipped; lighten the load")
                        raise SourceError("it fell behind; reconnecting")
                    pace.on_frame(frame, time_s, ())
                    self._push(monitor, frame, time_s)
            finally:
                self._source = None
                self._dropped_before += source.dropped_frames
        return not source.live

    def _push(self, monitor: Monitor, frame: Frame, time_s: float) -> None:
        self._frame_s, self._pushing = time.monotonic(), True
        try:
            readings = monitor.push(frame, time_s)
        finally:
            self._pushing = False
        self._guidance = self._guide.update(frame, time_s, monitor.faces, readings, monitor.left_out)
        self._frames, self._time_s = self._frames + 1, time_s
        if readings:
            self.send(readings)

    def _keep_reporting(self) -> None:
        with suppress(OSError):
            while not self._pipe.poll(REPORT_PERIOD_S):  # nothing is ever sent this way, so True is its closing
                silent_s = time.monotonic() - self._frame_s
                if self._pushing and silent_s > _STUCK_S:
                    continue  # the service then replaces this process
                report = Report("running", None, self._guidance, self._lag_s) if silent_s < SILENT_S else self._report
                dropped = self._dropped_before + (source.dropped_frames if (source := self._source) else 0)
                self.send(replace(report, frames=self._frames, dropped_frames=dropped, cpu_s=time.process_time()))
        self._stop.set()
        if source := self._source:
            source.stop()
        time.sleep(_GRACE_S)
        os._exit(0)
