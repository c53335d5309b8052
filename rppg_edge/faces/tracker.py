"""Follows every face in a stream under a stable id."""

import itertools
import os

import numpy as np
from numpy.typing import ArrayLike

from rppg_edge.faces.detectors import open_detector
from rppg_edge.faces.detectors.base import OVERLAP, is_clear
from rppg_edge.faces.face import Face
from rppg_edge.faces.scanner import Scanner
from rppg_edge.faces.track import Track
from rppg_edge.frames import Frame

_HIDDEN_S = 1.5


class FaceTracker:
    def __init__(self, detector: str | os.PathLike[str] = "cascade", max_faces: int = 4) -> None:
        self._detector = open_detector(detector)
        self._max_faces = max_faces
        self._ids = itertools.count()
        self.reset()

    def reset(self) -> None:
        self._tracks: list[Track] = []
        self._scanner: Scanner | None = None
        self._size = 0, 0
        self._time_s = 0.0

    def update(self, frame: Frame, time_s: float, boxes: ArrayLike | None = None) -> list[Face]:
        elapsed_s = time_s - self._time_s
        if (frame.width, frame.height) != self._size or not 0 <= elapsed_s <= _HIDDEN_S:
            self.reset()
            elapsed_s = 0.0
        self._size, self._time_s = (frame.width, frame.height), time_s
        for track in self._tracks:
            track.follow(frame, time_s)
        kept: list[Track] = []
        for track in sorted(self._tracks, key=lambda track: track.mismatch):
            if time_s - track.seen_s < _HIDDEN_S and all(track.face.separation(k.face) > OVERLAP for k in kept):
                kept.append(track)
        self._tracks = sorted(kept, key=lambda track: track.face_id)
        known = [track.face for track in self._tracks]
        if boxes is None:
            for track in self._tracks:
                if track.visible and time_s - track.checked_s > (0.25 if track.is_stale else 2.0):
                    track.checked_s = time_s
                    if face := self._detector.confirm(frame, track.face, known=True):
                        track.confirm(frame, face, time_s)
            self._scanner = self._scanner or Scanner(self._detector, *self._size)
            found = self._scanner.scan(frame, elapsed_s, known) if len(known) < self._max_faces else []
        else:
            found = [Face(0, x + w / 2, y + h / 2, (w + h) / 2) for x, y, w, h in np.reshape(boxes, (-1, 4)).tolist()]
            for track, face in itertools.product(self._tracks, found):
                if track.visible and track.face.separation(face) < 0.4:
                    track.confirm(frame, face, time_s)
        for face in found:
            if len(self._tracks) < self._max_faces and is_clear(face, known):
                self._tracks.append(Track(next(self._ids), frame, face, time_s))
        return [track.face for track in self._tracks]
