"""A Monitor that times its own stages."""

from collections import defaultdict
from collections.abc import Callable
from time import perf_counter
from typing import Any

from rppg_edge.monitor import Monitor
from rppg_edge.readings import Reading


class TimedMonitor(Monitor):
    """Adds each stage's seconds to `spent_s`, which the caller clears between frames.

    A stage called by another is counted once, under its own name. Engines wait for the GPU before they return, so a
    clock on the host times them in full.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.spent_s: dict[str, float] = defaultdict(float)
        self._inner_s = 0.0
        for stage, owner, method in (
            ("detect", self._tracker._detector, "detect"),
            ("track", self, "_track"),
            ("crop", self, "_crop"),
            ("crop", self, "_infer"),  # gathers crops into steps
            ("engine", self.engine, "step"),
            ("vitals", self, "_read"),
        ):
            setattr(owner, method, self._timed(stage, getattr(owner, method)))

    def push(self, *args: Any, **kwargs: Any) -> list[Reading]:
        readings = super().push(*args, **kwargs)
        if not readings:
            self.spent_s.pop("vitals", None)
        return readings

    def _timed(self, stage: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*args: Any, **kwargs: Any) -> Any:
            siblings_s, self._inner_s = self._inner_s, 0.0
            start_s = perf_counter()
            result = function(*args, **kwargs)
            elapsed_s = perf_counter() - start_s
            self.spent_s[stage] += elapsed_s - self._inner_s
            self._inner_s = siblings_s + elapsed_s
            return result

        return timed
