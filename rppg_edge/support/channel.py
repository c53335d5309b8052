"""Messages between processes: a JSON object and some bytes each, over a stream socket."""

import json
import select
import socket
import struct
from collections.abc import Sequence
from threading import Lock
from typing import Any

Message = dict[str, Any]

_SIZES = struct.Struct("II")  # of the JSON and of the bytes


class Channel:
    """Any thread may send, and one may receive. Both raise OSError once the other end has gone."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket, self._sending = connection, Lock()
        self._poll = select.poll()
        self._poll.register(connection, select.POLLIN)
        self._text_bytes: int | None = None  # None while the sizes are being read
        self._expect(_SIZES.size)

    def send(self, message: Message, parts: Sequence[bytes | memoryview] = ()) -> None:
        """The parts arrive joined."""
        text = json.dumps(message).encode()
        text += b" " * (-len(text) % 8)  # so that arrays in the bytes are aligned
        with self._sending:
            self._socket.sendall(_SIZES.pack(len(text), sum(memoryview(part).nbytes for part in parts)) + text)
            for part in parts:
                self._socket.sendall(part)

    def receive(self) -> tuple[Message, memoryview]:
        while not (received := self._read()):
            pass
        return received

    def receive_within(self, timeout_s: float) -> tuple[Message, memoryview] | None:
        """None if the sender is silent for that long, even in the middle of a message."""
        while self._poll.poll(1000 * max(timeout_s, 0)):
            if received := self._read():
                return received
        return None

    def close(self) -> None:
        self._socket.close()

    def _expect(self, size_bytes: int) -> None:
        self._buffer, self._filled = memoryview(bytearray(size_bytes)), 0

    def _read(self) -> tuple[Message, memoryview] | None:
        if not (count := self._socket.recv_into(self._buffer[self._filled :])):
            raise ConnectionResetError("the other process has gone")
        self._filled += count
        if self._filled < len(self._buffer):
            return None
        whole, text_bytes = self._buffer, self._text_bytes
        if text_bytes is None:
            self._text_bytes, parts_bytes = _SIZES.unpack(whole)
            self._expect(self._text_bytes + parts_bytes)
            return None
        self._text_bytes = None
        self._expect(_SIZES.size)
        return json.loads(bytes(whole[:text_bytes])), whole[text_bytes:]
