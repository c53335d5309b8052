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

from rppg_edge.arrays import Floats
from rppg_edge.engines.base import Engine
from rppg_edge.engines.check import check_engine
from rppg_edge.engines.cuda import device
from rppg_edge.engines.cuda.lanes import Lane, Program, StateBlock
from rppg_edge.engines.manifest import SMALL_MODEL_MACS, Manifest
from rppg_edge.engines.rows import require_steppable
from rppg_edge.errors import InputError, ModelError

_COPY_THREADS = 4

_log = logging.getLogger(__name__)


class CudaEngine(Engine):
    """Computes only the rows named in a call, packed into lanes of a few fixed batch sizes.

    A row's state stays in its slot for as long as that lane keeps running with it, and is parked in a block of its
    own otherwise. Each batch size has its own kernels, so each must match the known answers before its first use.
    """

    def __init__(self, manifest: Manifest, backend: str, load: Callable[[device.Gpu], Program]) -> None:
        self.manifest, self.backend = manifest, backend
        self.check_errors: dict[int, float] = {}  # by batch size
        self._refusals: dict[int, str] = {}  # why a batch size failed its check
        self._lanes: dict[tuple[int, int], Lane] = {}  # by batch size and rank among the lanes of that size
        self._places: dict[int, tuple[Lane, int] | StateBlock | None] = {}  # None until a row's first step
        self._spare_blocks: list[StateBlock] = []
        self._row_numbers = count()
        self._lock = threading.RLock()
        self._workers = ThreadPoolExecutor(_COPY_THREADS, "rppg-edge-cuda")
        self._gpu = gpu = device.Gpu()
        try:
            with gpu.current():
                self._program = load(gpu)
        except BaseException:
            gpu.close()
            raise
        self._release = weakref.finalize(self, _release, self._lock, gpu, self._program, self._lanes, self._places)
        try:
            self.prepare(1)
        except BaseException:
            self.close()
            raise

    @property
    def batch_sizes(self) -> tuple[int, ...]:
        return self._program.batch_sizes

    def prepare(self, row_count: int) -> None:
        """Set up now for calls of this many rows. Otherwise the first such call pauses to do it."""
        with self._lock:
            self._require_open()
            self._lanes_for(row_count)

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
        with self._lock:
            require_steppable(frames, self._places, self.manifest.spec.step_shape)
            if not frames:
                return {}
            lanes = self._lanes_for(len(frames))
            with self._gpu.current():
                self._seat(frames, lanes)
                try:
                    for lane in lanes:
                        lane.stage([None if row is None else frames[row] for row in lane.rows], self._workers)
                        lane.launch()
                finally:
                    self._gpu.synchronize()
            slots = (slot for lane in lanes for slot in zip(lane.rows, lane.pulse.copy(), strict=True))
            return {row: pulse for row, pulse in slots if row is not None}

    def close(self) -> None:
        self._release()
        self._workers.shutdown()

    def _require_open(self) -> None:
        if not self._release.alive:
            raise InputError("the engine is closed; open a new one")

    def _lanes_for(self, row_count: int) -> list[Lane]:
        """Each in turn is the widest that the rows still left would fill to two thirds."""
        lanes = []
        taken: Counter[int] = Counter()
        while row_count > 0:
            batch = max(size for size in self.batch_sizes if 2 * size <= 3 * row_count)
            key = (batch, taken[batch])
            if key not in self._lanes:
                # ONNX Runtime keeps some kernels per thread, and the graph needs them after the caller's has ended.
                self._lanes[key] = self._workers.submit(self._open_lane, batch).result()
            lanes.append(self._lanes[key])
            taken[batch] += 1
            row_count -= batch
        return lanes

    def _open_lane(self, batch: int) -> Lane:
        if batch in self._refusals:  # another try would only take more memory
            raise ModelError(self._refusals[batch])
        with self._gpu.current():
            lane = Lane(self._gpu, self._program, self.manifest.spec, batch)
            if batch not in self.check_errors:
                try:
                    self.check_errors[batch] = check_engine(_LastSlot(self, self._gpu, lane, self._workers))
                except ModelError as error:
                    self._refusals[batch] = str(error)
                    raise
        return lane

    def _seat(self, rows: Collection[int], lanes: list[Lane]) -> None:
        """Leave `lanes` holding exactly `rows`, moving as few states as possible."""
        for lane in lanes:
            lane.reset[:] = False
            for slot, row in enumerate(lane.rows):
                if row is not None and row not in rows:
                    self._park(row, lane, slot)
        seated = {row for lane in lanes for row in lane.rows}
        free_slots = ((lane, slot) for lane in lanes for slot, row in enumerate(lane.rows) if row is None)
        for row, (lane, slot) in zip((row for row in rows if row not in seated), free_slots, strict=False):
            place = self._places[row]
            if isinstance(place, StateBlock):
                lane.state.copy_row_from(slot, place, 0)
            elif place:
                lane.state.copy_row_from(slot, place[0].state, place[1])
            lane.reset[slot] = place is None
            self.close_row(row)  # vacates the old place
            lane.rows[slot], self._places[row] = row, (lane, slot)

    def _park(self, row: int, lane: Lane, slot: int) -> None:
        block = self._spare_blocks.pop() if self._spare_blocks else StateBlock(self._gpu, self._program.state_bytes, 1)
        block.copy_row_from(0, lane.state, slot)
        lane.rows[slot], self._places[row] = None, block


def note_precision(manifest: Manifest) -> None:
    """A model is never narrowed unasked, but its user should know what that costs."""
    if manifest.precision == "fp32" and manifest.macs_per_frame >= SMALL_MODEL_MACS:
        _log.warning("%s runs in fp32; `rppg-edge export --precision fp16` makes it faster on a GPU", manifest.model)


def _release(
    lock: threading.RLock, gpu: device.Gpu, program: Program, lanes: dict[Any, Lane], places: dict[int, Any]
) -> None:
    """Apart from the engine, so that it also runs when an engine is dropped without being closed."""
    with lock:
        with gpu.current():
            places.clear()
            lanes.clear()
            program.close()
        gpu.close()


class _LastSlot(Engine):
    """A new lane's last slot as an engine of one row, which shows up a wrong stride between rows too."""

    def __init__(self, owner: Engine, gpu: device.Gpu, lane: Lane, helpers: Executor) -> None:
        self.manifest, self.backend = owner.manifest, owner.backend
        self._gpu, self._lane, self._helpers = gpu, lane, helpers

    def open_row(self) -> int:
        self._lane.reset[:] = True
        return -1

    def close_row(self, row: int) -> None:
        pass

    def step(self, frames: Mapping[int, Floats]) -> dict[int, Floats]:
        self._lane.stage([*(None for _ in self._lane.rows[1:]), frames[-1]], self._helpers)
        self._lane.launch()
        self._gpu.synchronize()
        self._lane.reset[:] = False
        return {-1: np.array(self._lane.pulse[-1])}

    def close(self) -> None:
        pass
