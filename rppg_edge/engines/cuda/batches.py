"""Fixed buffers for one batch size, and the CUDA graph that advances them by one step."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, wait
from functools import partial
from typing import Protocol

import numpy as np

from rppg_edge.engines.cuda.device import Gpu
from rppg_edge.engines.manifest import Manifest, StreamSpec
from rppg_edge.engines.state import next_of
from rppg_edge.errors import BackendError
from rppg_edge.support.arrays import Floats

BATCH_SIZES = (1, 4, 16, 32)
_MEMORY_PER_FRAME_BYTE = 1536  # a small GPU is full sooner, and there a wider batch would only cost memory
_SHARED_COPY_BYTES = 2 << 20  # less than this is copied sooner than a thread wakes
_PARTS = 4
_ALIGNMENT = 256  # TensorRT's, for every tensor

_log = logging.getLogger(__name__)


class Program(Protocol):
    """A backend's compiled step graph."""

    batch_sizes: tuple[int, ...]  # rising from 1
    state_bytes: dict[str, int]  # of one row, by input name
    needs_capture: bool

    def bind(self, batch: int, addresses: Mapping[str, int]) -> list[Callable[[], None]]:
        """Return a function that queues one step on the GPU's stream, reading and writing these device addresses.

        A second one, if there is one, is faster but ignores `reset`.
        """

    def close(self) -> None: ...


def batch_sizes_for(manifest: Manifest, gpu_memory_bytes: int) -> tuple[int, ...]:
    if manifest.single_row:
        return (1,)
    most_rows = gpu_memory_bytes // (_MEMORY_PER_FRAME_BYTE * math.prod(manifest.spec.step_shape) * 4)
    return tuple(size for size in BATCH_SIZES if size <= max(most_rows, 1))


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
        if self._size_bytes:
            self._gpu.copy(self._start, source._start, self._size_bytes)

    def copy_row_from(self, slot: int, source: "StateBlock", source_slot: int) -> None:
        if self._batch == source._batch == 1:
            self.copy_from(source)
            return
        for name, size in self._row_bytes.items():
            self._gpu.copy(self.addresses[name] + slot * size, source.addresses[name] + source_slot * size, size)


class Batch:
    """Set `reset`, `stage` the frames, `launch`, wait for the GPU, then read `pulse`. Every slot advances."""

    def __init__(self, gpu: Gpu, program: Program, spec: StreamSpec, batch_size: int) -> None:
        self._gpu = gpu
        self.rows: list[int | None] = [None] * batch_size  # whose state is in each slot
        flags_bytes = _aligned(batch_size)
        staged = gpu.allocate_pinned(flags_bytes + batch_size * math.prod(spec.step_shape) * 4)
        self.reset = staged[:batch_size].view(np.bool_)
        self._frames = staged[flags_bytes:].view(np.float32).reshape(batch_size, *spec.step_shape)
        self.pulse = gpu.allocate_pinned(batch_size * spec.step_frames * 4).view(np.float32).reshape(batch_size, -1)
        inputs, pulse = gpu.allocate(staged.nbytes), gpu.allocate(self.pulse.nbytes)
        self._inputs, self._staged, self._flags_bytes = inputs, staged.ctypes.data, flags_bytes

        self.state = state = StateBlock(gpu, program.state_bytes, batch_size)
        following = StateBlock(gpu, program.state_bytes, batch_size)
        addresses = {
            "reset": inputs,
            "frames": inputs + flags_bytes,
            "active": gpu.allocate(batch_size, 1),
            "pulse": pulse,
        }
        addresses |= state.addresses
        addresses |= {next_of(name): at for name, at in following.addresses.items()}
        download = (self.pulse.ctypes.data, pulse, self.pulse.nbytes)

        def enqueue(compute: Callable[[], None]) -> None:
            compute()
            state.copy_from(following)
            gpu.copy(*download)

        steps = [partial(enqueue, compute) for compute in program.bind(batch_size, addresses)]
        self._graphs = [_record(gpu, step, program.needs_capture) for step in steps]

    def launch(self) -> None:
        self._graphs[0 if np.count_nonzero(self.reset) else -1]()

    def stage(self, frames: Sequence[Floats | None], helpers: Executor) -> None:
        """Copy each slot's frames to pinned memory, and queue their upload."""
        pairs = list(zip(self._frames, frames, strict=True))
        if self._frames.nbytes < _SHARED_COPY_BYTES:
            _copy(pairs)
            self._gpu.copy(self._inputs, self._staged, self._flags_bytes + self._frames.nbytes)
            return
        # Each part uploads while the next is copied, and while earlier batches compute.
        if len(frames) == 1 and frames[0] is not None:
            pairs = list(zip(self._frames[0], frames[0], strict=True))
        length = -(-len(pairs) // _PARTS)
        parts = [pairs[first : first + length] for first in range(0, len(pairs), length)]
        copies = [None, *(helpers.submit(_copy, part) for part in parts[1:])]
        sent_bytes = 0
        try:
            for rank, (part, copy) in enumerate(zip(parts, copies, strict=True)):
                if copy is None or copy.cancel():  # no helper has woken for it yet
                    _copy(part)
                else:
                    copy.result()
                size_bytes = len(part) * part[0][0].nbytes + (0 if rank else self._flags_bytes)
                self._gpu.upload(self._inputs + sent_bytes, self._staged + sent_bytes, size_bytes)
                sent_bytes += size_bytes
        except BaseException:  # pinned memory may be freed next
            wait([copy for copy in copies if copy and not copy.cancel()])
            raise


def _record(gpu: Gpu, enqueue: Callable[[], None], needs_capture: bool) -> Callable[[], None]:
    for _ in range(2):  # the first run picks kernels, and the second settles the backend's memory plan
        enqueue()
    gpu.synchronize()
    try:
        return gpu.capture(enqueue)
    except BackendError as error:
        if needs_capture:
            raise
        _log.warning("Running without a CUDA graph, which is slower: %s", error)
        return enqueue


def _copy(pairs: list[tuple[Floats, Floats | None]]) -> None:
    for target, source in pairs:
        if source is not None:
            target[...] = source
