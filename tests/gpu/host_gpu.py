"""A stand-in for `device.Gpu` in host memory, so that the backends' own logic is tested without a GPU.

As on a GPU, queued work runs only at `synchronize`, and a captured graph repeats its work on the same addresses.
"""

import ctypes
from contextlib import contextmanager
from typing import ClassVar

import numpy as np

from rppg_edge.errors import BackendError


class HostGpu:
    name, architecture, cuda_version, memory_bytes = "Host", "sm_00", "0.0", 1 << 30
    open_gpus: ClassVar[dict] = {}  # by stream
    refuses_capture = False

    def __init__(self):
        self.stream = id(self)
        self.open_gpus[self.stream] = self
        self.queue, self._blocks, self._depth = [], [], 0

    @contextmanager
    def current(self):
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def allocate_pinned(self, size_bytes):
        assert self._depth
        block = np.zeros(size_bytes + 256, np.uint8)
        self._blocks.append(block[-block.ctypes.data % 256 :][:size_bytes])
        return self._blocks[-1]

    def allocate(self, size_bytes, fill=0):
        block = self.allocate_pinned(max(size_bytes, 1))
        block[:] = fill
        return block.ctypes.data

    def copy(self, target, source, size_bytes):
        assert self._depth
        for address in (target, source):
            assert any(0 <= address - block.ctypes.data <= block.size - size_bytes for block in self._blocks)
        self.queue.append(lambda: ctypes.memmove(target, source, size_bytes))

    upload = copy

    def capture(self, enqueue):
        if self.refuses_capture:
            raise BackendError("CUDA reports CUDA_ERROR_STREAM_CAPTURE_INVALIDATED")
        first = len(self.queue)
        enqueue()
        graph, self.queue[first:] = self.queue[first:], []
        return lambda: self.queue.extend(graph)

    def synchronize(self):
        assert self._depth
        while self.queue:
            self.queue.pop(0)()

    def close(self):
        del self.open_gpus[self.stream]
