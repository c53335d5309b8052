"""What the guards and the breathing rate see of a frame besides a face's crop."""

import math
from collections.abc import Sequence

import numpy as np

from rppg_edge.faces.face import Face
from rppg_edge.frames import Frame
from rppg_edge.support.arrays import Floats, Pixels
from rppg_edge.vitals.shoulders import REGIONS, SIDES, Shoulders

GRID = (6, 8)
# The layout of a context.
POSE = slice(0, 4)  # x, y and size in pixels of a frame of the sampler's `size_px`, and roll, unwrapped
SHOULDERS = slice(POSE.stop, POSE.stop + 2 * REGIONS)  # how far each region has moved in x, then in y, in face sizes
BACKDROP = slice(SHOULDERS.stop, SHOULDERS.stop + 2 * SIDES)  # the same for the scene on each side of the head
FRAME_INTERVAL = BACKDROP.stop  # seconds since the frame before
CHANGED = FRAME_INTERVAL + 1  # the share of the scene's points that differ from that frame, which keyframes raise
CELLS = slice(CHANGED + 1, CHANGED + 1 + GRID[0] * GRID[1] * 3)  # the scene's colours
CONTEXT_SIZE = CELLS.stop
# Every second frame at 30 fps. Holding a sample that long takes 6% from a flicker of 200 a minute.
_SCENE_PERIOD_S = 0.045


class ContextSampler:
    """One for each camera. A context is a new float32 (CONTEXT_SIZE,), which may be interpolated or held."""

    def __init__(self) -> None:
        self._shoulders: dict[int, Shoulders] = {}
        self._rolls_rad: dict[int, float] = {}
        self._time_s = self._cells_s = -np.inf
        self._with_cells: Floats = np.zeros(CONTEXT_SIZE, np.float32)  # each context starts as a copy
        self._points: Pixels = np.empty(0, np.uint8)
        self.size_px = 0, 0  # of the frames when the faces came, so that a new resolution does not seem to move them

    def sample(self, frame: Frame, faces: Sequence[Face], time_s: float) -> dict[int, Floats]:
        """The context of each visible face, by its id. Call it once a frame, with every face being followed."""
        if [face.face_id for face in faces] != list(self._shoulders):
            self._regroup(frame, faces)
        interval_s, self._time_s = min(abs(time_s - self._time_s), 1.0), time_s
        before, self._points = self._points, frame.sampler.scene_points()
        if abs(time_s - self._cells_s) >= _SCENE_PERIOD_S:
            self._with_cells[CELLS], self._cells_s = frame.sampler.scene_cells(self._points).ravel(), time_s
        changed = np.count_nonzero(before != self._points) / before.size if before.shape == self._points.shape else 1.0
        scale, contexts = self.size_px[0] / frame.width, {}
        for face in faces:
            if face.visible:
                # An upside-down face sways between half a turn one way and the other.
                roll_rad = self._rolls_rad[face.face_id]
                roll_rad = self._rolls_rad[face.face_id] = roll_rad + math.remainder(face.roll_rad - roll_rad, math.tau)
                pose = face.x_px * scale, face.y_px * scale, face.size_px * scale, roll_rad
                shoulders, backdrop = self._shoulders[face.face_id].follow(frame, face, time_s)
                context = contexts[face.face_id] = self._with_cells.copy()
                context[: CELLS.start] = *pose, *shoulders, *backdrop, interval_s, changed
        return contexts

    def _regroup(self, frame: Frame, faces: Sequence[Face]) -> None:
        if not any(face.face_id in self._shoulders for face in faces):
            self.size_px = frame.width, frame.height
        self._shoulders = {face.face_id: self._shoulders.get(face.face_id) or Shoulders() for face in faces}
        self._rolls_rad = {face.face_id: self._rolls_rad.get(face.face_id, 0.0) for face in faces}
