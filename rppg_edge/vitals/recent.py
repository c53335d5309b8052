"""Keeps what one face's stream has shown lately, and cuts windows from it."""

import cv2
import numpy as np

from rppg_edge.engines.manifest import Manifest
from rppg_edge.support.arrays import Flags, Floats
from rppg_edge.vitals import policy
from rppg_edge.vitals.context import CELLS, CHANGED, CONTEXT_SIZE, FRAME_INTERVAL, GRID, POSE
from rppg_edge.vitals.gaps import usable
from rppg_edge.vitals.places import HEAD_PX, Patches, skin_weights
from rppg_edge.vitals.trace import CoarseTrace, Trace
from rppg_edge.vitals.window import Window

_EARLIER_S = 20.0
_FEWEST_ROOM_CELLS = 6
_PATCHES_HZ = 15.0  # over four samples for the fastest beat


class Recent:
    def __init__(self, manifest: Manifest, frame_size_px: tuple[int, int]) -> None:
        self._spec = spec = manifest.spec
        self._is_sized = policy.UNIT_PULSE.keys() <= manifest.calibration.keys()
        self._count, self._earlier = (round(s * spec.frame_rate_hz) for s in (policy.LONGEST_WINDOW_S, _EARLIER_S))
        kept = self._count + spec.delay_frames + 2 * spec.step_frames
        self._stride = max(1, int(spec.frame_rate_hz / _PATCHES_HZ))
        self._patches = CoarseTrace(kept, self._stride, 3 * (HEAD_PX**2 + GRID[0] * GRID[1]))
        self._context = Trace(kept, CONTEXT_SIZE)
        self._head: Floats | None = None  # the newest
        self._skin_rgb, self._unrest = Trace(kept, 3), Trace(kept)
        self._pulse, self._seen = Trace(kept + self._earlier), Trace(kept + self._earlier)
        self._weights = skin_weights(HEAD_PX, spec.crop_margin)
        self.newest_s = 0.0
        rows, columns = np.indices(GRID).reshape(2, -1) + 0.5
        self._cells_px = columns * frame_size_px[0] / GRID[1] + 1j * rows * frame_size_px[1] / GRID[0]

    @property
    def answered(self) -> int:
        """The samples that the model has answered for."""
        return self._pulse.total - self._spec.delay_frames

    def add_frames(self, heads: Floats, contexts: Floats, newest_s: float, seen: Flags) -> None:
        rows = heads.reshape(len(heads), -1)
        before = rows[min(1, len(rows) - 1)] if self._head is None else self._head
        changes = [cv2.norm(earlier, row, cv2.NORM_L1) for earlier, row in zip([before, *rows], rows, strict=False)]
        self._unrest.extend(np.array(changes) / rows.shape[1])
        self._head = rows[-1].copy()
        self._patches.extend(np.concatenate([rows, contexts[:, CELLS]], 1))
        self._skin_rgb.extend(self._weights @ heads)
        self._context.extend(contexts)
        self._seen.extend(seen)
        self.newest_s = newest_s

    def add_pulse(self, pulse: Floats) -> None:
        """What lies past the last frame, when a stream is flushed, is dropped."""
        self._pulse.extend(pulse[: self._context.total - self.answered])

    def picture(self, face_px: float) -> policy.Picture:
        if self._head is None:
            return policy.Picture(face_px, policy.GOOD.level, 0)
        green = self._head[1::3]
        return policy.Picture(
            face_px, float(self._weights @ green), float(self._weights @ (green > policy.CLIPPED_LEVEL))
        )

    def window(self) -> Window | None:
        """None until enough of it has been seen."""
        rate_hz, behind = self._spec.frame_rate_hz, self._context.total - self.answered
        if self.answered < policy.SHORTEST_WINDOW_S * rate_hz:
            return None
        count, whole = min(self.answered, self._count), min(self.answered, self._count + self._earlier)
        seen = usable(self._seen.latest(count + behind) > 0, rate_hz)[:count]
        if seen.sum() < policy.SHORTEST_WINDOW_S * rate_hz:
            return None
        pulse, context = self._pulse.latest(whole).astype(np.float64), self._context.latest(count, behind)
        pose = context[:, POSE].T.astype(np.float64)
        patches = self._patches.latest(count, behind)
        patches, size_px = patches.reshape(len(patches), -1, 3), pose[2].mean()
        levels = patches[:: 16 // self._stride or 1].mean(0)
        in_room = self._is_far(pose.mean(1)) & policy.follows_light(levels[HEAD_PX**2 :])
        return Window(
            pulse=pulse[-count:],
            earlier=(pulse * self._seen.latest(whole, behind))[:-count],
            is_sized=self._is_sized,
            seen=seen,
            rate_hz=rate_hz,
            end_s=self.newest_s - behind / rate_hz,
            patches=Patches(patches, levels, in_room, seen[:: self._stride][-len(patches) :], rate_hz / self._stride),
            crop_margin=self._spec.crop_margin,
            skin_rgb=self._skin_rgb.latest(count, behind).astype(np.float64),
            unrest=self._unrest.latest(count, behind),
            motion=pose * np.array([[1 / size_px], [1 / size_px], [0.5 / size_px], [0.5]]),
            room=context[:, CELLS][:, 1::3].compress(in_room, 1).sum(1),
            changed=context[:, CHANGED],
            frame_intervals_s=context[:, FRAME_INTERVAL],
        )

    def _is_far(self, pose: Floats) -> Flags:
        """Which of the scene's cells lie away from the head."""
        x_px, y_px, size_px, roll_rad = pose
        offsets = (self._cells_px - complex(x_px, y_px)) / size_px * np.exp(-1j * roll_rad)
        distance = np.hypot(offsets.real, (offsets.imag - 0.1) / 1.4)  # a head is taller than its face, and has a neck
        far: Flags = distance >= min(0.9, np.sort(distance)[-_FEWEST_ROOM_CELLS])
        return far
