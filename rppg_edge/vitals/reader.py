"""Keeps what one face's stream has shown lately, and reads vitals from it."""

from dataclasses import replace

import numpy as np

from rppg_edge.arrays import Flags, Floats
from rppg_edge.engines.manifest import Manifest
from rppg_edge.faces.face import Face
from rppg_edge.readings import Reading, Status
from rppg_edge.vitals import policy
from rppg_edge.vitals.context import CONTEXT_SIZE, GRID, POSE
from rppg_edge.vitals.disturbances import Disturbances
from rppg_edge.vitals.evidence import skin_weights
from rppg_edge.vitals.gaps import parts_of, usable
from rppg_edge.vitals.stretch import TrustedStretch
from rppg_edge.vitals.trace import Trace
from rppg_edge.vitals.trust import judge

SMALLEST_FACE_PX = 36
_FEWEST_BACKGROUND_CELLS = 6
# Past the first of each pair nothing is read; past the second, it is the likely reason for a failure.
_DARK_LEVELS = (8, 45)
_CLIPPED_SHARES = (0.9, 0.25)


class VitalsReader:
    def __init__(self, manifest: Manifest, frame_size_px: tuple[int, int]) -> None:
        self._spec = spec = manifest.spec
        self._calibration = manifest.calibration
        self._window = round(policy.LONGEST_WINDOW_S * spec.frame_rate_hz)
        kept = self._window + spec.delay_frames + 2 * spec.step_frames
        self._context, self._skin_rgb, self._pulse = Trace(kept, CONTEXT_SIZE), Trace(kept, 3), Trace(kept)
        self._seen = Trace(kept)
        self._weights = skin_weights(spec.crop_px, spec.crop_margin)
        self._crop: Floats | None = None
        self._newest_s = 0.0
        self._stretch = TrustedStretch(spec.frame_rate_hz)
        rows, columns = np.indices(GRID).reshape(2, -1) + 0.5
        self._cells_px = np.stack([columns * frame_size_px[0] / GRID[1], rows * frame_size_px[1] / GRID[0]], 1)

    def add_frames(self, crops: Floats, contexts: Floats, newest_s: float, seen: Flags | None = None) -> None:
        """Crops (T, pixels, 3) and their contexts, as they go to the model.

        `seen` (T,) is False for a sample that only stands in for a face out of sight. It counts as missing.
        """
        self._seen.extend(np.ones(len(crops)) if seen is None else seen.astype(np.float32))
        self._context.extend(contexts)
        self._skin_rgb.extend(self._weights @ crops)
        self._crop, self._newest_s = crops[-1], newest_s

    def add_pulse(self, pulse: Floats) -> None:
        """The model's output. What lies past the last frame, when a stream is flushed, is dropped."""
        self._pulse.extend(pulse[: self._context.total + self._spec.delay_frames - self._pulse.total])

    def read(self, face: Face, time_s: float) -> Reading:
        left_px, top_px = face.x_px - face.size_px / 2, face.y_px - face.size_px / 2
        box = round(left_px, 1), round(top_px, 1), round(face.size_px, 1), round(face.size_px, 1)
        return replace(self._read(face, time_s), box=box)

    def _read(self, face: Face, time_s: float) -> Reading:
        if face.size_px < SMALLEST_FACE_PX:
            return Reading(face.face_id, time_s, Status.FACE_TOO_SMALL)
        if status := self._exposure_fault(0):
            return Reading(face.face_id, time_s, status)
        rate_hz = self._spec.frame_rate_hz
        known = self._pulse.total - self._spec.delay_frames
        if known < policy.SHORTEST_WINDOW_S * rate_hz:
            return Reading(face.face_id, time_s, Status.WARMING_UP)

        count, behind = min(known, self._window), self._context.total - known
        seen = usable(self._seen.latest(count, behind) > 0, rate_hz)
        if seen.sum() < policy.SHORTEST_WINDOW_S * rate_hz:
            return Reading(face.face_id, time_s, Status.WARMING_UP if known < self._window else Status.TOO_MUCH_MOTION)
        disturbances = self._disturbances(count, behind, seen)
        verdict = judge(self._pulse.latest(count).astype(np.float64), disturbances, self._calibration)
        confidence = round(verdict.confidence, 3)
        if verdict.pulse is None:
            status = disturbances.blame() or verdict.status
            if status is Status.NO_PULSE:
                status = self._exposure_fault(1) or status
            return Reading(face.face_id, time_s, status, confidence=confidence)
        last = parts_of(seen)[-1]
        end_s = self._newest_s - (behind + count - last.stop) / rate_hz
        more = self._stretch.extend(verdict.pulse[last], end_s, verdict.heart_rate_bpm)
        return Reading(face.face_id, time_s, Status.OK, round(verdict.heart_rate_bpm, 2), confidence, **more)

    def _exposure_fault(self, limit: int) -> Status | None:
        if self._crop is None:
            return None
        green = self._crop[:, 1]
        if self._weights @ green < _DARK_LEVELS[limit]:
            return Status.TOO_DARK
        return Status.OVEREXPOSED if self._weights @ (green > 250) > _CLIPPED_SHARES[limit] else None

    def _disturbances(self, count: int, behind: int, seen: Flags) -> Disturbances:
        context = self._context.latest(count, behind)
        pose = context[:, :POSE].T.astype(np.float64)
        x_px, y_px, size_px, _ = pose.mean(1)
        motion = pose * np.array([[1 / size_px], [1 / size_px], [0.5 / size_px], [0.5]])
        # The head is taller than the face's box, and the neck is below it.
        distance = np.hypot(*((self._cells_px - (x_px, y_px + 0.1 * size_px)) / (size_px, 1.4 * size_px)).T)
        far = distance >= min(0.9, np.sort(distance)[-_FEWEST_BACKGROUND_CELLS])
        background = context[:, POSE:].reshape(count, -1, 3).transpose(1, 0, 2)[far]
        skin_rgb = self._skin_rgb.latest(count, behind).astype(np.float64)
        return Disturbances(motion, background, skin_rgb, self._spec.frame_rate_hz, seen)
