"""A process for each large or GPU model, whose engine all of that model's cameras share."""

import logging
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from rppg_edge.engines.select import open_engine
from rppg_edge.engines.sharing import EngineServer
from rppg_edge.errors import BackendError
from rppg_edge.service.processes import SILENT_S, STUCK_S, Keeper, Parent
from rppg_edge.support.channel import Message

_log = logging.getLogger(__name__)


class EngineChoice(NamedTuple):
    """What a camera's `model` and `backend` came to. A restart keeps to it, where `auto` could fall to the CPU."""

    path: str
    backend: str


def _run_engine(parent: Parent, choice: EngineChoice, address: Path) -> None:
    with EngineServer(open_engine(Path(choice.path), choice.backend), address) as server:
        for _ in parent.requests():
            if server.failure:  # a CUDA error spoils the context, and only a new process has a new one
                raise BackendError(server.failure)
            if all(time.monotonic() - start_s < STUCK_S for start_s in list(server.call_starts_s.values())):
                parent.send("report", cpu_s=time.process_time(), pid=os.getpid())


class SharedEngine(Keeper):
    def __init__(self, choice: EngineChoice, address: Path, hide: Callable[[str], str]) -> None:
        name = hide(f"the engine of {Path(choice.path).name} on {choice.backend}")
        super().__init__(name, hide, _run_engine, choice, address)
        self.address, self._choice = address, choice
        self.state = "starting"
        self.error: str | None = None
        self._pid: int | None = None
        self._cpu_s = self._earlier_cpu_s = 0.0

    def health(self) -> dict[str, Any]:
        return {
            "model": self._hide(Path(self._choice.path).name),
            "backend": self._choice.backend,
            "state": self.state,
            "error": self.error,
            "pid": self._pid,
            "cpu_s": round(self._cpu_s, 2),
            "restarts": self.restarts,
        }

    def _take(self, message: Message, data: memoryview) -> None:
        self._cpu_s, self._pid = self._earlier_cpu_s + message["cpu_s"], message["pid"]
        self._set_state("running", None)

    def _check_on(self, silent_s: float) -> None:
        if silent_s > SILENT_S and self.state == "running":
            self._set_state("down", "its process does not answer")

    def _on_end(self, cause: str | None) -> None:
        self._earlier_cpu_s, self._pid = self._cpu_s, None
        if cause:
            self._set_state("down", cause)

    def _set_state(self, state: str, error: str | None) -> None:
        if (state, error) != (self.state, self.error):
            _log.info("%s is %s%s", self.name, state, f": {error}" if error else "")
        self.state, self.error = state, error
