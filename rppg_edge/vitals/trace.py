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


class CoarseTrace:
    """A `Trace` of the mean of every `stride` samples. Its lengths count the samples that were added."""

    def __init__(self, capacity: int, stride: int, width: int) -> None:
        self._stride, self._means = stride, Trace(capacity // stride + 1, width)
        self._spare: Floats = np.empty((0, width), np.float32)  # too few for a mean

    def extend(self, samples: Floats) -> None:
        joined = np.concatenate([self._spare, samples]) if len(self._spare) else samples
        whole = len(joined) - len(joined) % self._stride
        runs, self._spare = joined[:whole].reshape(-1, self._stride, joined.shape[1]), joined[whole:].copy()
        self._means.extend(np.full(self._stride, 1 / self._stride, np.float32) @ runs)

    def latest(self, count: int, skip: int = 0) -> Floats:
        """As `Trace.latest`, to within a stride."""
        return self._means.latest(count // self._stride, max(skip - len(self._spare), 0) // self._stride)
