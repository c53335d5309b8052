"""One face followed from frame to frame."""

import cmath
import math

from rppg_edge.arrays import Floats
from rppg_edge.faces.alignment import Match, Patches, Template
from rppg_edge.faces.face import Face
from rppg_edge.frames import Frame

_LOST_MISMATCH = 0.6
_SUDDEN_CHANGE = 0.08  # above this a change between frames is a cover or another person, not an expression
_STALE_MISMATCH = 0.05
_SEARCH_EVERY_S = 0.1
_DEAD_BAND = 0.1  # detections this close, in face sizes, are the detector's own scatter
_GLIDE_S = 2.0


class Track:
    """The template sets the pose. Detections only vouch for the template and, slowly, centre the square."""

    def __init__(self, face_id: int, frame: Frame, face: Face, time_s: float) -> None:
        self.face_id = face_id
        self.visible = True
        self.mismatch = 0.0
        self.seen_s = self.confirmed_s = self.checked_s = self._searched_s = self._keyed_s = self._time_s = time_s
        self._centre, self._axis = face.centre, face.axis
        self._velocity = 0j  # pixels a second
        self._template = Template(Patches(frame), face.centre, face.axis)
        self._residual: Floats | float = 0.0
        self._usual_change = 0.01
        # Each pair is a shift in face sizes and the logarithm of a zoom and turn, from the template's pose.
        self._detected = self._goal = self._eased = self._offset = (0j, 0j)

    @property
    def face(self) -> Face:
        shift, stretch = self._offset
        return Face.at(self._centre + self._axis * shift, self._axis * cmath.exp(stretch), self.face_id, self.visible)

    @property
    def is_stale(self) -> bool:
        """Whether the face has come to differ from its template by more than noise does."""
        return self.mismatch > _STALE_MISMATCH + 2 * self._usual_change

    def follow(self, frame: Frame, time_s: float) -> None:
        elapsed_s, self._time_s = time_s - self._time_s, time_s
        patches = Patches(frame)
        match = self._template.align(patches, self._centre + self._velocity * min(elapsed_s, 0.1), self._axis)
        change = self._change(match)
        if not self._accepts(match, change) and (self.visible or time_s - self._searched_s >= _SEARCH_EVERY_S):
            self._searched_s = time_s
            start = self._template.search(Patches(frame), self._centre, self._axis)
            match = self._template.align(patches, start, self._axis)
            change = self._change(match)
        was_visible, self.visible = self.visible, self._accepts(match, change)
        self.mismatch = match.mismatch
        self._velocity = 0j
        if not self.visible:
            return
        if was_visible and elapsed_s > 0:
            self._velocity = (match.centre - self._centre) / max(elapsed_s, 1e-3)
            self._usual_change += 0.1 * (change - self._usual_change)
        self._centre, self._axis, self._residual, self.seen_s = match.centre, match.axis, match.residual, time_s
        if self._offset != self._goal:
            rate = 1 - math.exp(-elapsed_s / _GLIDE_S)
            self._eased = _towards(self._eased, self._goal, rate)
            self._offset = _towards(self._offset, self._eased, rate)

    def confirm(self, frame: Frame, found: Face, time_s: float) -> None:
        """Take in a detection of this face."""
        rate = min(0.3, time_s - self.confirmed_s)
        self.confirmed_s = time_s
        seen = (found.centre - self._centre) / self._axis, cmath.log(found.axis / self._axis)
        self._detected = _towards(self._detected, seen, rate)
        if max(abs(self._detected[0] - self._goal[0]), abs(self._detected[1] - self._goal[1]) / 1.5) > _DEAD_BAND:
            self._goal = self._detected
        if self.is_stale or abs(self._offset[0]) + abs(self._offset[1]) > _DEAD_BAND:
            self._rekey(frame)

    def _rekey(self, frame: Frame) -> None:
        """Take a new template at the reported pose, which therefore does not move."""
        face, (shift, stretch) = self.face, self._offset
        self._centre, self._axis = face.centre, face.axis
        self._template = Template(Patches(frame), face.centre, face.axis)
        self._residual, self.mismatch = 0.0, 0.0
        self._detected, self._goal, self._eased, self._offset = (
            ((pose[0] - shift) / cmath.exp(stretch), pose[1] - stretch)
            for pose in (self._detected, self._goal, self._eased, self._offset)
        )

    def _change(self, match: Match) -> float:
        """How unlike both the last good frame and the template a match is."""
        difference = match.residual - self._residual
        return min(float(difference.dot(difference)), match.mismatch)

    def _accepts(self, match: Match, change: float) -> bool:
        return match.mismatch < _LOST_MISMATCH and change < _SUDDEN_CHANGE + 3 * self._usual_change


def _towards(pose: tuple[complex, complex], goal: tuple[complex, complex], rate: float) -> tuple[complex, complex]:
    return pose[0] + rate * (goal[0] - pose[0]), pose[1] + rate * (goal[1] - pose[1])
