"""Spot checks, one after another, for the live page."""

from collections.abc import Callable

from rppg_edge.faces.face import Face
from rppg_edge.frames import Frame
from rppg_edge.readings import FaceSummary, Reading
from rppg_edge.sources import Source
from rppg_edge.spot_check import SpotCheck, SpotCheckState


class Kiosk:
    """Stands in for a Monitor in `play`. On a live source, a result is forgotten when its person leaves."""

    def __init__(self, check: SpotCheck, source: Source, on_result: Callable[[FaceSummary], object]) -> None:
        self.engine, self.detector_name = check.engine, check.detector_name
        self.left_out: list[Face] = []  # a check asks for one person anyway
        self.state: SpotCheckState | None = None
        self.latest: FaceSummary | None = None
        self._check, self._source, self._on_result = check, source, on_result

    @property
    def faces(self) -> list[Face]:
        return self._check.faces

    @property
    def unfinished(self) -> str:
        return f"No check was finished. One needs {self._check.duration_s:g} s of usable video of one person."

    def push(self, frame: Frame, time_s: float) -> list[Reading]:
        if self._source.live and self.state and self.state.result and not self.state.face:
            self._check.reset()
        return self._take(self._check.push(frame, time_s))

    def flush(self) -> list[Reading]:
        return self._take(self._check.flush())

    def _take(self, state: SpotCheckState) -> list[Reading]:
        self.state = state
        if state.result and state.result is not self.latest:
            self.latest = state.result
            self._on_result(state.result)
        return list(state.readings)
