"""One camera's process: it measures, retries its source, and reports to the service until that hangs up."""

import math
import os
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from threading import Event, Thread

from rppg_edge.engines.select import open_engine
from rppg_edge.engines.sharing import RemoteEngine
from rppg_edge.errors import InputError, SourceError
from rppg_edge.faces.face import Face
from rppg_edge.faces.region import checked_region
from rppg_edge.frames import Frame
from rppg_edge.monitor import Monitor
from rppg_edge.outputs.view.feed import RealTime
from rppg_edge.outputs.view.pictures import place
from rppg_edge.readings import Reading, Status
from rppg_edge.service.config import CameraConfig
from rppg_edge.service.load import LONGEST_LAG_S, Lag, Overload
from rppg_edge.service.preview import preview_jpeg
from rppg_edge.service.processes import FIRST_RETRY_S, SILENT_S, STUCK_S, Parent, describe
from rppg_edge.sources import Source, open_source
from rppg_edge.streaming.guidance import OF_STATUS, Guidance, Guide, foreground

OVERLOADED = "overloaded"
_LONGEST_RETRY_S = 4.0
_GRACE_S = 2.0  # for a source to close
_LIGHTEN = "Run fewer cameras on this machine, or lower their resolution."
_TOO_BUSY = Guidance(OVERLOADED, Status.FRAME_RATE_TOO_LOW, "The system is too busy to measure.", _LIGHTEN)


@dataclass(frozen=True)
class Report:
    """Counts run from the process's start."""

    state: str = "starting"  # then running, down or ended
    error: str | None = None  # why it is down, or its fault in words
    fault: str | None = None  # overloaded, frozen_picture or wrong_clock
    guidance: dict[str, str] | None = None
    lag_s: float = 0.0
    frames: int = 0
    dropped_frames: int = 0
    cpu_s: float = 0.0


def open_camera(camera: CameraConfig) -> Source:
    return open_source(
        camera.source,
        frame_rate_hz=camera.fps,
        timeout_s=camera.timeout,
        ca_file=camera.ca_file,
        verify_tls=camera.verify_tls,
    )


def run_camera(parent: Parent, camera: CameraConfig, folder: Path, engine_address: Path | None) -> None:
    os.chdir(folder)
    options = {key: value for key in ("detector", "max_faces", "region") if (value := getattr(camera, key))}
    with (
        RemoteEngine(engine_address) if engine_address else open_engine(camera.model, camera.backend) as engine,
        Monitor(engine=engine, **options) as monitor,
    ):
        Worker(camera, parent).run(monitor)


