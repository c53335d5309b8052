"""Keeps a camera's process alive, and holds what it last said."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from threading import Condition, Lock
from typing import Any
from uuid import uuid4

from rppg_edge.readings import SLOW_VITALS, Reading, Status
from rppg_edge.service.config import Config
from rppg_edge.service.engines import SharedEngine
from rppg_edge.service.processes import SILENT_S, Keeper
from rppg_edge.service.worker import Report, run_camera
from rppg_edge.support.channel import Message

Record = dict[str, Any]

_HEALTH_PERIOD_S = 10.0
_ENGINE_POLL_S = 0.1
_NO_VITALS: Record = {
    "face_id": None,
    "heart_rate_bpm": None,
    "confidence": 0.0,
    **dict.fromkeys(SLOW_VITALS),
    "why_missing": {},
}

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    """What the cameras share, from the service's start to its end."""

    publish: Callable[[str, Record], None]  # takes a topic, less its prefix
    run_id: str = field(default_factory=lambda: str(uuid4()))
    next_face_ids: Counter[str] = field(default_factory=Counter)  # by camera, so that no id is used twice


class Camera(Keeper):
    def __init__(self, name: str, config: Config, run: Run, engine: SharedEngine | None = None) -> None:
        self.settings, self.engine = config.cameras[name], engine
        super().__init__(name, config.hide, run_camera, self.settings, config.folder, engine and engine.address)
        self._run = run
        self._lock, self._one_picture = Condition(), Lock()
        self._report = Report()
        self._earlier = Report()  # the counts of processes that have ended
        self._present: dict[int, tuple[Record, float]] = {}  # each face's last reading, and when that came
        self._foreground: list[int] = []
        self._picture: tuple[Record, bytes] | None = None
        self._statuses: Counter[str] = Counter()
        self._first_id = self._engine_restarts = 0
        self._health_due_s = 0.0

    def readings(self) -> list[Record]:
        with self._lock:
            return [reading for reading, _ in self._present.values()]

    def health(self) -> Record:
        with self._lock:
            report, earlier = self._report, self._earlier
            return {
                "state": report.state,
                "fault": report.fault,
                "error": report.error,
                "guidance": report.guidance,
                "faces": len(self._present),
                "lag_s": round(report.lag_s, 2),
                "frames": earlier.frames + report.frames,
                "dropped_frames": earlier.dropped_frames + report.dropped_frames,
                "cpu_s": round(earlier.cpu_s + report.cpu_s, 2),
                "restarts": self.restarts,
                "readings": dict(self._statuses),
            }

    def state(self) -> Record:
        """Whether anyone is there, and the vitals of the one person in the foreground."""
        with self._lock:
            report, people, vitals = self._report, self._foreground, _NO_VITALS
            reading, heard_s = self._present.get(people[0], ({}, 0.0)) if people else ({}, 0.0)
        if report.state != "running":
            status = report.state
        elif len(people) > 1:
            status = "several_people"
        elif reading and time.monotonic() - heard_s < SILENT_S:
            status, vitals = reading["status"], {key: reading[key] for key in _NO_VITALS}
        elif report.guidance and report.guidance["status"] != Status.OK:
            status = report.guidance["status"]
        else:  # the guidance is a moment older than the faces
            status = Status.WARMING_UP if people else Status.NO_FACE
        if report.fault and status != Status.OK:
            status = report.fault
        can_see = report.state == "running" and status != Status.FROZEN_PICTURE
        return self._stamps() | {"present": bool(people) if can_see else None, "status": status} | vitals

    def picture(self, width_px: int) -> tuple[Record, bytes] | None:
        """The newest frame's size and faces, and its JPEG. Nothing is encoded unless it is asked for here."""
        with self._one_picture:
            if not (channel := self._channel) or self._report.state != "running":
                return None
            self._picture = None
            with suppress(OSError):
                channel.send({"width_px": width_px})
            with self._lock:
                return self._lock.wait_for(lambda: self._picture, SILENT_S)

    def _wait_to_start(self) -> None:
        self._first_id = self._run.next_face_ids[self.name]
        while self.engine and self.engine.state != "running" and not self._stopping.wait(_ENGINE_POLL_S):
            if error := self.engine.error:
                self._take_report(Report("down", f"{self.engine.name} is down: {error}"))
        self._engine_restarts = self.engine.restarts if self.engine else 0

    def _check_on(self, silent_s: float) -> str | None:
        if silent_s > SILENT_S and self._report.state == "running":
            counts = {key: getattr(self._report, key) for key in ("frames", "dropped_frames", "cpu_s")}
            self._take_report(Report("down", "its process does not answer", **counts))
        # With nobody in view, the process itself would learn of this only when someone came.
        if self.engine and self.engine.restarts != self._engine_restarts and self._report.state != "ended":
            return "the shared engine has stopped"
        return None

    def _take(self, message: Message, data: memoryview) -> None:
        if message["kind"] == "report":
            self._take_report(Report(**message["report"]))
        elif message["kind"] == "readings":
            for reading in message["readings"]:
                self._take_reading(reading | {"face_id": self._lasting_id(reading["face_id"])})
        elif message["kind"] == "foreground":
            self._foreground = [self._lasting_id(face_id) for face_id in message["face_ids"]]
        else:
            faces = [face | {"face_id": self._lasting_id(face["face_id"])} for face in message["scene"]["faces"]]
            with self._lock:
                self._picture = message["scene"] | {"faces": faces, "region": self.settings.region}, bytes(data)
                self._lock.notify_all()

    def _on_end(self, cause: str | None) -> None:
        with self._lock:
            health = self.health()
            self._earlier = Report(**{key: health[key] for key in ("frames", "dropped_frames", "cpu_s")})
            self._report, self._foreground = Report(self._report.state, self._report.error), []
        if cause:
            self._take_report(Report("down", cause))
        else:
            self._forget_faces()

    def _lasting_id(self, face_id: int) -> int:
        """Each process counts from 0. A face that is left out has no id, and keeps its -1."""
        return face_id if face_id < 0 else self._first_id + face_id

    def _take_report(self, report: Report) -> None:
        report = replace(report, error=report.error and self._hide(report.error))
        with self._lock:
            before, self._report = self._report, report
        if report.state in ("down", "ended"):
            self._forget_faces()
        # A fault's words hold figures that change with every report.
        changed = (report.state, report.fault or report.error) != (before.state, before.fault or before.error)
        if changed:
            _log.info("%s is %s%s", self.name, report.state, f": {report.error}" if report.error else "")
        if changed or time.monotonic() >= self._health_due_s:
            self._health_due_s = time.monotonic() + _HEALTH_PERIOD_S
            self._run.publish(f"{self.name}/health", self._stamps() | self.health())

    def _forget_faces(self) -> None:
        for last in self.readings():
            self._take_reading(Reading(last["face_id"], last["time_s"], Status.NO_FACE).to_dict())

    def _take_reading(self, reading: Record) -> None:
        record, face_id, next_ids = self._stamps() | reading, reading["face_id"], self._run.next_face_ids
        with self._lock:
            next_ids[self.name] = max(next_ids[self.name], face_id + 1)
            self._statuses[str(reading["status"])] += 1
            self._present[face_id] = record, time.monotonic()
            if reading["status"] == Status.NO_FACE:
                del self._present[face_id]
        self._run.publish(f"{self.name}/readings", record)

    def _stamps(self) -> Record:
        now = datetime.now(timezone.utc)
        times = {"time": now.isoformat(timespec="milliseconds"), "unix_time_s": round(now.timestamp(), 3)}
        return {"camera": self.name, "run_id": self._run.run_id} | times
