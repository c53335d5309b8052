"""Times the stages of a Monitor."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter


class StageClock:
    """Adds each stage's seconds to `spent_s`, which the caller clears between frames.

    A stage inside another is counted once, under its own name. Engines wait for the GPU before they return, so a
    clock on the host times them in full.
    """

    def __init__(self) -> None:
        self.spent_s: dict[str, float] = defaultdict(float)
        self._inner_s = 0.0

    @contextmanager
    def time(self, stage: str) -> Iterator[None]:
        siblings_s, self._inner_s = self._inner_s, 0.0
        start_s = perf_counter()
        yield
        elapsed_s = perf_counter() - start_s
        self.spent_s[stage] += elapsed_s - self._inner_s
        self._inner_s = siblings_s + elapsed_s
