"""Streams rows through a backend's program, with their state kept on the GPU."""

import logging
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from itertools import count
from typing import Any

import numpy as np

from rppg_edge.engines.base import Engine
from rppg_edge.engines.check import check_engine
from rppg_edge.engines.cuda import device
from rppg_edge.engines.cuda.batches import Batch, Program, StateBlock
from rppg_edge.engines.manifest import SMALL_MODEL_MACS, Manifest
from rppg_edge.engines.pooling import CallPool
from rppg_edge.engines.rows import require_steppable
from rppg_edge.errors import InputError, ModelError
from rppg_edge.support.arrays import Floats

_COPY_THREADS = 4

_log = logging.getLogger(__name__)


class CudaEngine(Engine):
    """Computes only the rows named in a call, packed into batches of a few fixed sizes.

    A row's state stays in its slot for as long as that batch keeps running with it, and is parked in a block of its
    own otherwise. Each batch size has its own kernels, so each must match the known answers before its first use.
    """

    def __init__(self, manifest: Manifest, backend: str, load: Callable[[device.Gpu], Program]) -> None:
        self.manifest, self.backend = manifest, backend
        self.check_errors: dict[int, float] = {}  # by batch size
        self._refusals: dict[int, str] = {}  # why a batch size failed its check
        self._batches: dict[tuple[int, int], Batch] = {}  # by batch size and rank among the batches of that size
        self._places: dict[int, tuple[Batch, int] | StateBlock | None] = {}  # None until a row's first step
        self._spare_blocks: list[StateBlock] = []
        self._row_numbers = count()
        self._calls = CallPool()
        self._prepared_rows = self._reserved_rows = 0
        self._lock = threading.RLock()
        self._workers = ThreadPoolExecutor(_COPY_THREADS, "rppg-edge-cuda")
        self._gpu = gpu = device.Gpu()
        try:
            with gpu.current():
                self._program = load(gpu)
        except BaseException:
            gpu.close()
            raise
        self._free = weakref.finalize(self, _free, self._lock, gpu, self._program, self._batches, self._places)
        try:
            self.prepare(1)
        except BaseException:
            self.close()
            raise

    @property
    def batch_sizes(self) -> tuple[int, ...]:
        return self._program.batch_sizes

    @property
    def widest_batch(self) -> int:
        return max(self.batch_sizes)

    def prepare(self, row_count: int) -> None:
        """Set up now for calls of up to this many rows. Otherwise the first call of each size pauses to do it."""
        with self._lock:
            self._require_open()
            for rows in range(1, row_count + 1):
                self._batches_for(rows)
            with self._gpu.current():
                while len(self._spare_blocks) < row_count:
                    self._spare_blocks.append(self._new_block())
            self._prepared_rows = max(self._prepared_rows, row_count)

    def reserve(self, row_count: int) -> None:
        with self._lock:
            self.prepare(max(row_count, min(self._reserved_rows + row_count, self.widest_batch)))
            self._reserved_rows += row_count

    def release(self, row_count: int) -> None:
        with self._lock:
            self._reserved_rows -= row_count

    def open_row(self) -> int:
        with self._lock:
            self._require_open()
            row = next(self._row_numbers)
            self._places[row] = None
            return row

    def close_row(self, row: int) -> None:
        with self._lock:
            place = self._places.pop(row, None)
            if isinstance(place, StateBlock):
                self._spare_blocks.append(place)
            elif place:
                place[0].rows[place[1]] = None

    def step(self, frames: Mapping[int, Floats]) -> dict[int, Floats]:
        require_steppable(frames, self._places, self.manifest.spec.step_shape)  # so that a bad call fails alone
        return self._calls.call(frames, self._step, self._prepared_rows) if frames else {}

    def _step(self, frames: Mapping[int, Floats]) -> dict[int, Floats]:
        with self._lock:
            self._require_open()
            batches = self._batches_for(len(frames))
            with self._gpu.current():
                self._seat(frames, batches)
                try:
                    for batch in batches:
                        batch.stage([None if row is None else frames[row] for row in batch.rows], self._workers)
                        batch.launch()
                finally:
                    self._gpu.synchronize()
            slots = (slot for batch in batches for slot in zip(batch.rows, batch.pulse.copy(), strict=True))
            return {row: pulse for row, pulse in slots if row is not None}

    def close(self) -> None:
        self._free()
        self._workers.shutdown()

    def _require_open(self) -> None:
        if not self._free.alive:
            raise InputError("the engine is closed; open a new one")

    def _batches_for(self, row_count: int) -> list[Batch]:
        """Each in turn is the widest that the rows still left would fill to two thirds."""
        batches = []
        taken: Counter[int] = Counter()
        while row_count > 0:
            batch_size = max(size for size in self.batch_sizes if 2 * size <= 3 * row_count)
            key = (batch_size, taken[batch_size])
            if key not in self._batches:
                # ONNX Runtime keeps some kernels per thread, and the graph needs them after the caller's has ended.
                self._batches[key] = self._workers.submit(self._open_batch, batch_size).result()
            batches.append(self._batches[key])
            taken[batch_size] += 1
            row_count -= batch_size
        return batches

    def _open_batch(self, batch_size: int) -> Batch:
        if batch_size in self._refusals:  # another try would only take more memory
            raise ModelError(self._refusals[batch_size])
        with self._gpu.current():
            batch = Batch(self._gpu, self._program, self.manifest.spec, batch_size)
            if batch_size not in self.check_errors:
                try:
                    self.check_errors[batch_size] = check_engine(_LastSlot(self, self._gpu, batch, self._workers))
                except ModelError as error:
                    self._refusals[batch_size] = str(error)
                    raise
        return batch

    def _seat(self, rows: Collection[int], batches: list[Batch]) -> None:
        """Leave `batches` holding exactly `rows`, moving as few states as possible."""
        for batch in batches:
            batch.reset[:] = False
            for slot, row in enumerate(batch.rows):
                if row is not None and row not in rows:
                    self._park(row, batch, slot)
        seated = {row for batch in batches for row in batch.rows}
        free_slots = ((batch, slot) for batch in batches for slot, row in enumerate(batch.rows) if row is None)
        for row, (batch, slot) in zip((row for row in rows if row not in seated), free_slots, strict=False):
            place = self._places[row]
            if isinstance(place, StateBlock):
                batch.state.copy_row_from(slot, place, 0)
            elif place:
                batch.state.copy_row_from(slot, place[0].state, place[1])
            batch.reset[slot] = place is None
            self.close_row(row)  # vacates the old place
            batch.rows[slot], self._places[row] = row, (batch, slot)

    def _park(self, row: int, batch: Batch, slot: int) -> None:
        block = self._spare_blocks.pop() if self._spare_blocks else self._new_block()
        block.copy_row_from(0, batch.state, slot)
        batch.rows[slot], self._places[row] = None, block

    def _new_block(self) -> StateBlock:
        return StateBlock(self._gpu, self._program.state_bytes, 1)


