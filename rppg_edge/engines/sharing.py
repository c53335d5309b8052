"""One engine for many processes, over a Unix socket, so that cameras share a GPU's context and fill its batches."""

import socket
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Lock, Thread
from typing import Any

import numpy as np

from rppg_edge.engines.backends import GPU_BACKENDS, ONNX_CPU
from rppg_edge.engines.base import Engine
from rppg_edge.engines.manifest import SMALL_MODEL_MACS, Manifest
from rppg_edge.engines.rows import require_steppable
from rppg_edge.errors import BackendError
from rppg_edge.support.arrays import Floats
from rppg_edge.support.channel import Channel, Message


def is_worth_sharing(engine: Engine) -> bool:
    """A small model's step on a CPU costs less than the trip to another process, and NumPy's holds Python's lock."""
    is_large = engine.manifest.macs_per_frame >= SMALL_MODEL_MACS
    return engine.backend in GPU_BACKENDS or (engine.backend == ONNX_CPU and is_large)


class EngineServer(ThreadingTCPServer):
    """A context manager that lends an engine to `RemoteEngine`s. `address` belongs in a private folder.

    Each caller has a thread, which holds nothing that others need while it waits for that caller.
    """

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, engine: Engine, address: Path) -> None:
        engine.prepare(engine.widest_batch)  # or a caller that joins later would hold up the others
        self.engine = engine
        self.failure: str | None = None  # after which the engine's state cannot be trusted
        self.call_starts_s: dict[object, float] = {}  # of the calls that are running
        address.unlink(missing_ok=True)
        self.address_family = socket.AF_UNIX  # not by a base class, which Windows could not even import
        super().__init__(str(address), _Caller)  # type: ignore[arg-type]

    def __enter__(self) -> "EngineServer":
        Thread(target=self.serve_forever, args=[0.2], name="rppg-edge engine", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Caller(BaseRequestHandler):
    server: EngineServer

    def handle(self) -> None:
        engine, channel = self.server.engine, Channel(self.request)
        self._rows: set[int] = set()
        self._reserved_rows = 0
        with suppress(OSError):
            channel.send({"manifest": engine.manifest.to_json(), "backend": engine.backend})
            while True:
                request, data = channel.receive()
                self.server.call_starts_s[self] = time.monotonic()
                try:
                    answer = {"result": self._answer(engine, request, data)}
                except Exception as error:
                    self.server.failure = str(error) or type(error).__name__
                    answer = {"error": self.server.failure}
                del self.server.call_starts_s[self]
                channel.send(answer)
        for row in self._rows:
            engine.close_row(row)
        engine.release(self._reserved_rows)

    def _answer(self, engine: Engine, request: Message, data: memoryview) -> Any:
        match request:
            case {"call": "step", "rows": rows, "dtype": dtype}:
                crops = np.frombuffer(data, dtype).reshape(len(rows), *engine.manifest.spec.step_shape)
                pulses = engine.step(dict(zip(rows, crops, strict=True)))
                return [pulses[row].tolist() for row in rows]
            case {"call": "open_row"}:
                self._rows.add(row := engine.open_row())
                return row
            case {"call": "close_row", "row": row}:
                self._rows.remove(row)
                engine.close_row(row)
            case {"call": "reserve", "row_count": row_count}:
                engine.reserve(row_count)
                self._reserved_rows += row_count
            case {"call": "cpu_s"}:
                return time.process_time()
        return None


class RemoteEngine(Engine):
    """The engine of an `EngineServer`. Closing this, or the end of its process, gives back all that it took."""

    def __init__(self, address: Path) -> None:
        self._lock = Lock()
        self._rows: dict[int, None] = {}
        with ExitStack() as stack:
            connection = stack.enter_context(socket.socket(socket.AF_UNIX))
            self._channel = Channel(connection)
            try:
                connection.connect(str(address))
                greeting, _ = self._channel.receive()
            except OSError as error:
                raise BackendError("the shared engine is not running") from error
            self.manifest, self.backend = Manifest.from_json(greeting["manifest"], address), greeting["backend"]
            stack.pop_all()

    def reserve(self, row_count: int) -> None:
        self._call({"call": "reserve", "row_count": row_count})

    def open_row(self) -> int:
        row: int = self._call({"call": "open_row"})
        self._rows[row] = None
        return row

    def close_row(self, row: int) -> None:
        if row in self._rows:
            del self._rows[row]
            with suppress(BackendError):  # an engine that has gone holds no rows
                self._call({"call": "close_row", "row": row})

    def step(self, frames: Mapping[int, Floats]) -> dict[int, Floats]:
        require_steppable(frames, self._rows, self.manifest.spec.step_shape)
        if not frames:
            return {}
        dtype = np.result_type(*{crops.dtype for crops in frames.values()})
        parts = [np.ascontiguousarray(crops, dtype).data for crops in frames.values()]
        pulses = self._call({"call": "step", "rows": list(frames), "dtype": dtype.name}, *parts)
        return dict(zip(frames, np.array(pulses, np.float32), strict=True))

    def cpu_s(self) -> float:
        """The CPU time of the engine's process, for all of its callers."""
        return float(self._call({"call": "cpu_s"}))

    def close(self) -> None:
        self._rows.clear()
        self._channel.close()

    def _call(self, request: Message, *parts: memoryview) -> Any:
        try:
            with self._lock:
                self._channel.send(request, parts)
                answer, _ = self._channel.receive()
        except OSError as error:
            raise BackendError("the shared engine has stopped") from error
        if "error" in answer:
            raise BackendError(f"the shared engine failed: {answer['error']}")
        return answer["result"]
