"""One tracked face on its way through an engine."""

from collections import deque

import numpy as np

from rppg_edge.arrays import Floats
from rppg_edge.engines.base import Engine
from rppg_edge.faces.face import Face
from rppg_edge.readings import Reading, Status
from rppg_edge.resampling import LONGEST_GAP_S, Resampler
from rppg_edge.vitals import policy
from rppg_edge.vitals.context import CONTEXT_SIZE
from rppg_edge.vitals.reader import VitalsReader

SLOWEST_FRAME_RATE_HZ = 9.0
_READING_PERIOD_S = 1.0


class FaceStream:
    def __init__(self, engine: Engine, face: Face, time_s: float, origin_s: float, size_px: tuple[int, int]) -> None:
        """Streams that share `origin_s` fill their steps together, so that one engine call serves them all."""
        self.face = face
        self._engine, self._spec, self._origin_s = engine, engine.manifest.spec, origin_s
        self._first_s = self._seen_s = self.read_s = time_s
        self.due_s = time_s + _READING_PERIOD_S
        self._slow_gaps: deque[tuple[float, float]] = deque()  # (end, length) in seconds
        self._start(size_px)

    def _start(self, size_px: tuple[int, int]) -> None:
        self.row = self._engine.open_row()
        self.reader = VitalsReader(self._engine.manifest, size_px)
        self._size_px = size_px
        self._resampler = Resampler(self._spec.frame_rate_hz, self._origin_s)
        self._waiting: list[tuple[float, Floats]] = []
        self._newest: Floats | None = None
        self._aligned = False

    def add(self, crop: Floats, context: Floats, time_s: float, size_px: tuple[int, int]) -> None:
        previous_s, self._seen_s = self._seen_s, time_s
        gap_s = time_s - previous_s
        if gap_s * SLOWEST_FRAME_RATE_HZ > 1:
            # One long gap is a break, after which the face warms up again. Several in a row are a slow camera.
            in_a_row = self._slow_gaps and self._slow_gaps[-1][0] == previous_s
            self._slow_gaps.append((time_s, gap_s if in_a_row else min(gap_s, LONGEST_GAP_S)))
        if gap_s > LONGEST_GAP_S or size_px != self._size_px:
            self.close()
            self._start(size_px)
        for sample_s, values in self._resampler.push(np.concatenate([crop.ravel(), context]), time_s):
            if (
                self._aligned
                or round((sample_s - self._origin_s) * self._spec.frame_rate_hz) % self._spec.step_frames == 0
            ):
                self._aligned = True
                self._waiting.append((sample_s, values))

    @property
    def has_step(self) -> bool:
        return len(self._waiting) >= self._spec.step_frames

    def take_step(self) -> Floats:
        spec = self._spec
        taken, self._waiting = self._waiting[: spec.step_frames], self._waiting[spec.step_frames :]
        values = np.array([sample for _, sample in taken])
        crops = np.ascontiguousarray(values[:, :-CONTEXT_SIZE]).reshape(spec.step_frames, -1, 3)
        if real := sum(sample_s <= self._seen_s + 1e-3 for sample_s, _ in taken):
            self.reader.add_frames(crops[:real], values[:real, -CONTEXT_SIZE:], taken[real - 1][0])
        self._newest = taken[-1][1]
        return crops.reshape(spec.step_frames, spec.crop_px, spec.crop_px, 3)

    def pad(self) -> None:
        """Repeat the last frame until the model has answered for it."""
        newest = self._waiting[-1][1] if self._waiting else self._newest
        if newest is not None:
            delay = self._spec.delay_frames
            self._waiting += [(np.inf, newest)] * (delay + -(len(self._waiting) + delay) % self._spec.step_frames)

    def read(self, time_s: float) -> Reading:
        self.read_s = time_s
        self.due_s += _READING_PERIOD_S * max(1, (time_s - self.due_s) // _READING_PERIOD_S + 1)
        while self._slow_gaps and self._slow_gaps[0][0] <= time_s - policy.LONGEST_WINDOW_S:
            self._slow_gaps.popleft()
        if not self.face.visible:
            return Reading(self.face.face_id, time_s, Status.NO_FACE)
        if sum(gap_s for _, gap_s in self._slow_gaps) > 0.25 * min(time_s - self._first_s, policy.LONGEST_WINDOW_S):
            return Reading(self.face.face_id, time_s, Status.FRAME_RATE_TOO_LOW)
        return self.reader.read(self.face, time_s)

    def close(self) -> None:
        self._engine.close_row(self.row)