class Worker:
    def __init__(self, camera: CameraConfig, parent: Parent) -> None:
        self._camera, self._parent = camera, parent
        self._stop = Event()
        self._guide, self._overload = Guide(), Overload()
        self._source: Source | None = None
        self._idle = Report()  # as it stands whenever no frames come
        self._guidance = OF_STATUS[Status.NO_FACE]
        self._scene: tuple[Frame, Sequence[Face]] | None = None
        self._statuses: dict[int, Status] = {}  # of each face's last reading
        self._foreground: list[int] = []
        self._frames = self._dropped_before = 0
        self._frame_s = -math.inf
        self._time_s = self._lag_s = self._lost_s = 0.0
        self._pushing = self._fell_behind = False

    def run(self, monitor: Monitor) -> None:
        Thread(target=self._answer, name="rppg-edge report", daemon=True).start()
        retry_s = FIRST_RETRY_S
        while not self._stop.is_set():
            frames = self._frames
            try:
                ended = self.play(monitor)
            except (SourceError, InputError, OSError) as error:  # any other failure needs a new process
                ended, self._idle = False, Report("down", describe(error))
            present, last = [face.face_id for face in monitor.faces], monitor.flush()
            self._tell(monitor, [*last, *(Reading(face_id, self._time_s, Status.NO_FACE) for face_id in present)])
            if ended and not self._camera.loop:
                self._idle, self._frame_s = Report("ended"), -math.inf
                self._stop.wait()
            retry_s = FIRST_RETRY_S if self._frames > frames else min(2 * retry_s, _LONGEST_RETRY_S)
            self._stop.wait(retry_s)

    def play(self, monitor: Monitor) -> bool:
        """Whether the source came to its proper end."""
        with open_camera(self._camera) as source:
            self._source, self._lag_s, pace, lag = source, 0.0, RealTime(source), Lag()
            try:
                for index, (frame, time_s) in enumerate(source):
                    if self._stop.is_set() or time_s >= (self._camera.duration or math.inf):
                        return True
                    if not index:
                        self._idle = Report("down", "no video is coming; reconnecting")
                    pace.on_frame(frame, time_s, ())
                    if source.clock_is_wrong:  # its times then say nothing about this machine
                        lag = Lag()
                    before_s, self._lag_s = self._lag_s, lag.update(time_s, time.monotonic())
                    if self._fell_behind or not source.live:  # until then, a stream's lag may be its clock's
                        self._lost_s += self._lag_s - before_s
                    if source.live and self._lag_s > LONGEST_LAG_S:
                        self._fell_behind = True
                        self._dropped_before += round(self._lag_s * index / max(time_s, 1.0))
                        raise SourceError(f"it fell {self._lag_s:.0f} s behind, so that video is skipped; reconnecting")
                    self._push(monitor, frame, time_s)
            finally:
                self._source = None
                self._dropped_before += source.dropped_frames
        return not source.live

    def report(self) -> Report:
        now_s, source = time.monotonic(), self._source
        dropped = self._dropped_before + (source.dropped_frames if source else 0)
        missed_share = self._overload.update(now_s, self._frames, dropped, self._lost_s)
        if now_s - self._frame_s < SILENT_S:
            report = self._running(source, missed_share)
        elif self._pushing:
            report = Report("down", "one frame is taking seconds: the machine is overloaded, or the engine has stalled")
        else:
            report = self._idle
        return replace(report, frames=self._frames, dropped_frames=dropped, cpu_s=time.process_time())

    def _running(self, source: Source | None, missed_share: float | None) -> Report:
        guidance, fault, error = self._guidance, None, None
        if status := self._camera_fault(source):  # which no lighter load would mend
            guidance, fault, error = OF_STATUS[status], status.value, f"{status.guidance} {status.advice}"
        elif missed_share:
            fault = OVERLOADED
            error = f"The machine is overloaded: {missed_share:.0%} of the video is not measured in time. {_LIGHTEN}"
            if guidance.status is not Status.OK:  # any other advice would blame the camera or the person
                guidance = _TOO_BUSY
        return Report("running", error, fault, guidance.to_dict(), self._lag_s if source and source.live else 0.0)

    def _camera_fault(self, source: Source | None) -> Status | None:
        if source and source.clock_is_wrong:
            return Status.WRONG_CLOCK
        return Status.FROZEN_PICTURE if Status.FROZEN_PICTURE in self._statuses.values() else None

    def _push(self, monitor: Monitor, frame: Frame, time_s: float) -> None:
        self._frame_s, self._pushing = time.monotonic(), True
        try:
            readings = monitor.push(frame, time_s)
        finally:
            self._pushing = False
        self._guidance = self._guide.update(frame, time_s, monitor.faces, readings, monitor.left_out)
        self._frames, self._time_s = self._frames + 1, time_s
        self._scene = frame, [*monitor.faces, *monitor.left_out]
        self._tell(monitor, readings)

    def _tell(self, monitor: Monitor, readings: list[Reading]) -> None:
        # Someone who is hidden for a moment keeps their place, or a bystander's pulse would take it.
        people = [face if face.visible else replace(face, visible=True) for face in (*monitor.faces, *monitor.left_out)]
        if (face_ids := [face.face_id for face in foreground(people)]) != self._foreground:
            self._foreground = face_ids
            self._parent.send("foreground", face_ids=face_ids)
        if readings:
            statuses = self._statuses | {reading.face_id: reading.status for reading in readings}
            self._statuses = {face_id: status for face_id, status in statuses.items() if status is not Status.NO_FACE}
            self._parent.send("readings", readings=[reading.to_dict() for reading in readings])

    def _answer(self) -> None:
        for request in self._parent.requests():
            if request is not None:
                self._send_picture(request["width_px"])
            elif not (self._pushing and time.monotonic() - self._frame_s > STUCK_S):
                self._parent.send("report", report=asdict(self.report()))
        self._stop.set()
        if source := self._source:
            source.stop()
        time.sleep(_GRACE_S)
        os._exit(0)

    def _send_picture(self, width_px: int) -> None:
        if self._scene:
            frame, faces = self._scene
            scene = {"width": frame.width, "height": frame.height, "faces": [place(f) for f in faces if f.visible]}
            jpeg = preview_jpeg(frame, checked_region(self._camera.region), width_px)
            self._parent.send("picture", jpeg, scene=scene)
