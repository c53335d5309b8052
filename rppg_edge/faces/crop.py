"""The pictures that the pulse is read from."""

from collections.abc import Iterable

import numpy as np

from rppg_edge.engines.manifest import StreamSpec
from rppg_edge.faces.face import Face
from rppg_edge.frames import Frame
from rppg_edge.sampling.base import Crop, Grid
from rppg_edge.support.arrays import Floats


def crop_faces(frame: Frame, faces: Iterable[Face], spec: StreamSpec) -> dict[int, Crop]:
    """A model's crop of each visible face, by id. `Monitor` and the training cache both take theirs from here."""
    grids = {face.face_id: _grid(face, spec.crop_px, spec.crop_margin) for face in faces if face.visible}
    return dict(zip(grids, frame.sampler.crops(list(grids.values()), spec.crop_px), strict=True))


def crop_face(frame: Frame, face: Face, crop_px: int, margin: float) -> Floats:
    """The upright square of `margin` face sizes about a face: float32 RGB (crop_px, crop_px, 3), 0 to 255."""
    return np.asarray(frame.sampler.crops([_grid(face, crop_px, margin)], crop_px)[0], np.float32)


def _grid(face: Face, crop_px: int, margin: float) -> Grid:
    return face.centre, face.axis * margin / crop_px
