"""Where a scene has changed, so that the search can look there first."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rppg_edge.faces.detectors.base import Region
from rppg_edge.faces.face import Face
from rppg_edge.frames import Frame
from rppg_edge.sampling.base import SCENE_POINTS
from rppg_edge.support.arrays import Floats, median

# A point has changed if it differs by this many levels and this share of its own, and by far more than most points do.
_LEAST_LEVELS, _LEAST_SHARE, _NOISE_MULTIPLE = 3.0, 0.15, 7.0
# A point that has been changing for this long lately, as on a television, is no news.
_RESTLESS_S, _MEMORY_S = 1.5, 8.0
_HEAD_HALF_WIDTH, _BODY_HALF_WIDTH, _CROWN, _CHIN = 0.95, 1.9, 1.2, 0.4  # in face sizes from a face's centre


class SceneChanges:
    """Watches the scene's points on behalf of some regions."""

    def __init__(self, width: int, height: int, regions: Sequence[Region]) -> None:
        self._regions, (columns, rows) = regions, SCENE_POINTS
        self._places = (np.arange(columns) * width / columns + 1j * np.arange(rows)[:, None] * height / rows).ravel()
        centres = np.array([region.centre for region in regions])[:, None]
        sides_px = np.array([(region.width_px, region.height_px, region.face_px) for region in regions]).reshape(-1, 3)
        across_px, down_px, face_px = sides_px.T[..., None]
        offsets = self._places - centres
        inside = (2 * abs(offsets.real) < across_px + face_px) & (2 * abs(offsets.imag) < down_px + face_px)
        self._areas = (inside * (width * height / len(self._places) / face_px**2)).T.astype(np.float32)
        self._levels: Floats | None = None  # of each point, when it last changed
        self._restless_s = np.zeros(len(self._places), np.float32)
        self._changed_s = np.full(len(self._places), -np.inf)

    def update(self, frame: Frame, time_s: float, elapsed_s: float, known: Sequence[Face]) -> tuple[Floats, Floats]:
        """For each region, in its squared face sizes: the area that has just changed, and how much of that is news.

        The known people may move as they like, and so may the exposure, which most points share.
        """
        levels = frame.planes[0].gray(frame.sampler.scene_points()).ravel().astype(np.float32)
        before = levels if self._levels is None else self._levels
        before *= median((levels[::7] + 1) / (before[::7] + 1))
        difference = np.abs(levels - before)
        noise = _NOISE_MULTIPLE * median(difference[::7])
        changed = np.flatnonzero(difference > np.maximum(_LEAST_SHARE * levels + _LEAST_LEVELS, noise))
        before[changed], self._levels = levels[changed], before
        self._restless_s *= math.exp(-elapsed_s / _MEMORY_S)
        self._restless_s[changed] += elapsed_s
        if known and len(changed):
            centres, axes = np.array([(face.centre, face.axis) for face in known]).T[..., None]
            places = (self._places[changed] - centres) / axes
            half_width = np.where(places.imag > _CHIN, _BODY_HALF_WIDTH, _HEAD_HALF_WIDTH * (places.imag > -_CROWN))
            changed = changed[(abs(places.real) >= half_width).all(0)]
        areas, self._changed_s[changed] = self._areas[changed], time_s
        return areas.sum(0), areas[self._restless_s[changed] < _RESTLESS_S].sum(0)

    def changed_part(self, index: int, since_s: float) -> Region:
        """The part of a region within a face's size of what has changed in it since then. Something must have."""
        region, changed = self._regions[index], np.flatnonzero(self._changed_s > since_s)
        places, reach_px = self._places[changed[self._areas[changed, index] > 0]], region.face_px
        left, top = max(places.real.min() - reach_px, region.x_px), max(places.imag.min() - reach_px, region.y_px)
        right = min(places.real.max() + reach_px, region.x_px + region.width_px)
        bottom = min(places.imag.max() + reach_px, region.y_px + region.height_px)
        return replace(region, x_px=left, y_px=top, width_px=right - left, height_px=bottom - top)
