"""A kiosk's flow: wait for one person, guide them, measure for a set time, and give one result."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from numpy.typing import ArrayLike

from rppg_edge.errors import InputError
from rppg_edge.faces.face import Face
from rppg_edge.frames import Frame, FrameData
from rppg_edge.measuring.summary import Summaries
from rppg_edge.monitor import Monitor
from rppg_edge.readings import BoxId, FaceSummary, Reading, Status
from rppg_edge.streaming.guidance import OF_STATUS, Guidance, Guide, foreground
from rppg_edge.streaming.resampling import LONGEST_GAP_S

_USABLE = (Status.OK, Status.WARMING_UP)
_DONE = Guidance("done", Status.OK, "Done.")
_ALMOST = 0.99  # progress while the time is up but the readings do not yet make a result
_ROUNDING_S = 0.001
_SUCCESSOR_SIZE = 0.5  # of a result's owner. A smaller face is a bystander, too far away to take the result for theirs
# A check that has been paused for longer than both starts again. Its result then describes one sitting, and the
# rare false readings of a poster never add up to one.
_LONGEST_PAUSE_S, _LONGEST_PAUSE_DURATIONS = 60.0, 2.0


@dataclass(frozen=True, slots=True)
class SpotCheckState:
    """What a kiosk shows after one frame."""

    progress: float  # 0 to 1; it is 1 exactly when there is a result
    status: Status
    guidance: str  # for the person
    advice: str  # for the integrator; often empty
    code: str  # names the guidance, for translation
    result: FaceSummary | None = None  # until `reset`, or until someone else takes its owner's place
    face: Face | None = None  # the person, while they are followed
    readings: tuple[Reading, ...] = field(default=(), repr=False)  # of every face, due on this frame


class SpotCheck:
    """Measures one person over `duration_s` seconds of usable video. Other options are `Monitor`'s."""

    def __init__(self, duration_s: float = 30.0, **monitor_options: Any) -> None:
        if not isinstance(duration_s, float | Real) or not 0 < duration_s < math.inf:
            raise InputError(f"duration_s is {duration_s!r}; pass a positive number of seconds, such as 30")
        self.duration_s = float(duration_s)
        self._monitor = Monitor(**monitor_options)
        self.engine = self._monitor.engine
        self.detector_name = self._monitor.detector_name
        self._guide = Guide(one_person=True, region=self._monitor.region)
        self._result: FaceSummary | None = None
        self._owner: Face | None = None  # as last seen during their check
        self._contested = False  # whether an unknown face has been in the owner's place since they were seen
        self._start(None)

    @property
    def faces(self) -> list[Face]:
        """Where everyone was in the last frame."""
        return self._monitor.faces

    def push(
        self,
        frame: FrameData | Frame,
        time_s: float,
        pixel_format: str = "bgr",
        boxes: ArrayLike | None = None,
        box_ids: Collection[BoxId] | None = None,
    ) -> SpotCheckState:
        """Take a frame, as `Monitor.push` does."""
        picture = frame if isinstance(frame, Frame) else Frame(frame, pixel_format)
        readings = self._monitor.push(picture, time_s, boxes=boxes, box_ids=box_ids)
        if picture.clock_is_wrong:  # it was as wrong before that was known
            self._forget()
        self._hand_over()
        left_out = self._monitor.left_out
        guidance = self._guide.update(picture, time_s, self.faces, readings, left_out)
        person = next((face for face in self.faces if face.face_id == self._face_id), None)
        if self._contested:
            return self._state(OF_STATUS[Status.WARMING_UP], None, readings)
        if self._result:
            return self._state(_DONE, person, readings)

        people = foreground([*self.faces, *left_out])
        if person and not person.visible:  # whoever walks past does not take over the check
            guidance = self._guide.for_face(person.face_id)
        elif len(people) == 1 and people[0] not in left_out:
            person = people[0]
        if (face_id := person.face_id if person else None) != self._face_id:
            self._start(face_id)
        if person:
            self._owner = person
            self._count(float(time_s), person.visible and len(people) == 1 and guidance.status in _USABLE)
            self._take(readings)
        return self._state(guidance, person, readings)

    def flush(self) -> SpotCheckState:
        """End the source. The state has a result if the check was complete; an unfinished one is given up."""
        readings = self._monitor.flush()
        if self._contested:
            self._forget()
        elif not self._result:
            self._take(readings)
        self._start(None)
        return self._state(OF_STATUS[Status.NO_FACE], None, readings)

    def reset(self) -> None:
        """Forget the result and the person. Nothing seen so far enters the next check."""
        self.flush()
        self._forget()

    def close(self) -> None:
        self._monitor.close()

    def __enter__(self) -> "SpotCheck":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _hand_over(self) -> None:
        """Give up the result if someone else is now the nearest person."""
        if not (self._result and (owner := self._owner)):
            return
        left_out, strangers = self._monitor.left_out, self._monitor.strangers
        seen = (face for face in (*self.faces, *left_out, *strangers) if face.visible)
        nearest = max(seen, key=lambda face: face.size_px, default=owner)
        is_owner = nearest.face_id == owner.face_id or (owner.box_id is not None and nearest.box_id == owner.box_id)
        is_successor = not is_owner and nearest.size_px >= _SUCCESSOR_SIZE * owner.size_px
        if is_successor and nearest not in strangers:
            self._forget()
            if nearest in left_out:
                self._monitor.flush()  # or the owner would keep the place that the next check needs
        elif is_successor or self._contested:
            # A stranger may yet prove to be the owner, so the result is held back until the owner is seen or given up.
            if followed := next((face for face in self.faces if face.face_id == owner.face_id), None):
                self._contested = not followed.visible
            else:
                self._forget()

    def _forget(self) -> None:
        self._result, self._contested = None, False
        self._start(None)

    def _start(self, face_id: int | None) -> None:
        self._face_id = face_id
        self._summaries = Summaries()
        self._usable_s = 0.0
        self._first_s, self._last_s = math.inf, -math.inf
        self._was_usable = self._summarised = False

    def _count(self, time_s: float, usable: bool) -> None:
        if time_s <= self._last_s:  # the monitor ignored this frame
            return
        if time_s - self._first_s - self._usable_s > max(_LONGEST_PAUSE_S, _LONGEST_PAUSE_DURATIONS * self.duration_s):
            self._start(self._face_id)
        if usable and self._was_usable and time_s - self._last_s <= LONGEST_GAP_S:
            self._usable_s = min(self._usable_s + time_s - self._last_s, self.duration_s)
        self._first_s, self._last_s, self._was_usable = min(self._first_s, time_s), time_s, usable

    def _take(self, readings: Sequence[Reading]) -> None:
        for reading in readings:
            if reading.face_id == self._face_id:
                self._summaries.add(reading)
                self._summarised = False
        if self._usable_s >= self.duration_s - _ROUNDING_S and self._was_usable and not self._summarised:
            self._summarised = True
            self._result = next((face for face in self._summaries.faces() if face.heart_rate_bpm is not None), None)

    def _state(self, guidance: Guidance, person: Face | None, readings: Sequence[Reading]) -> SpotCheckState:
        if self._contested:
            progress, result = 0.0, None
        elif result := self._result:
            progress, guidance = 1.0, _DONE
        else:
            progress = min(self._usable_s / self.duration_s, _ALMOST)
        said = guidance.status, guidance.text, guidance.advice, guidance.code
        return SpotCheckState(progress, *said, result, person, tuple(readings))
