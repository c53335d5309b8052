"""The service's child processes: how one is kept alive, and its own end of the line."""

import logging
import multiprocessing
import signal
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from threading import Event, Thread
from typing import Any

from rppg_edge.errors import RppgError
from rppg_edge.support.channel import Channel, Message

REPORT_PERIOD_S = 0.5
SILENT_S = 2.0  # with no frame or report for this long, a camera is down and its readings are no longer current
STUCK_S = 30.0  # in one frame or step. The process then stops reporting, and so is replaced
FIRST_RETRY_S = 0.5
_START_S = 120.0  # for a process to load its model
_HUNG_S = 15.0
_LONGEST_RESTART_S = 30.0
_EXIT_S = 3.0

_log = logging.getLogger(__name__)

# Forked from a server that has the libraries loaded, children start at once and share those libraries' memory.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(["rppg_edge.service.worker", "rppg_edge.sources.rtsp"])


def describe(error: Exception) -> str:
    return str(error) if isinstance(error, RppgError) else f"{type(error).__name__}: {error}"


class Parent(logging.Handler):
    """The service, as its child sees it. The child's warnings go there too."""

    def __init__(self, connection: socket.socket) -> None:
        super().__init__(logging.WARNING)
        self._channel = Channel(connection)

    def send(self, kind: str, *parts: bytes, **fields: Any) -> None:
        with suppress(OSError):  # the service has gone, which `requests` notices
            self._channel.send({"kind": kind} | fields, parts)

    def emit(self, record: logging.LogRecord) -> None:
        self.send("warning", text=record.getMessage())

    def requests(self) -> Iterator[Message | None]:
        """What the service asks for, and None whenever a report is due. It ends when the service hangs up."""
        due_s = time.monotonic() + REPORT_PERIOD_S
        with suppress(OSError):
            while True:
                if received := self._channel.receive_within(due_s - time.monotonic()):
                    yield received[0]
                if time.monotonic() >= due_s:
                    due_s = time.monotonic() + REPORT_PERIOD_S
                    yield None


def _run_child(connection: socket.socket, job: Callable[..., None], arguments: tuple[object, ...]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the service stops us in order
    parent = Parent(connection)
    logging.getLogger("rppg_edge").addHandler(parent)
    try:
        job(parent, *arguments)
    except Exception as error:
        parent.send("failure", text=describe(error))


@dataclass
class Child:
    channel: Channel
    exit_code: int | None = None


@contextmanager
def start_child(job: Callable[..., None], *arguments: object) -> Iterator[Child]:
    """Run `job(parent, *arguments)` in a new process, which ends with the block."""
    ours, theirs = socket.socketpair()
    process = _processes.Process(target=_run_child, args=(theirs, job, arguments))
    with ours:
        with theirs:
            process.start()
        child = Child(Channel(ours))
        try:
            yield child
        finally:
            ours.close()
            process.join(_EXIT_S)
            process.kill()
            process.join()
            child.exit_code = process.exitcode
            process.close()


class Keeper(Thread, ABC):
    """Keeps a child alive until `stop`. The child must send a message of the kind `report` whenever one is due."""

    def __init__(self, name: str, hide: Callable[[str], str], job: Callable[..., None], *arguments: object) -> None:
        super().__init__(name=name, daemon=True)
        self.restarts = 0
        self._hide, self._job, self._arguments = hide, job, arguments
        self._stopping = Event()
        self._channel: Channel | None = None

    @abstractmethod
    def _take(self, message: Message, data: memoryview) -> None:
        """Take one of the child's messages."""

    @abstractmethod
    def _on_end(self, cause: str | None) -> None:
        """The child has ended. The cause is None if it was told to."""

    def _wait_to_start(self) -> None:
        """Return when a child can be started, or the keeper is stopping."""

    def _check_on(self, silent_s: float) -> str | None:
        """Why the child must be replaced, if it must."""
        return None

    def stop(self) -> None:
        self._stopping.set()

    def run(self) -> None:
        restart_s = FIRST_RETRY_S
        self._wait_to_start()
        while not self._stopping.is_set():
            started_s = time.monotonic()
            cause = self._run_child()
            if self._stopping.is_set():
                break
            self.restarts += 1
            self._on_end(self._hide(cause))
            ran_well = time.monotonic() - started_s > _LONGEST_RESTART_S
            restart_s = FIRST_RETRY_S if ran_well else min(2 * restart_s, _LONGEST_RESTART_S)
            self._stopping.wait(restart_s)
            self._wait_to_start()
        self._on_end(None)

    def _run_child(self) -> str:
        """Returns why it ended."""
        try:
            with start_child(self._job, *self._arguments) as child:
                self._channel = child.channel
                cause = self._listen(child.channel)
                self._channel = None
        except (OSError, EOFError) as error:
            return f"its process could not start: {error}"
        return cause or f"its process ended with status {child.exit_code}; restarting it"

    def _listen(self, channel: Channel) -> str | None:
        heard_s, patience_s = time.monotonic(), _START_S
        with suppress(OSError):
            while not self._stopping.is_set():
                if received := channel.receive_within(REPORT_PERIOD_S):
                    message, data = received
                    if message["kind"] == "failure":
                        return str(message["text"])
                    if message["kind"] == "report":
                        heard_s, patience_s = time.monotonic(), _HUNG_S
                    if message["kind"] == "warning":
                        _log.warning("%s: %s", self.name, self._hide(message["text"]))
                    else:
                        self._take(message, data)
                if (silent_s := time.monotonic() - heard_s) > patience_s:
                    return "its process hung; restarting it"
                if cause := self._check_on(silent_s):
                    return cause
        return None
