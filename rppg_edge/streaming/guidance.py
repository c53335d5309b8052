"""What to tell the person before the camera, on every frame, whether or not a face is in view."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rppg_edge.faces.face import Face
from rppg_edge.faces.region import checked_region
from rppg_edge.frames import Frame
from rppg_edge.readings import Reading, Status

_LIGHT_PERIOD_S = 0.25
# A scene is dark or white if three quarters of it are, so one lamp or one shadow does not decide.
_DARK_LEVEL = 45  # of green: the level under which a face with no pulse is called too dark
_WHITE_LEVEL = 250
# The head is about 1.3 face sizes tall and 1.1 wide, so past these shares of the frame it no longer fits.
_CLOSEST_OF_HEIGHT, _CLOSEST_OF_WIDTH = 0.77, 0.9
_FURTHEST_OFF_CENTRE = 0.27  # of the frame's width or height: a little beyond the middle half
_HINT_MARGIN = 0.05  # a hint lasts until the face is this share inside its limit, so that it does not flicker
_BYSTANDER_SIZE = 0.5  # of the largest face: twice as far away, or on a poster
# Under any other status, its own remedy comes before the framing.
_FRAMED_FIRST = (Status.OK, Status.WARMING_UP, Status.NO_PULSE)


@dataclass(frozen=True, slots=True)
class Guidance:
    """`text` is for the person and `advice`, often empty, for the integrator. Translate by `code`."""

    code: str  # the status's own text, or too_close, off_centre, several_people or done
    status: Status
    text: str
    advice: str = ""

    def to_dict(self) -> dict[str, str]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


OF_STATUS = {status: Guidance(status.value, status, status.guidance, status.advice) for status in Status}
_HINTS = {
    "too_close": "Move back a little.",
    "off_centre": "Move to the middle of the picture.",
    "several_people": "One person at a time, please.",
}
_HINTED = {(code, status): Guidance(code, status, text) for code, text in _HINTS.items() for status in Status}
_DARK_SIXTEEN_BITS = replace(
    OF_STATUS[Status.TOO_DARK], advice="If the sensor has fewer than 16 bits, push gray10, gray12 or gray14."
)


def foreground(faces: Iterable[Face]) -> list[Face]:
    """The visible faces, less any that are far behind the nearest."""
    visible = [face for face in faces if face.visible]
    if len(visible) < 2:
        return visible
    least_px = _BYSTANDER_SIZE * max(face.size_px for face in visible)
    return [face for face in visible if face.size_px >= least_px]


class Guide:
    """Follows one monitor.

    With `one_person`, as in a spot check, the person is helped into the middle of the monitor's `region`, and a second
    person in the foreground is asked to leave.
    """

    def __init__(self, one_person: bool = False, region: Sequence[float] | None = None) -> None:
        self._one_person, self._region = one_person, checked_region(region)
        self._statuses: dict[int, Status] = {}
        self._by_face: dict[int, Guidance] = {}
        self._faceless = OF_STATUS[Status.NO_FACE]
        self._lit_s = -math.inf

    def update(
        self,
        frame: Frame,
        time_s: float,
        faces: Sequence[Face],
        readings: Iterable[Reading] = (),
        left_out: Sequence[Face] = (),
    ) -> Guidance:
        """Guidance for the nearest person, or for the scene, from a monitor's state just after a `push`."""
        for reading in readings:
            if reading.status is not Status.NO_FACE:  # `visible` says that sooner, and says when it is over
                self._statuses[reading.face_id] = reading.status
        self._statuses = {face.face_id: self._statuses.get(face.face_id, Status.WARMING_UP) for face in faces}
        people = foreground([*faces, *left_out])
        if people:
            self._faceless, self._lit_s = OF_STATUS[Status.NO_FACE], -math.inf
        elif abs(time_s - self._lit_s) >= _LIGHT_PERIOD_S:
            self._faceless, self._lit_s = _of_light(frame), time_s
        self._by_face = {face.face_id: self._of_face(frame, face) for face in faces if face.visible}
        if not people:
            return self._faceless
        nearest = self._by_face.get(max(people, key=lambda face: face.size_px).face_id)
        if nearest is None or (left_out and not self._one_person):
            nearest = OF_STATUS[Status.TOO_MANY_FACES]
        return _HINTED["several_people", nearest.status] if self._one_person and len(people) > 1 else nearest

    def for_face(self, face_id: int) -> Guidance:
        """One face's guidance, as of the last `update`."""
        return self._by_face.get(face_id, self._faceless)

    def _of_face(self, frame: Frame, face: Face) -> Guidance:
        status = self._statuses[face.face_id]
        if not self._one_person or status not in _FRAMED_FIRST:
            return _of_status(status, frame)
        left, top, right, bottom = self._region.edges_px(frame.width, frame.height)
        offsets = []
        for place_px, start_px, stop_px, side_px in (
            (face.x_px, left, right, frame.width),
            (face.y_px, top, bottom, frame.height),
        ):
            middle_px = (start_px + stop_px) / 2
            room_px = (side_px - middle_px if place_px > middle_px else middle_px) - face.size_px / 2
            if room_px > 0:
                offsets.append(abs(place_px - middle_px) / min(room_px, side_px * _FURTHEST_OFF_CENTRE))
        shares_of_limit = {
            "too_close": face.size_px / min(_CLOSEST_OF_HEIGHT * frame.height, _CLOSEST_OF_WIDTH * frame.width),
            "off_centre": max(offsets, default=0.0),
        }
        shown = self.for_face(face.face_id).code
        for code, share in shares_of_limit.items():
            if share > 1 - _HINT_MARGIN * (code == shown):
                return _HINTED[code, status]
        return OF_STATUS[status]


def _of_light(frame: Frame) -> Guidance:
    """Why no face may be seen: nobody in the dark should be told to face the camera."""
    levels = np.sort(frame.sampler.scene_cells()[..., 1], axis=None)
    quarter = len(levels) // 4
    if levels[-quarter] < _DARK_LEVEL:
        return _of_status(Status.TOO_DARK, frame)
    return OF_STATUS[Status.OVEREXPOSED if levels[quarter] > _WHITE_LEVEL else Status.NO_FACE]


def _of_status(status: Status, frame: Frame) -> Guidance:
    return _DARK_SIXTEEN_BITS if status is Status.TOO_DARK and frame.planes[0].white == 65535 else OF_STATUS[status]