def note_precision(manifest: Manifest) -> None:
    """A model is never narrowed unasked, but its user should know what that costs."""
    if manifest.precision == "fp32" and manifest.macs_per_frame >= SMALL_MODEL_MACS:
        _log.warning("%s runs in fp32; `rppg-edge export --precision fp16` makes it faster on a GPU", manifest.model)


def _free(
    lock: threading.RLock, gpu: device.Gpu, program: Program, batches: dict[Any, Batch], places: dict[int, Any]
) -> None:
    """Apart from the engine, so that it also runs when an engine is dropped without being closed."""
    with lock:
        with gpu.current():
            places.clear()
            batches.clear()
            program.close()
        gpu.close()


class _LastSlot(Engine):
    """A new batch's last slot as an engine of one row, which shows up a wrong stride between rows too."""

    def __init__(self, owner: Engine, gpu: device.Gpu, batch: Batch, helpers: Executor) -> None:
        self.manifest, self.backend = owner.manifest, owner.backend
        self._gpu, self._batch, self._helpers = gpu, batch, helpers

    def open_row(self) -> int:
        self._batch.reset[:] = True
        return -1

    def close_row(self, row: int) -> None:
        pass

    def step(self, frames: Mapping[int, Floats]) -> dict[int, Floats]:
        self._batch.stage([*(None for _ in self._batch.rows[1:]), frames[-1]], self._helpers)
        self._batch.launch()
        self._gpu.synchronize()
        self._batch.reset[:] = False
        return {-1: np.array(self._batch.pulse[-1])}

    def close(self) -> None:
        pass
