"""One face followed from frame to frame."""

import cmath
import math

from rppg_edge.arrays import Floats
from rppg_edge.faces.alignment import Match, Template
from rppg_edge.faces.face import Face
from rppg_edge.faces.sampling import skin_colour
from rppg_edge.frames import Frame

# Mismatches and changes are energies, as a share of the face's own.
_LOST_MISMATCH = 0.9
_STALE_MISMATCH = 0.05
_STRANGER_MISMATCH = 0.6
_SUDDEN_CHANGE = 0.1  # above this a change between frames is a cover or another person, not an expression
_SLIGHT_CHANGE = 0.002
_OTHER_TINT = 0.08  # in log(red / green) or log(blue / green)

_CHECK_EVERY_S, _URGENT_CHECK_EVERY_S = 3.0, 0.25
_SEARCH_EVERY_S = 0.1
_TINT_EVERY_S = 0.5
_SETTLED_S = 3.0
_DEAD_BAND = 0.1  # detections this close, in face sizes, are the detector's own scatter
_GLIDE_S = 2.0
_TRAIL_S = 0.2

_Offset = tuple[complex, complex]  # from the template's pose: a shift in face sizes, and the log of a zoom and turn


class Track:
    """A template sets the pose. Detections only vouch for new templates and, very smoothly, centre the square."""

    def __init__(self, face_id: int, frame: Frame, face: Face, time_s: float) -> None:
        self.face = Face.at(face.centre, face.axis, face_id)
        self.mismatch = 0.0
        self.surprised = False  # whether the face looked different in the last frame than in the one before
        self.box: Face | None = None  # the caller's latest
        self.seen_s = self.confirmed_s = self.checked_s = self.boxed_s = time_s
        self._time_s = self._searched_s = self._keyed_s = self._tinted_s = time_s
        self._centre, self._axis = face.centre, face.axis
        self._velocity = 0j  # pixels a second
        self._template = self._settled_template = Template(frame, face.centre, face.axis)
        self._residual: Floats | float = 0.0
        self._gain = 1.0
        self._tint = _tint(frame, face.centre, face.axis)
        self._usual_change = 0.01
        self._detected = self._goal = self._eased = self._offset = (0j, 0j)

    @property
    def visible(self) -> bool:
        return self.face.visible

    def follow(self, frame: Frame, time_s: float) -> None:
        elapsed_s, self._time_s = time_s - self._time_s, time_s
        match = self._template.align(frame, self._centre + self._velocity * min(elapsed_s, 0.1), self._axis)
        change = self._change(frame, match)
        if change is None and (self.visible or time_s - self._searched_s >= _SEARCH_EVERY_S):
            self._searched_s = time_s
            start = self._template.search(frame, self._centre, self._axis)
            match = self._template.align(frame, start, self._axis)
            change = self._change(frame, match)
        self.mismatch, self._velocity = match.mismatch, 0j
        if change is not None:
            if self.visible:
                self._velocity = (match.centre - self._centre) / elapsed_s
                self._usual_change += 0.1 * (change - self._usual_change)
            self._centre, self._axis, self._residual, self._gain = match.centre, match.axis, match.residual, match.gain
            self.seen_s = time_s
            if time_s - self._tinted_s >= _TINT_EVERY_S:  # white balance and light drift
                self._tint, self._tinted_s = _tint(frame, match.centre, match.axis), time_s
            if self._offset != self._goal:
                rate = 1 - math.exp(-elapsed_s / _GLIDE_S)
                self._eased = _towards(self._eased, self._goal, rate)
                self._offset = _towards(self._offset, self._eased, rate)
        shift, stretch = self._offset
        centre, axis = self._centre + self._axis * shift, self._axis * cmath.exp(stretch)
        self.face = Face.at(centre, axis, self.face.face_id, change is not None)

    def take_box(self, box: Face, time_s: float) -> None:
        """Note a caller's box, and trail it if there is nothing in the picture to hold on to."""
        if self._template.is_blank:
            rate = min(1.0, (time_s - self.boxed_s) / _TRAIL_S)
            self._centre, self._axis = _towards((self._centre, self._axis), (box.centre, box.axis), rate)
        self.box, self.boxed_s = box, time_s

    def suits_better(self, frame: Frame, other: "Track") -> bool:
        """Whether the face that another track is following looks much more like this track's."""
        return self._template.align(frame, other._centre, other._axis).mismatch < 0.5 * other.mismatch

    def wants_check(self, time_s: float) -> bool:
        return self.visible and time_s - self.checked_s >= (_URGENT_CHECK_EVERY_S if self._is_stale else _CHECK_EVERY_S)

    def check(self, frame: Frame, found: Face | None, time_s: float) -> None:
        """Take in what a detector saw at this face's place."""
        self.checked_s = time_s
        if found is None or found.separation(self.face) > 0.5:
            return
        seen = (found.centre - self._centre) / self._axis, cmath.log(found.axis / self._axis)
        self._detected = _towards(self._detected, seen, min(0.25, 0.3 * (time_s - self.confirmed_s)))
        self.confirmed_s = time_s
        if max(abs(self._detected[0] - self._goal[0]), abs(self._detected[1] - self._goal[1]) / 1.5) > _DEAD_BAND:
            self._goal = self._detected
        if self._is_stale or abs(self._offset[0]) + abs(self._offset[1]) > _DEAD_BAND:
            self._rekey(frame, time_s)

    @property
    def _is_stale(self) -> bool:
        """Whether the face has come to differ from its template by more than noise does."""
        return self.mismatch > _STALE_MISMATCH + 2 * self._usual_change

    def _rekey(self, frame: Frame, time_s: float) -> None:
        """Take a new template at the reported pose, which therefore does not move."""
        # Template after template, a track could creep onto someone who passes in front.
        if time_s - self._keyed_s > _SETTLED_S:
            self._settled_template = self._template
        likeness = self._settled_template.align(frame, self._centre, self._axis)
        if likeness.mismatch > _STRANGER_MISMATCH + 2 * self._usual_change:
            return
        shift, stretch = self._offset
        self._centre, self._axis, self._keyed_s = self.face.centre, self.face.axis, time_s
        self._template = Template(frame, self._centre, self._axis)
        self._residual, self._gain, self.mismatch = 0.0, 1.0, 0.0
        self._detected, self._goal, self._eased, self._offset = (
            ((pose[0] - shift) / cmath.exp(stretch), pose[1] - stretch)
            for pose in (self._detected, self._goal, self._eased, self._offset)
        )

    def _change(self, frame: Frame, match: Match) -> float | None:
        """How unlike both the last good frame and the template a match is, or None if it is not this face."""
        difference = match.residual - self._residual
        change = min(float(difference.dot(difference)), match.mismatch)
        if match.mismatch > _LOST_MISMATCH or change > _SUDDEN_CHANGE + 3 * self._usual_change:
            return None
        self.surprised = change > _SLIGHT_CHANGE + 2 * self._usual_change or not self.visible
        if self.surprised or abs(match.gain / self._gain - 1) > 0.05:
            tint = _tint(frame, match.centre, match.axis)
            if max(abs(now - then) for now, then in zip(tint, self._tint, strict=True)) > _OTHER_TINT:
                return None
        return change


def _tint(frame: Frame, centre: complex, axis: complex) -> tuple[float, float]:
    red, green, blue = skin_colour(frame, centre, axis)
    return math.log(red / green), math.log(blue / green)


def _towards(pose: _Offset, goal: _Offset, rate: float) -> _Offset:
    return pose[0] + rate * (goal[0] - pose[0]), pose[1] + rate * (goal[1] - pose[1])
