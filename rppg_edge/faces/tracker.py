"""Follows every face in a stream under a stable id."""

import itertools
import math
from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from rppg_edge.errors import InputError
from rppg_edge.faces.alignment import patches
from rppg_edge.faces.boxes import faces_of_boxes, pair_boxes
from rppg_edge.faces.close_look import confirm, locate
from rppg_edge.faces.detectors import DetectorChoice, open_detector
from rppg_edge.faces.detectors.base import QUARTER_TURNS_RAD, Region
from rppg_edge.faces.face import Face
from rppg_edge.faces.likeness import SAME_PERSON, view_of
from rppg_edge.faces.region import WHOLE_FRAME, RegionShares
from rppg_edge.faces.search import Search
from rppg_edge.faces.track import State, Track
from rppg_edge.faces.waiting import WaitingList
from rppg_edge.frames import Frame
from rppg_edge.readings import BoxId
from rppg_edge.support.arrays import Floats
from rppg_edge.support.stages import StageTimer, untimed
from rppg_edge.support.threads import blas_on_this_thread

LONGEST_LOSS_S = 3.5  # 3 s of cover, and the time that a hand takes to come and go
_STRANGER_S = 1.5  # a hidden track ends once someone else has been in its place for this long
_CROWDED_HOLD_S = 1.0  # two faces that have met look like one for a moment
_UNBOXED_S = 1.0
_BOXES_HOLD_S = 2.0  # a caller's detector often skips frames
# In face sizes.
_RETURN_REACH = 1.5  # how far from where it vanished a face may return
_JOLTED, _SLIPPED = 0.13, 0.35  # a face seen this far from its track must have its skin's tint, or its whole look
_OVERLAP = 0.8
_SAME_PLACE = 0.4
_REGION_SLACK = 0.25  # a followed face may stray this far from the region, so that one on its edge keeps its id
_SAME_SQUARE = 0.25  # a box that is further from the network's face was meant to be there
_SAME_SHAPE = 0.02  # of two frames' aspect ratios: encoders round their sides
_BETTER_LIKENESS = 0.7  # a face whose distance to another track is under this share belongs to that one


