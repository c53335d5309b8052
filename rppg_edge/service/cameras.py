"""Keeps each camera's process alive, and holds what it last said."""

import logging
import multiprocessing
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timezone
from multiprocessing.connection import Connection
from threading import Event, Lock, Thread
from typing import Any

from rppg_edge.readings import Reading, Status
from rppg_edge.service import worker
from rppg_edge.service.config import Config, ConfigError
from rppg_edge.service.worker import FIRST_RETRY_S, REPORT_PERIOD_S, SILENT_S, Report

Record = dict[str, Any]
Publish = Callable[[str, Record], None]  # takes a topic, less its prefix

_START_S = 120.0  # for a process to load its model
_HUNG_S = 15.0
_LONGEST_RESTART_S = 30.0
_EXIT_S = 3.0
_HEALTH_PERIOD_S = 10.0

_log = logging.getLogger(__name__)

# Forked from a server that has the libraries loaded, cameras start at once and share those libraries' memory.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([worker.__name__, "rppg_edge.sources.rtsp"])


def check_cameras(config: Config) -> None:
    """Try each camera's options, in a process of their own so that no model or GPU context stays in this one."""
    ours, theirs = _processes.Pipe()
    process = _processes.Process(target=worker.check_cameras, args=(config.cameras, config.folder, theirs))
    with theirs:
        process.start()
    with ours, suppress(EOFError):  # after a crash, each camera's own process shows which one it was
        if mistake := ours.recv():
            raise ConfigError(config.hide(mistake))


class Camera(Thread):
    """Runs until `stop` is set."""

    def __init__(self, name: str, config: Config, publish: Publish, stop: Event) -> None:
        super().__init__(name=name, daemon=True)
        self._config, self._publish, self._stopping = config, publish, stop
        self._lock = Lock()
        self._report = Report()
        self._earlier = Report()  # the counts of processes that have ended
        self._present: dict[int, Record] = {}
        self._statuses: Counter[str] = Counter()
        self._restarts = self._first_id = self._next_id = 0
        self._health_due_s = 0.0

    def readings(self) -> list[Record]:
        with self._lock:
            return list(self._present.values())

    def health(self) -> Record:
        with self._lock:
            report, earlier = self._report, self._earlier
            return {
                "state": report.state,
                "error": report.error,
                "guidance": report.guidance and report.guidance.to_dict(),
                "faces": len(self._present),
                "lag_s": round(report.lag_s, 2),
                "frames": earlier.frames + report.frames,
                "dropped_frames": earlier.dropped_frames + report.dropped_frames,
                "cpu_s": round(earlier.cpu_s + report.cpu_s, 2),
                "restarts": self._restarts,
                "readings": dict(self._statuses),
            }

    def run(self) -> None:
        restart_s = FIRST_RETRY_S
        while not self._stopping.is_set():
            started_s = time.monotonic()
            try:
                cause = self._run_process()
            except (OSError, EOFError) as error:
                cause = f"its process could not start: {error}"
            if self._stopping.is_set():
                break
            health = self.health()
            with self._lock:
                self._earlier = Report(**{key: health[key] for key in ("frames", "dropped_frames", "cpu_s")})
                self._report = Report(self._report.state, self._report.error)
                self._restarts += 1
            self._first_id = self._next_id
            self._take_report(Report("down", cause))
            ran_well = time.monotonic() - started_s > _LONGEST_RESTART_S
            restart_s = FIRST_RETRY_S if ran_well else min(2 * restart_s, _LONGEST_RESTART_S)
            self._stopping.wait(restart_s)

    def _run_process(self) -> str:
        """Returns why it ended."""
        ours, theirs = _processes.Pipe()
        arguments = self.name, self._config.cameras[self.name], self._config.folder, theirs
        process = _processes.Process(target=worker.run_camera, args=arguments)
        with ours:
            with theirs:
                process.start()
            cause = self._listen(ours)
        process.join(_EXIT_S)
        process.kill()
        process.join()
        code = process.exitcode
        process.close()
        return cause or f"its process ended with status {code}; restarting it"

    def _listen(self, pipe: Connection) -> str | None:
        heard_s, patience_s, failure = time.monotonic(), _START_S, None
        with suppress(EOFError, OSError):
            while not self._stopping.is_set():
                if not pipe.poll(REPORT_PERIOD_S):
                    silent_s = time.monotonic() - heard_s
                    if silent_s > patience_s:
                        return "its process hung; restarting it"
                    if silent_s > SILENT_S and self._report.state == "running":
                        self._take_report(replace(self._report, state="down", error="its process does not answer"))
                    continue
                message = pipe.recv()
                if isinstance(message, Report):
                    heard_s, patience_s = time.monotonic(), _HUNG_S
                    self._take_report(message)
                elif isinstance(message, list):
                    self._take_readings(message)
                elif isinstance(message, Exception):
                    failure = str(message)
                else:
                    _log.warning("%s: %s", self.name, self._config.hide(message))
        return failure

    def _take_report(self, report: Report) -> None:
        if report.error:
            report = replace(report, error=self._config.hide(report.error), guidance=None)
        with self._lock:
            before, self._report = self._report, report
        if report.state in ("down", "ended"):  # nobody is known to be there any longer
            last = self.readings()
            self._take_readings([Reading(r["face_id"] - self._first_id, r["time_s"], Status.NO_FACE) for r in last])
        changed = (report.state, report.error) != (before.state, before.error)
        if changed:
            _log.info("%s is %s%s", self.name, report.state, f": {report.error}" if report.error else "")
        if changed or time.monotonic() >= self._health_due_s:
            self._health_due_s = time.monotonic() + _HEALTH_PERIOD_S
            self._publish(f"{self.name}/health", {"camera": self.name} | self.health())

    def _take_readings(self, readings: list[Reading]) -> None:
        for reading in readings:
            now = datetime.now(timezone.utc)
            stamps = {"time": now.isoformat(timespec="milliseconds"), "unix_time_s": round(now.timestamp(), 3)}
            face_id = self._first_id + reading.face_id  # a new process counts from 0, and an id is never reused
            record = {"camera": self.name} | stamps | reading.to_dict() | {"face_id": face_id}
            with self._lock:
                self._next_id = max(self._next_id, face_id + 1)
                self._statuses[reading.status.value] += 1
                self._present[face_id] = record
                if reading.status is Status.NO_FACE:
                    del self._present[face_id]
            self._publish(f"{self.name}/readings", record)
