"""Faces that have been seen but have no place among those followed."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from rppg_edge.faces.face import Face

_LEAST_PATIENCE_S, _LONGEST_PATIENCE_S = 0.15, 1.0  # between looks. One who moves may be about to cross a track
_STILL = 0.05  # in face sizes
_REST_S = 20.0  # for each time that a face gave way: about two tries at reading a pulse
_MOST_FACES = 1024


@dataclass(eq=False)
class Waiter:
    face: Face
    since_s: float
    checked_s: float
    tries: int = 0
    patience_s: float = _LEAST_PATIENCE_S


class WaitingList:
    def __init__(self) -> None:
        self._waiters: list[Waiter] = []

    @property
    def faces(self) -> list[Face]:
        return [waiter.face for waiter in self._waiters]

    def add(self, face: Face, time_s: float, tries: int = 0) -> None:
        if len(self._waiters) < _MOST_FACES:
            self._waiters.append(Waiter(replace(face, face_id=-1, visible=True), time_s, time_s, tries))

    def replace_with(self, faces: list[Face], time_s: float) -> None:
        """These are all who wait now. One that waited before keeps its turn."""
        before, self._waiters = self._waiters, []
        for face in faces:
            same = next((waiter for waiter in before if _is_same(waiter.face, face)), None)
            if same:
                before.remove(same)
            self.add(face, same.since_s if same else time_s, same.tries if same else 0)
            self._waiters[-1].checked_s = time_s

    def rescale(self, scale: float) -> None:
        for waiter in self._waiters:
            waiter.face = waiter.face.scaled(scale)

    def check_one(self, find: Callable[[Face], Face | None], time_s: float) -> None:
        """Look for the face that is most overdue, if any, and drop it if it has left."""
        waiter = min(self._waiters, key=lambda waiter: waiter.checked_s + waiter.patience_s, default=None)
        if waiter and time_s >= waiter.checked_s + waiter.patience_s:
            self._waiters.remove(waiter)
            if (found := find(waiter.face)) and found.is_clear_of(self.faces):
                is_still = found.separation(waiter.face) < _STILL
                waiter.patience_s = min(2 * waiter.patience_s, _LONGEST_PATIENCE_S) if is_still else _LEAST_PATIENCE_S
                self._waiters.append(replace(waiter, face=replace(found, face_id=-1), checked_s=time_s))

    def count_rested(self, time_s: float) -> int:
        return sum(time_s >= waiter.since_s + waiter.tries * _REST_S for waiter in self._waiters)

    def pop(self, time_s: float) -> Waiter:
        """Of those that have rested: the least tried, then a newcomer or the longest waiting, then the largest."""

        def turn(waiter: Waiter) -> tuple[float, ...]:
            resting = time_s < waiter.since_s + waiter.tries * _REST_S
            return resting, waiter.tries, waiter.since_s if waiter.tries else -waiter.since_s, -waiter.face.size_px

        waiter = min(self._waiters, key=turn)
        self._waiters.remove(waiter)
        return waiter


def _is_same(before: Face, now: Face) -> bool:
    return before.box_id == now.box_id and (now.box_id is not None or before.separation(now) < 0.5)
