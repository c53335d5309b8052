"""Spot checks, one after another, for the live page."""

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field

from rppg_edge.faces.face import Face
from rppg_edge.frames import Frame
from rppg_edge.outputs import text
from rppg_edge.readings import FaceSummary, Reading, Status
from rppg_edge.sources import Source
from rppg_edge.spot_check import SpotCheck, SpotCheckState
from rppg_edge.streaming.guidance import OF_STATUS

_NO_OBSTACLE = (Status.OK, Status.WARMING_UP, Status.NO_FACE)
_PASSING_S = 1.0  # an obstacle, or a whole visit, that is shorter than this is not worth a line
_LAST_UNFINISHED = 5
_AWAY = OF_STATUS[Status.NO_FACE]
_NOBODY = SpotCheckState(0.0, _AWAY.status, _AWAY.text, _AWAY.advice, _AWAY.code)


@dataclass
class _Visit:
    """One person's check. With no `face_id`, it is a time in which no check could start."""

    face_id: int | None
    start_s: float
    end_s: float
    result: FaceSummary | None = None
    obstacles_s: dict[str, float] = field(default_factory=lambda: defaultdict(float))  # by the words for each

    @property
    def span(self) -> str:
        return f"{self.start_s:.0f} to {self.end_s:.0f} s"

    @property
    def obstacle(self) -> str | None:
        words, lasted_s = max(self.obstacles_s.items(), key=lambda item: item[1], default=(None, 0.0))
        return words if lasted_s >= _PASSING_S else None


class Kiosk:
    """Stands in for a Monitor in `play`. A result is shown only while its owner is in view, and goes when they leave.

    `tell` gets a line for each result.
    """

    def __init__(self, check: SpotCheck, source: Source, tell: Callable[[str], object]) -> None:
        self.engine, self.detector_name = check.engine, check.detector_name
        self.left_out: list[Face] = []  # a check asks for one person anyway
        self.state = _NOBODY  # as the page shows it
        self._check, self._source, self._tell = check, source, tell
        self._visit = _Visit(None, 0.0, 0.0)
        # A camera may run for months, and its earlier results are never listed.
        self._finished: deque[_Visit] = deque(maxlen=1 if source.live else None)
        self._unfinished: deque[_Visit] = deque(maxlen=1 if source.live else _LAST_UNFINISHED)
        self._time_s = 0.0

    @property
    def faces(self) -> list[Face]:
        return self._check.faces

    @property
    def has_result(self) -> bool:
        return bool(self._finished) and not self._source.clock_is_wrong

    def push(self, frame: Frame, time_s: float) -> list[Reading]:
        state = self._check.push(frame, time_s)
        elapsed_s, self._time_s = max(time_s - self._time_s, 0.0), time_s
        self.state = state if not state.result or (state.face and state.face.visible) else _NOBODY
        if state.result:
            self._finish(state.result)
            if not state.face:
                self._check.reset()
        else:
            self._follow(state, elapsed_s)
        return list(state.readings)

    def flush(self) -> list[Reading]:
        state = self._check.flush()
        if state.result and self._finish(state.result):
            self.state = state
        self._end_visit()
        return list(state.readings)

    def results(self) -> list[tuple[str, FaceSummary]]:
        """What the page lists at the end, with titles. Whoever is before a live camera sees only their own result."""
        if self._source.live:
            return [("Heart rate", self.state.result)] if self.state.result else []
        return [(f"Earlier person, {visit.span}", visit.result) for visit in self._finished if visit.result]

    def unfinished(self) -> list[str]:
        """Why the last checks without a result have none."""
        needs = f"A check needs {self._check.duration_s:g} s of usable video of one person."
        lines = [
            f"The check from {visit.span} did not finish: {visit.obstacle or f'too short. {needs}'}"
            for visit in self._unfinished
            if not (self._source.live and self.state.result)
        ]
        return lines if self._finished else ["No check was finished.", *(lines or [needs])]

    def _finish(self, result: FaceSummary) -> bool:
        """Whether the result is new."""
        if self._finished and self._finished[-1].result is result:
            return False
        self._visit.result, self._visit.end_s = result, self._time_s
        self._finished.append(self._visit)
        self._tell(text.describe_face(result, f"checked from {self._visit.span}"))
        self._visit = _Visit(None, self._time_s, self._time_s)
        return True

    def _follow(self, state: SpotCheckState, elapsed_s: float) -> None:
        face_id, obstacle = state.face.face_id if state.face else None, _obstacle(state)
        if face_id != self._visit.face_id or not (state.face or self._visit.obstacles_s):
            self._end_visit(face_id)
        if obstacle:
            self._visit.obstacles_s[obstacle] += elapsed_s
        if obstacle or (state.face and state.face.visible):
            self._visit.end_s = self._time_s

    def _end_visit(self, next_face_id: int | None = None) -> None:
        visit, self._visit = self._visit, _Visit(next_face_id, self._time_s, self._time_s)
        if visit.obstacle or (visit.face_id is not None and visit.end_s - visit.start_s >= _PASSING_S):
            self._unfinished.append(visit)


def _obstacle(state: SpotCheckState) -> str | None:
    if state.code == "several_people":
        return f"two people or more were in view. {state.guidance}"
    if state.status in _NO_OBSTACLE:
        return None
    return f"{state.status.replace('_', ' ')}. {text.why_no_rate(state.status)}"
