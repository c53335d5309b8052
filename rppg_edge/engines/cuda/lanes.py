"""Fixed buffers for one batch size, and the CUDA graph that advances them by one step."""

import logging
import math
from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np

from rppg_edge.engines.cuda.device import Gpu
from rppg_edge.engines.manifest import StreamSpec
from rppg_edge.errors import BackendError

BATCH_SIZES = (1, 4, 16)
_LANE_FRAMES_BYTES = 16 << 20  # crops this large fill a GPU, so a wider batch would only cost memory
_ALIGNMENT = 256  # TensorRT's, for every tensor

_log = logging.getLogger(__name__)


class Program(Protocol):
    """A backend's compiled step graph."""

    batch_sizes: tuple[int, ...]  # rising from 1
    state_bytes: dict[str, int]  # of one row, by input name
    needs_capture: bool

    def bind(self, batch: int, addresses: Mapping[str, int]) -> Callable[[], None]:
        """Return a function that queues one step on the GPU's stream, reading and writing these device addresses."""

    def close(self) -> None: ...


def batch_sizes_for(spec: StreamSpec) -> tuple[int, ...]:
    row_bytes = math.prod(spec.step_shape) * 4
    return tuple(size for size in BATCH_SIZES if size == 1 or size * row_bytes <= _LANE_FRAMES_BYTES)


def _aligned(size_bytes: int) -> int:
    return -(-size_bytes // _ALIGNMENT) * _ALIGNMENT


class StateBlock:
    """Every state tensor of a batch in one allocation, so that a single copy moves them all."""

    def __init__(self, gpu: Gpu, state_bytes: Mapping[str, int], batch: int) -> None:
        self._gpu, self._row_bytes, self._batch = gpu, state_bytes, batch
        self._size_bytes = sum(_aligned(size * batch) for size in state_bytes.values())
        self._start = address = gpu.allocate(self._size_bytes)
        self.addresses = {}
        for name, size in state_bytes.items():
            self.addresses[name] = address
            address += _aligned(size * batch)

    def copy_from(self, source: "StateBlock") -> None:
        self._gpu.copy(self._start, source._start, self._size_bytes)

    def copy_row_from(self, slot: int, source: "StateBlock", source_slot: int) -> None:
        if self._batch == source._batch == 1:
            self.copy_from(source)
            return
        for name, size in self._row_bytes.items():
            self._gpu.copy(self.addresses[name] + slot * size, source.addresses[name] + source_slot * size, size)


class Lane:
    """Write `frames` and `reset`, `launch`, wait for the GPU, then read `pulse`. Every slot advances."""

    def __init__(self, gpu: Gpu, program: Program, spec: StreamSpec, batch: int) -> None:
        self._gpu = gpu
        self.rows: list[int | None] = [None] * batch  # whose state is in each slot
        flags_bytes = _aligned(batch)
        staged = gpu.allocate_pinned(flags_bytes + batch * math.prod(spec.step_shape) * 4)
        self.reset = staged[:batch].view(np.bool_)
        self.frames = staged[flags_bytes:].view(np.float32).reshape(batch, *spec.step_shape)
        self.pulse = gpu.allocate_pinned(batch * spec.step_frames * 4).view(np.float32).reshape(batch, -1)
        inputs, pulse = gpu.allocate(staged.nbytes), gpu.allocate(self.pulse.nbytes)
        self._transfer = (inputs, staged.ctypes.data, staged.nbytes)

        self.state = state = StateBlock(gpu, program.state_bytes, batch)
        following = StateBlock(gpu, program.state_bytes, batch)
        addresses = {"reset": inputs, "frames": inputs + flags_bytes, "active": gpu.allocate(batch, 1), "pulse": pulse}
        addresses |= state.addresses
        addresses |= {name.replace("state.", "next.", 1): at for name, at in following.addresses.items()}
        compute = program.bind(batch, addresses)
        download = (self.pulse.ctypes.data, pulse, self.pulse.nbytes)

        def enqueue() -> None:
            compute()
            state.copy_from(following)
            gpu.copy(*download)

        for _ in range(2):  # the first run picks kernels, and the second settles the backend's memory plan
            enqueue()
        gpu.synchronize()
        try:
            self._enqueue = gpu.capture(enqueue)
        except BackendError as error:
            if program.needs_capture:
                raise
            _log.warning("Running without a CUDA graph, which is slower: %s", error)
            self._enqueue = enqueue

    def launch(self, overlap: bool = False) -> None:
        """Queue the upload and the step. With `overlap`, the upload runs while earlier lanes compute."""
        (self._gpu.upload if overlap else self._gpu.copy)(*self._transfer)
        self._enqueue()
