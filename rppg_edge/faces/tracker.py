"""Follows every face in a stream under a stable id."""

import itertools
import math
import os
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from rppg_edge.errors import InputError
from rppg_edge.faces.boxes import faces_of_boxes
from rppg_edge.faces.detectors import open_detector
from rppg_edge.faces.detectors.base import is_clear
from rppg_edge.faces.detectors.symmetry import straighten
from rppg_edge.faces.face import Face
from rppg_edge.faces.scanner import Scanner
from rppg_edge.faces.track import Track
from rppg_edge.frames import Frame

_HIDDEN_S = 1.5  # the longest occlusion that keeps its id
_UNCONFIRMED_S = 10.0
_UNBOXED_S = 1.0
_BOXES_HOLD_S = 2.0  # a caller's detector often skips frames
_OVERLAP = 0.7  # the separation under which one face covers another
_BOX_REACH = 1.5  # how far a caller's box may lag behind its face


class FaceTracker:
    """An id is never reused, and a track ends whenever it might have passed to another person."""

    def __init__(self, detector: str | os.PathLike[str] = "cascade", max_faces: int = 4) -> None:
        if not isinstance(max_faces, int | np.integer) or max_faces < 1:
            raise InputError(f"max_faces is {max_faces!r}; pass a whole number, 1 or more")
        self._detector = open_detector(detector)
        self._max_faces = max_faces
        self._ids = itertools.count()
        self.reset()

    def reset(self) -> None:
        """Forget every face, as at the start of a new source."""
        self._tracks: list[Track] = []
        self._scanner: Scanner | None = None
        self._size = 0, 0
        self._time_s = math.inf
        self._clock_s = 0.0  # stream time without its jumps
        self._boxed_s = -math.inf

    def update(self, frame: Frame, time_s: float, boxes: ArrayLike | None = None) -> list[Face]:
        """The faces in the next frame, oldest first. `boxes`, rows of x, y, width and height, replace detection."""
        if not math.isfinite(time_s):
            raise InputError(f"time_s is {time_s!r}; pass the frame's capture time as a finite number of seconds")
        boxed = None if boxes is None else faces_of_boxes(boxes, frame)
        if (frame.width, frame.height) != self._size:
            self.reset()
            self._size = frame.width, frame.height
        elapsed_s = min(max(time_s - self._time_s, 1e-3), 1.0)
        self._time_s = time_s
        self._clock_s += elapsed_s

        self._follow(frame)
        found = []
        if boxed is not None:
            self._boxed_s = self._clock_s
            found = self._take_boxes(frame, boxed)
        elif self._clock_s - self._boxed_s > _BOXES_HOLD_S:
            found = self._detect(frame, elapsed_s)
        self._tracks += [Track(next(self._ids), frame, face, self._clock_s) for face in found]
        return [track.face for track in self._tracks]

    def _follow(self, frame: Frame) -> None:
        before = [track.face for track in self._tracks]
        for track in self._tracks:
            track.follow(frame, self._clock_s)
        ended = {
            track
            for track in self._tracks
            if self._clock_s - track.seen_s > _HIDDEN_S
            or self._clock_s - track.confirmed_s > _UNCONFIRMED_S
            or not track.face.is_inside(*self._size)
        }
        for (track, _), (other, other_before) in itertools.permutations(zip(self._tracks, before, strict=True), 2):
            # Of two that overlap, only one that is plainly in front goes on.
            in_front = track.visible and (not other.visible or track.mismatch < 0.5 * other.mismatch)
            if track.face.separation(other.face) < _OVERLAP and not in_front:
                ended.add(track)
            if track.face.separation(other_before) < 0.5 * _OVERLAP:  # it leapt to where another was
                ended.add(track)
            if track.visible and track.surprised and other.suits_better(frame, track):  # lookalikes swapped
                ended |= {track, other}
        self._end(ended)

    def _end(self, ended: set[Track]) -> None:
        if not ended:
            return
        for track in self._tracks:
            if track in ended and self._scanner:
                self._scanner.revisit(track.face)
        self._tracks = [track for track in self._tracks if track not in ended]

    def _detect(self, frame: Frame, elapsed_s: float) -> list[Face]:
        due = [track for track in self._tracks if track.wants_check(self._clock_s)]
        if due:  # one a frame, to keep the worst frame short
            track = min(due, key=lambda track: track.checked_s)
            track.check(frame, self._detector.confirm(frame, track.face, known=True), self._clock_s)
        wanted = self._max_faces - len(self._tracks)
        if not wanted:
            return []
        self._scanner = self._scanner or Scanner(self._detector, *self._size)
        return self._scanner.scan(frame, self._clock_s, elapsed_s, [track.face for track in self._tracks], wanted)

    def _take_boxes(self, frame: Frame, boxes: list[Face]) -> list[Face]:
        """Give each track its box, and return faces for the boxes that are left."""
        pairs = sorted(
            (0.0 if box == track.box else box.separation(track.face), number, index)
            for number, track in enumerate(self._tracks)
            for index, box in enumerate(boxes)
        )
        free_tracks, free_boxes = dict(enumerate(self._tracks)), dict(enumerate(boxes))
        for separation, number, index in pairs:
            if separation < _BOX_REACH and number in free_tracks and index in free_boxes:
                self._vouch(frame, free_tracks.pop(number), free_boxes.pop(index))
        self._end({track for track in free_tracks.values() if self._clock_s - track.boxed_s > _UNBOXED_S})

        known = [track.face for track in self._tracks]
        found: list[Face] = []
        for box in free_boxes.values():
            if len(known + found) < self._max_faces and is_clear(box, known + found):
                found.append(replace(box, roll_rad=straighten(frame, box)[0].roll_rad))
        return found

    def _vouch(self, frame: Frame, track: Track, box: Face) -> None:
        repeated = box == track.box
        track.take_box(box, self._clock_s)
        if not track.wants_check(self._clock_s):
            return
        face = track.face  # a repeated box may be stale: it says that there is a face, but not where
        if not repeated:
            face = replace(box, roll_rad=straighten(frame, face)[0].roll_rad)
        track.check(frame, face, self._clock_s)
