"""One face followed from frame to frame."""

import cmath
import math
from dataclasses import replace
from enum import Enum, auto

from rppg_edge.faces.alignment import Match, Pose, Template
from rppg_edge.faces.face import Face
from rppg_edge.faces.likeness import OTHER_TINT, Likeness, view_of
from rppg_edge.faces.patches import skin_colour
from rppg_edge.frames import Frame
from rppg_edge.support.arrays import Floats

# Mismatches and changes are energies, as a share of the face's own. Each limit grows with the face's usual change
# between frames, which noise, speech and a low frame rate all raise.
_STALE_MISMATCH = 0.12
_SUDDEN_CHANGE = 0.1  # speech and blinks stay under this
_SLIGHT_CHANGE = 0.002
_QUICK_CHANGE = 0.03  # a turn has begun

_CHECK_EVERY_S, _URGENT_CHECK_EVERY_S = 1.0, 0.09
# A face that still matches its template this well has not moved under it. A third of the stale limit.
_SETTLED_MISMATCH, _SETTLED_CHECK_EVERY_S = 0.04, 3.0
_DEAD_BAND = 0.09  # in face sizes: about three times the network's scatter, so that a still face's square is still
_GLIDE_S, _EASE_S = 1.0, 0.4  # slower than any pulse
_HURRIED_ERROR = 0.18  # past this the head is turning, and keeping up matters more
_ALIGNED_OFFSET = 0.2  # after a break, the template's pose is kept if it is this close to the face that was seen


class State(Enum):
    FOLLOWED = auto()  # the last frame plainly continued the one before
    BROKEN = auto()  # it did not, so a check must decide before the frame is over
    HIDDEN = auto()  # covered, or gone
    DISPLACED = auto()  # another face is in its place


