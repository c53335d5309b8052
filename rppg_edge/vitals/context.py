"""What the guards see of a frame besides a face's crop."""

from collections.abc import Sequence

import numpy as np

from rppg_edge.arrays import Floats
from rppg_edge.faces.crop import scene_cells
from rppg_edge.faces.face import Face
from rppg_edge.frames import Frame

GRID = (6, 8)
POSE = 4
CONTEXT_SIZE = POSE + GRID[0] * GRID[1] * 3


class ContextSampler:
    """One for each camera. A context is a new float32 (CONTEXT_SIZE,), which may be interpolated or held."""

    def sample(self, frame: Frame, faces: Sequence[Face], time_s: float) -> dict[int, Floats]:
        """The context of each visible face, by its id. Call it once a frame, with every face being followed."""
        contexts: dict[int, Floats] = {}
        cells = scene_cells(frame).ravel()
        for face in faces:
            if face.visible:
                context = contexts[face.face_id] = np.empty(CONTEXT_SIZE, np.float32)
                context[:POSE] = face.x_px, face.y_px, face.size_px, face.roll_rad
                context[POSE:] = cells
        return contexts
