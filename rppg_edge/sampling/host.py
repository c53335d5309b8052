"""The sampler of a frame in ordinary memory."""

from collections.abc import Sequence

import cv2
import numpy as np

from rppg_edge.sampling.area import area_means
from rppg_edge.sampling.base import SCENE_GRID, SCENE_POINTS, Crop, Grid
from rppg_edge.sampling.grids import is_packed, plane_samples
from rppg_edge.sampling.planes import Plane, Samples, rgb_matrix
from rppg_edge.sampling.thinning import SUMMED_UP_TO, Thinning, thinnings
from rppg_edge.support.arrays import Floats, Pixels


class HostSampler:
    """See `Sampler`."""

    __slots__ = ("_planes", "_weights")

    def __init__(self, planes: tuple[Plane, ...], matrix: str, full_range: bool) -> None:
        self._planes, channels = planes, "".join([plane.channels for plane in planes])
        self._weights = rgb_matrix(channels, matrix, full_range, planes[0].white)

    def gray(self, grids: Sequence[Grid], width: int, height: int) -> Pixels:
        plane = self._planes[0]
        return plane.gray(plane_samples(plane, grids, width, height)).reshape(-1, height, width)

    def colour(self, grids: Sequence[Grid], width: int, height: int) -> Floats:
        samples = _merged([plane_samples(plane, grids, width, height) for plane in self._planes])
        return self._rgb(samples.astype(np.float32)).reshape(-1, height, width, 3)

    def crops(self, grids: Sequence[Grid], count: int) -> list[Crop]:
        return [self._crop(centre, step, count) for centre, step in grids]

    def scene_points(self) -> Samples:
        return _points(self._planes[0])

    def scene_cells(self) -> Floats:
        samples = _merged([_points(plane) for plane in self._planes]).astype(np.float32)
        return self._rgb(cv2.resize(samples, SCENE_GRID, interpolation=cv2.INTER_AREA))

    def _crop(self, centre: complex, step: complex, count: int) -> Crop:
        last = self._planes[-1]
        ways = thinnings(abs(step), count, (last.x_span_px, last.y_span_px))
        reads = [self._cells(centre, step, count, thinning) for _, thinning in ways]
        cells = reads[0]
        if len(ways) > 1:
            cells = np.tensordot(np.array([weight for weight, _ in ways], np.float32), reads, 1)
        if count > SUMMED_UP_TO and len(self._planes) == 1 and last.white == 255:
            return self._rgb(cells if cells.itemsize == 1 else cells.round().astype(np.uint8))
        crop = self._rgb(cells.astype(np.float32, copy=False))
        return crop if len(self._planes) == 1 else crop.clip(0.0, 255.0, out=crop)

    def _cells(self, centre: complex, step: complex, count: int, thinning: Thinning) -> Samples:
        if thinning.joint:
            return area_means(self._planes, centre, step, count, thinning)
        groups = self._planes[:1], self._planes[1:]
        return _merged([area_means(planes, centre, step, count, thinning) for planes in groups])

    def _rgb(self, samples: Samples) -> Samples:
        """Of the same type, so whole numbers are rounded and clipped."""
        return np.asarray(cv2.transform(samples, self._weights))


def _merged(parts: list[Samples]) -> Samples:
    return parts[0] if len(parts) == 1 else np.asarray(cv2.merge(parts))


def _points(plane: Plane) -> Samples:
    pixels = plane.pixels
    if not is_packed(pixels):  # OpenCV would copy all of it
        pixels = pixels[np.arange(SCENE_POINTS[1]) * len(pixels) // SCENE_POINTS[1]]
    return np.asarray(cv2.resize(pixels, SCENE_POINTS, interpolation=cv2.INTER_NEAREST))