class Track:
    """A template, renewed as the face changes, sets the pose. Checks vouch for it, and smoothly undo its drift."""

    def __init__(self, frame: Frame, face: Face, time_s: float, by_network: bool) -> None:
        self.face = face
        self.by_network = by_network  # False for a face that only its detector, or the caller, takes for one
        self.likeness = Likeness(view_of(frame, face), time_s)
        self.state = State.FOLLOWED
        self.surprised = False  # whether it changed more than usual
        self.box: Face | None = None  # the caller's latest
        self.box_moved = True
        self.crowded_s = -math.inf  # when another face last overlapped it
        self.stranger: Face | None = None  # an unknown face in or near its place, while it is out of sight
        self.displaced_s = time_s  # when that state last began
        self.seen_s = self.boxed_s = self._time_s = self._checked_s = time_s
        self._usual_change, self._last_change = 0.01, 0.0
        self._velocity = 0j  # pixels a second
        # Each is a shift in face sizes, and the log of a zoom and turn: how far off the square is, and its speed.
        self._error = self._glide = (0j, 0j)
        self._centre, self._axis, self._offset = face.centre, face.axis, (0j, 0j)
        self._renew(frame)

    @property
    def visible(self) -> bool:
        return self.face.visible

    @property
    def expected(self) -> Face:
        """Where a check should see the face."""
        shift, zoom = self._error
        return Face.at(self.face.centre + self.face.axis * shift, self.face.axis * cmath.exp(zoom))

    def predict(self, time_s: float) -> Pose:
        """Where the template is likely to fit next."""
        return self._centre + self._velocity * min(time_s - self._time_s, 0.1), self._axis

    def wait(self, time_s: float) -> None:
        """Take a frame while out of sight."""
        self._time_s = time_s

    def follow(self, frame: Frame, time_s: float, pose: Pose, patch: Floats) -> None:
        """Take a frame while visible, with its patch at the predicted pose."""
        elapsed_s, self._time_s = time_s - self._time_s, time_s
        match = self._template.align(frame, *pose, patch)
        if self._is_sudden(change := self._change(match)):
            leap = self._template.align(frame, self._template.search(frame, self._centre, self._axis), self._axis)
            if not self._is_sudden(self._change(leap)):
                match, change = leap, self._change(leap)
        self.surprised = change > _SLIGHT_CHANGE + 3 * self._usual_change or abs(match.gain / self._gain - 1) > 0.05
        self._last_change, broken = min(change, _SUDDEN_CHANGE), self._is_sudden(change)
        if broken or (self.surprised and self._has_other_tint(frame, match)):
            self.state = State.BROKEN
        else:
            self._velocity = (match.centre - self._centre) / elapsed_s
            self._usual_change += 0.1 * (change - self._usual_change)
            self._steer(elapsed_s)
            self._take(match)
            self.seen_s = time_s

    def needs_check(self, crowded: bool) -> bool:
        """Whether a check cannot wait."""
        if self.state is State.BROKEN:
            return True
        if self._time_s - self._checked_s < _URGENT_CHECK_EVERY_S:
            return False
        turning = self._last_change > _QUICK_CHANGE + 2 * self._usual_change
        return crowded or turning or self.likeness.is_in_doubt or not self.is_unchanged

    @property
    def is_due_a_check(self) -> bool:
        """Whether a routine check would be welcome."""
        settled = self._mismatch < _SETTLED_MISMATCH and abs(self._error[0]) + abs(self._error[1]) / 2 < _DEAD_BAND
        return self._time_s - self._checked_s >= (_SETTLED_CHECK_EVERY_S if settled else _CHECK_EVERY_S)

    def vouch(self, frame: Frame, found: Face) -> None:
        """Take in where a check saw this face."""
        self._checked_s = self._time_s
        seen = (found.centre - self.face.centre) / self.face.axis, cmath.log(found.axis / self.face.axis)
        self._error = seen
        if self._is_stale or abs(self._offset[0]) + abs(self._offset[1]) > _DEAD_BAND:
            self._renew(frame)
        else:
            self._tint = _tint(frame, self._centre, self._axis)  # white balance and light drift

    def resume(self, frame: Frame, found: Face, by_network: bool) -> None:
        """Go on after a break, from a face that looks like this person."""
        if not self.visible:
            self.boxed_s = self._time_s
        self._take(self._template.align(frame, found.centre, found.axis))
        if self.face.offset(found) > _ALIGNED_OFFSET:
            self._move(found.centre, found.axis)
        self.state, self.by_network, self.stranger = State.FOLLOWED, by_network, None
        self.seen_s = self._checked_s = self._time_s
        self._velocity, self._error, self._glide = 0j, (0j, 0j), (0j, 0j)
        self._renew(frame)

    def put_off_check(self) -> None:
        self._checked_s = self._time_s

    def hide(self, stranger: Face | None) -> None:
        """`stranger` is an unknown face in its place."""
        if stranger and self.state is not State.DISPLACED:
            self.displaced_s = self._time_s
        self.state, self.stranger = State.DISPLACED if stranger else State.HIDDEN, stranger
        self.face, self.surprised = replace(self.face, visible=False), False
        self._checked_s, self._last_change = self._time_s, 0.0

    def rescale(self, scale: float) -> None:
        """Go on in a picture of another resolution."""
        self.face, self.box = self.face.scaled(scale), self.box and self.box.scaled(scale)
        self.stranger = self.stranger and self.stranger.scaled(scale)
        self._centre, self._axis, self._velocity = self._centre * scale, self._axis * scale, self._velocity * scale

    def suits_better(self, frame: Frame, other: "Track") -> bool:
        """Whether the face that another track is following looks much more like this track's."""
        return self._template.align(frame, other._centre, other._axis).mismatch < 0.5 * other._mismatch

    @property
    def is_blank(self) -> bool:
        """Whether there is nothing in the picture to hold on to."""
        return self._template.is_blank

    @property
    def is_unchanged(self) -> bool:
        """Whether the picture still matches the one that a check last vouched for."""
        return self.state is State.FOLLOWED and not self._is_stale

    @property
    def _is_stale(self) -> bool:
        return self.is_blank or self._mismatch > _STALE_MISMATCH + 2 * self._usual_change

    def _renew(self, frame: Frame) -> None:
        """Take a new template at the reported pose, which therefore does not move."""
        self._centre, self._axis, self._offset = self.face.centre, self.face.axis, (0j, 0j)
        self._template = Template(frame, self._centre, self._axis)
        self._tint = _tint(frame, self._centre, self._axis)
        self._residual: Floats | float = 0.0
        self._gain, self._mismatch = 1.0, 0.0

    def _take(self, match: Match) -> None:
        self._centre, self._axis, self._gain, self._residual, self._mismatch = match
        shift, zoom = self._offset
        self._move(self._centre + self._axis * shift, self._axis * cmath.exp(zoom))

    def _move(self, centre: complex, axis: complex) -> None:
        self.face = Face.at(centre, axis, self.face.face_id, True, self.face.box_id)

    def _steer(self, elapsed_s: float) -> None:
        """Glide, with no step in place or speed, until the error is within the dead band."""
        shift, zoom = self._error
        error = abs(shift) + abs(zoom) / 2
        if error < _DEAD_BAND and self._glide == (0j, 0j):
            return
        haste = min(max(error / _HURRIED_ERROR, 1) ** 2, _EASE_S / elapsed_s)
        pull = max(1 - _DEAD_BAND / (error + 1e-9), 0) * haste / _GLIDE_S
        ease = 1 - math.exp(-elapsed_s * haste / _EASE_S)
        across, around = self._glide
        across, around = self._glide = across + ease * (pull * shift - across), around + ease * (pull * zoom - around)
        self._error = shift - across * elapsed_s, zoom - around * elapsed_s
        self._offset = self._offset[0] + across * elapsed_s, self._offset[1] + around * elapsed_s

    def _change(self, match: Match) -> float:
        """How unlike both the last frame and the template a match is."""
        difference = match.residual - self._residual
        return min(float(difference.dot(difference)), match.mismatch)

    def _is_sudden(self, change: float) -> bool:
        """A quick turn builds up over frames, and a cut comes from nowhere."""
        return change > _SUDDEN_CHANGE + 3 * max(self._usual_change, self._last_change)

    def _has_other_tint(self, frame: Frame, match: Match) -> bool:
        return abs(_tint(frame, match.centre, match.axis) - self._tint) > OTHER_TINT


def _tint(frame: Frame, centre: complex, axis: complex) -> complex:
    red, green, blue = skin_colour(frame, centre, axis)
    return complex(math.log(red / green), math.log(blue / green))
