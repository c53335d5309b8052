"""Whether a camera's picture has stopped changing.

Each face is watched by itself, so that a clock in a corner does not hide a freeze. A single change is no sign of life,
since an encoder draws even a frozen picture a little differently at each keyframe.
"""

import math
from collections import deque
from collections.abc import Sequence

import cv2
import numpy as np

from rppg_edge.faces.face import Face
from rppg_edge.frames import Frame
from rppg_edge.support.arrays import Pixels

_LOOK_EVERY_S = 0.19
_LIVE_RUN = 3  # looks in a row that have changed. Real faces at 76 kbit/s changed at every look
_STALLED_S = 1.5  # with the wait for a look at each end, under 2 s
_FROZEN_S = 9.5  # a codec may repeat a still person exactly until its next keyframe
# In x264's keyframes of a frozen picture, a face changed by up to 2 levels. Such changes put off the verdict this long.
_REDRAWN_CHANGE, _REDRAWN_S = 2.5, 30.0
_SIDE, _SPAN = 16, 0.8  # of a face's patch, in samples and in face sizes
_SLACK = 0.3  # in face sizes: the patch stays put in the frame until the face has moved this far
_LEAST_CHANGE = 0.07  # in mean levels. An encoder goes on touching up a frozen face by about 0.04
_MOST_OVERLAY_SHARE = 0.1  # of the scene's points
_REMEMBERED = 16  # pictures. Keyframes of a frozen picture may come round to an earlier one


class _Life:
    """When something last changed steadily."""

    def __init__(self, time_s: float) -> None:
        self.live_s, self._run = time_s, _LIVE_RUN

    def note(self, changed: bool, time_s: float) -> None:
        self._run = self._run + 1 if changed else 0
        if self._run >= _LIVE_RUN:
            self.live_s = time_s


class _Patch(_Life):
    def __init__(self, face: Face, time_s: float) -> None:
        super().__init__(time_s)
        self.anchor = face
        self._new_s = self._moved_s = time_s  # when it last showed a new picture, and one that is more than redrawn
        self._pictures: deque[Pixels] = deque(maxlen=_REMEMBERED)

    @property
    def frozen_from_s(self) -> float:
        return min(self._new_s + _FROZEN_S, self._moved_s + _REDRAWN_S)

    def look(self, picture: Pixels, time_s: float) -> None:
        changes = (cv2.norm(picture, earlier, cv2.NORM_L1) / picture.size for earlier in self._pictures)
        change = next(changes, math.inf)
        self.note(change > _LEAST_CHANGE, time_s)
        if change > _LEAST_CHANGE:
            if self.live_s == time_s or change > _REDRAWN_CHANGE:
                self._new_s = self._moved_s = time_s
            elif min(changes, default=math.inf) > _LEAST_CHANGE:
                self._new_s = time_s
            self._pictures.appendleft(picture)


class FreezeWatch:
    """One for each camera."""

    def __init__(self) -> None:
        self._patches: dict[int, _Patch] = {}
        self._scene, self._points = _Life(0.0), np.empty(0, np.uint8)
        self._looked_s = -math.inf

    def update(self, frame: Frame, faces: Sequence[Face], time_s: float) -> None:
        if abs(time_s - self._looked_s) < _LOOK_EVERY_S:
            return
        self._looked_s, visible = time_s, [face for face in faces if face.visible]
        self._patches = {face.face_id: self._patches.get(face.face_id) or _Patch(face, time_s) for face in visible}
        if not visible:
            return
        patches = self._patches.values()
        for face, patch in zip(visible, patches, strict=True):
            if face.offset(patch.anchor) > _SLACK:
                patch.anchor = face
        grids = [(patch.anchor.centre, patch.anchor.axis * (_SPAN / _SIDE)) for patch in patches]
        for patch, picture in zip(patches, frame.sampler.gray(grids, _SIDE, _SIDE), strict=True):
            patch.look(picture, time_s)
        if any(patch.live_s == time_s for patch in patches):
            self._scene.live_s = time_s
        else:  # a poster does not change either
            before, self._points = self._points, frame.sampler.scene_points()
            changed = before.shape == self._points.shape and (before != self._points).mean() > _MOST_OVERLAY_SHARE
            self._scene.note(bool(changed), time_s)

    def is_stalled(self, face_id: int) -> bool:
        """Whether this face has stopped changing, so that nothing can be read from it."""
        return face_id in self._patches and self._looked_s - self._patches[face_id].live_s >= _STALLED_S

    @property
    def is_frozen(self) -> bool:
        """Whether the whole picture has stood still for too long to be a still person's."""
        faces_s = max((patch.frozen_from_s for patch in self._patches.values()), default=math.inf)
        return self._looked_s >= max(faces_s, self._scene.live_s + _FROZEN_S)
