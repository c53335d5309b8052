"""The recent past of a signal, in fixed memory."""

import numpy as np

from rppg_edge.support.arrays import Flags, Floats


class Trace:
    def __init__(self, capacity: int, *shape: int) -> None:
        self.total = 0  # samples ever added
        self._capacity = capacity
        self._samples = np.empty((2 * capacity, *shape), np.float32)
        self._end = 0

    def extend(self, samples: Floats | Flags) -> None:
        """Add at most `capacity` samples."""
        if self._end + len(samples) > len(self._samples):
            self._samples[: self._capacity] = self._samples[self._end - self._capacity : self._end]
            self._end = self._capacity
        self._samples[self._end : self._end + len(samples)] = samples
        self._end += len(samples)
        self.total += len(samples)

    def latest(self, count: int, skip: int = 0) -> Floats:
        """A view of up to `count` samples that ends `skip` before the newest."""
        return self._samples[max(0, self._end - skip - count) : self._end - skip]