class FaceTracker:
    """An id is never reused. Wherever a face does not plainly continue, it must look like the person that it was."""

    def __init__(
        self,
        detector: DetectorChoice | None = "auto",
        max_faces: int = 4,
        timer: StageTimer = untimed,
        region: RegionShares = WHOLE_FRAME,
    ) -> None:
        if not isinstance(max_faces, int | np.integer) or max_faces < 1:
            raise InputError(f"max_faces is {max_faces!r}; pass a whole number, 1 or more")
        self._detector = None if detector is None else open_detector(detector)
        self.detector_name = self._detector.name if self._detector else None
        self._max_faces, self._timed, self._region = max_faces, timer, region
        self._ids = itertools.count()
        self.reset()

    def reset(self) -> None:
        """Forget every face, as at the start of a new source."""
        self._tracks: list[Track] = []
        self._waiting = WaitingList()
        self._tries: dict[Track, int] = {}
        self._search: Search | None = None
        self._size = 0, 0
        self._time_s = math.inf
        self._clock_s = self._searched_s = 0.0  # stream time without its jumps
        self._boxed_s = -math.inf

    @property
    def faces(self) -> list[Face]:
        """Those that are followed, oldest first."""
        return [track.face for track in self._tracks]

    @property
    def left_out(self) -> list[Face]:
        """Faces in view that are not followed because `max_faces` are. Their `face_id` is -1."""
        return self._waiting.faces if len(self._tracks) >= self._max_faces else []

    @property
    def strangers(self) -> list[Face]:
        """Unknown faces in or near a hidden track's place. Their `face_id` is -1."""
        return [replace(track.stranger, face_id=-1) for track in self._tracks if track.stranger]

    def give_way(self, face_id: int) -> bool:
        """End a track in favour of a face that is left out, if one is due a turn. The next frame has the change."""
        track = next((track for track in self._tracks if track.face.face_id == face_id), None)
        if track is None or self._waiting.count_rested(self._clock_s) <= self._max_faces - len(self._tracks):
            return False
        if track.visible:
            self._waiting.add(track.face, self._clock_s, self._tries[track] + 1)
        self._end([track])
        return True

    def update(
        self,
        frame: Frame,
        time_s: float,
        boxes: ArrayLike | None = None,
        box_ids: Collection[BoxId] | None = None,
    ) -> list[Face]:
        """`follow`, then `look_around`."""
        with blas_on_this_thread():  # as in `Monitor`: more threads only spin, and round the networks differently
            self.follow(frame, time_s, boxes, box_ids)
            self.look_around(frame)
        return self.faces

    def follow(
        self, frame: Frame, time_s: float, boxes: ArrayLike | None = None, box_ids: Collection[BoxId] | None = None
    ) -> None:
        """Do what the next frame needs at once. `boxes`, rows of x, y, width and height, replace detection."""
        if not math.isfinite(time_s):
            raise InputError(f"time_s is {time_s!r}; pass the frame's capture time as a finite number of seconds")
        boxed = faces_of_boxes(boxes, frame, box_ids)
        if (frame.width, frame.height) != self._size:
            self._resize(frame.width, frame.height)
        self._clock_s += min(max(time_s - self._time_s, 1e-3), 1.0)
        self._time_s = time_s
        self._align(frame)
        if boxed is not None:
            self._take_boxes(boxed)
        for track in self._tracks:
            if track.needs_check(self._is_crowded(track)):
                self._check(frame, track)
        self._end(self._finished(frame))
        self._admit(frame)

    def look_around(self, frame: Frame) -> None:
        """Do what may wait for a frame with time to spare: a routine check, and a share of the search."""
        if due := next((track for track in self._tracks if track.is_due_a_check), None):
            self._check(frame, due)
        elapsed_s, self._searched_s = min(self._clock_s - self._searched_s, 1.0), self._clock_s
        if not self._has_boxes:
            self._waiting.check_one(lambda face: self._find_again(frame, face), self._clock_s)
            self._look_for_more(frame, elapsed_s)
            self._admit(frame)

    def _resize(self, width: int, height: int) -> None:
        """An adaptive stream shows the same scene at another scale. A frame of another shape shows another scene."""
        if self._size[0] and abs(width * self._size[1] / (height * self._size[0]) - 1) < _SAME_SHAPE:
            self._waiting.rescale(scale := width / self._size[0])
            for track in self._tracks:
                track.rescale(scale)
            self._search = None
        else:
            self.reset()
        self._size = width, height

    def _align(self, frame: Frame) -> None:
        poses = {track: track.predict(self._clock_s) for track in self._tracks if track.visible}
        pictures = iter(patches(frame, list(poses.values())) if poses else ())
        for track in self._tracks:
            if track in poses:
                track.follow(frame, self._clock_s, poses[track], next(pictures))
            else:
                track.wait(self._clock_s)
        for face, track in itertools.product(self._waiting.faces, self._tracks):
            if track.face.separation(face) < _OVERLAP:
                track.crowded_s = self._clock_s
        for first, second in itertools.combinations(self._tracks, 2):
            if first.face.separation(second.face) < _OVERLAP:
                for track, other in ((first, second), (second, first)):
                    if other.visible:
                        track.crowded_s = self._clock_s

    def _is_crowded(self, track: Track) -> bool:
        return self._clock_s - track.crowded_s < _CROWDED_HOLD_S

    @property
    def _has_boxes(self) -> bool:
        return self._clock_s - self._boxed_s <= _BOXES_HOLD_S

    def _is_in_region(self, face: Face) -> bool:
        return self._region.holds(face.centre, *self._size)

    def _visible_faces(self, but: Track | None = None) -> list[Face]:
        return [track.face for track in self._tracks if track.visible and track is not but]

    def _check(self, frame: Frame, track: Track) -> None:
        """Is there still a face, and is it the same person's?"""
        crowded = self._is_crowded(track)
        found = locate(frame, track.expected) if track.by_network else self._from_source(frame, track)
        if found is None and track.by_network and track.is_unchanged and not crowded:
            track.put_off_check()  # the network wavers on a hard face, such as one half in shadow
            return
        if found is None:
            track.hide(None)
            nearby = self._nearby(frame, track)
            if (
                not any(self._resume(frame, track, *self._refined(frame, face)) for face in nearby)
                and not self._has_boxes
            ):
                track.stranger = next(iter(nearby), None)
            return
        if track.state is State.FOLLOWED and found.offset(track.expected) < _SLIPPED:
            view = view_of(frame, found)
            crept = found.offset(track.expected) > _JOLTED and track.likeness.has_other_tint(view, self._clock_s)
            if self._is_like(track, view) if crowded else not crept:
                track.vouch(frame, found)
                if not crowded:
                    track.likeness.add(view, self._clock_s)
                return
        elif self._resume(frame, track, found, track.by_network):
            return
        track.hide(found if found.is_clear_of(self._visible_faces(but=track)) else None)

    def _is_like(self, track: Track, view: Floats) -> bool:
        distance = track.likeness.distance(view)
        others = (other.likeness.distance(view) for other in self._tracks if other is not track)
        return (
            distance < SAME_PERSON
            and all(other >= _BETTER_LIKENESS * distance for other in others)
            and not track.likeness.has_other_tint(view, self._clock_s)
        )

    def _resume(self, frame: Frame, track: Track, face: Face, by_network: bool) -> bool:
        free = all(face.separation(other) > _SAME_PLACE for other in self._visible_faces(but=track))
        if not (free and self._is_like(track, view := view_of(frame, face))):
            return False
        if track.visible and not self._is_crowded(track):
            track.likeness.add(view, self._clock_s)
        track.resume(frame, face, by_network)
        return True

    def _refined(self, frame: Frame, face: Face) -> tuple[Face, bool]:
        """The network's square if it sees this face, so that all detectors give the same crops, and whether it did."""
        seen = locate(frame, face)
        if not seen and not face.roll_rad:  # a box does not say which way up its face is
            turned = (confirm(frame, replace(face, roll_rad=roll), roll) for roll in QUARTER_TURNS_RAD[1:])
            seen = next(filter(None, turned), None)
        return (seen, True) if seen and seen.separation(face) < _SAME_SQUARE else (face, False)

    def _from_source(self, frame: Frame, track: Track) -> Face | None:
        """Where the caller or the detector puts a face that the network does not see."""
        if not self._has_boxes:
            return self._detect_at(frame, track.face)
        if track.box is None or self._clock_s - track.boxed_s > _BOXES_HOLD_S:
            return None
        # A box that repeats or lags says that there is a face, but not where.
        box = replace(track.box, roll_rad=track.face.roll_rad)
        is_stale = not track.box_moved or box.offset(track.face) >= _SLIPPED
        return track.face if track.state is State.FOLLOWED and is_stale and not track.is_blank else box

    def _find_again(self, frame: Frame, face: Face) -> Face | None:
        found = locate(frame, face) or self._detect_at(frame, face)
        return found if found and self._is_in_region(found) else None

    def _detect_at(self, frame: Frame, face: Face) -> Face | None:
        near = [found for found in self._detect(frame, Region.around(face, 0.5)) if found.separation(face) < _OVERLAP]
        return min(near, key=face.separation, default=None)

    def _nearby(self, frame: Frame, track: Track) -> list[Face]:
        if self._has_boxes:
            return [track.box] if track.box else []
        region = replace(Region.around(track.face, _RETURN_REACH), known=tuple(self._visible_faces()))
        return [face for face in self._detect(frame, region) if face.separation(track.face) < _RETURN_REACH]

    def _detect(self, frame: Frame, region: Region) -> list[Face]:
        with self._timed("detect"):
            return self._detector.detect(frame, region) if self._detector else []

    def _finished(self, frame: Frame) -> set[Track]:
        ended = {
            track
            for track in self._tracks
            if self._clock_s - track.seen_s > LONGEST_LOSS_S
            or (track.state is State.DISPLACED and self._clock_s - track.displaced_s > _STRANGER_S)
            or track.likeness.is_estranged
            or not track.face.is_inside(*self._size)
            or not self._region.holds(track.face.centre, *self._size, _REGION_SLACK * track.face.size_px)
        }
        suspects = [track for track in self._tracks if track.visible and (track.surprised or self._is_crowded(track))]
        for track, other in itertools.product(suspects, self._tracks):
            if other is track or not other.visible:
                continue
            separation = track.face.separation(other.face)
            may_have_swapped = track.surprised and (other.surprised or separation < _RETURN_REACH)
            if separation < _SAME_PLACE / 2 or (may_have_swapped and other.suits_better(frame, track)):  # lookalikes
                ended |= {track, other}
        return ended

    def _end(self, ended: Iterable[Track]) -> None:
        for track in ended:
            self._tracks.remove(track)
            del self._tries[track]
            self._search = None  # whoever is there now should be found soon

    def _take_boxes(self, boxes: list[Face]) -> None:
        """Give each track its box, and let the other boxes wait for a place."""
        self._boxed_s = self._clock_s
        pairs = pair_boxes([(track.face, track.box) for track in self._tracks], boxes)
        spare = [box for index, box in enumerate(boxes) if index not in pairs.values()]
        ended = []
        for number, track in enumerate(self._tracks):
            if number in pairs:
                box = boxes[pairs[number]]
                track.box, track.box_moved, track.boxed_s = box, box != track.box, self._clock_s
                if track.face.box_id is None and box.box_id is not None:
                    track.face = replace(track.face, box_id=box.box_id)
            elif not track.face.is_clear_of(box for box in spare if box.box_id is not None) or (
                track.visible and self._clock_s - track.boxed_s > _UNBOXED_S
            ):
                ended.append(track)
        self._end(ended)
        followed = self.faces
        self._waiting.replace_with(
            [box for box in spare if box.is_clear_of(followed) and self._is_in_region(box)], self._clock_s
        )

    def _look_for_more(self, frame: Frame, elapsed_s: float) -> None:
        if not self._detector:
            return
        self._search = self._search or Search(*self._size, self._region, self._detector.rolls_rad)
        for region in self._search.due(frame, elapsed_s, self.faces):
            known = *self.faces, *self._waiting.faces
            for face in filter(self._is_in_region, self._detect(frame, replace(region, known=known))):
                hidden = (t for t in self._tracks if not t.visible and face.separation(t.face) < _RETURN_REACH)
                if not any(self._resume(frame, track, *self._refined(frame, face)) for track in hidden):
                    self._waiting.add(face, self._clock_s)

    def _admit(self, frame: Frame) -> None:
        while len(self._tracks) < self._max_faces and self._waiting.faces:
            waiter = self._waiting.pop(self._clock_s)
            face, by_network = self._refined(frame, waiter.face)
            is_there = by_network or self._has_boxes or waiter.checked_s == self._clock_s
            if is_there and face.is_clear_of(self.faces):
                face = replace(face, face_id=next(self._ids), box_id=waiter.face.box_id)
                self._tracks.append(Track(frame, face, self._clock_s, by_network))
                self._tracks[-1].box = waiter.face if self._has_boxes else None
                self._tries[self._tracks[-1]] = waiter.tries
