"""The sampler of a frame in ordinary memory."""

from collections.abc import Sequence

import cv2
import numpy as np

from rppg_edge.sampling.area import Read, area_means, interpolated, shrunk_by_area
from rppg_edge.sampling.base import SCENE_GRID, SCENE_POINTS, Crop, Grid
from rppg_edge.sampling.grids import is_packed, merged, plane_samples
from rppg_edge.sampling.planes import Plane, Samples, rgb_matrix
from rppg_edge.sampling.thinning import SUMMED_UP_TO, thinnings
from rppg_edge.support.arrays import Floats, Pixels

_REORDERINGS = {"bgr": cv2.COLOR_BGR2RGB, "bgra": cv2.COLOR_BGRA2RGB, "rgba": cv2.COLOR_RGBA2RGB}


class HostSampler:
    """See `Sampler`."""

    __slots__ = ("_planes", "_weights")

    def __init__(self, planes: tuple[Plane, ...], matrix: str, full_range: bool) -> None:
        self._planes, channels = planes, "".join([plane.channels for plane in planes])
        self._weights = rgb_matrix(channels, matrix, full_range, planes[0].white)

    def brightness(self, grids: Sequence[Grid], width: int, height: int) -> Floats:
        plane = self._planes[0]
        return plane.brightness(self._samples(plane, grids, width, height)).reshape(-1, height, width)

    def gray(self, grids: Sequence[Grid], width: int, height: int) -> Pixels:
        plane = self._planes[0]
        return plane.gray(self._samples(plane, grids, width, height)).reshape(-1, height, width)

    def colour(self, grids: Sequence[Grid], width: int, height: int) -> Floats:
        samples = merged([self._samples(plane, grids, width, height) for plane in self._planes])
        return self._rgb(samples.astype(np.float32)).reshape(-1, height, width, 3)

    def crops(self, grids: Sequence[Grid], count: int) -> list[Crop]:
        return [self._crop(centre, step, count) for centre, step in grids]

    def scene_points(self) -> Samples:
        return self._points(self._planes[0])

    def scene_cells(self, points: Samples | None = None) -> Floats:
        first = self.scene_points() if points is None else points
        samples = merged([first, *map(self._points, self._planes[1:])]).reshape(*SCENE_POINTS[::-1], -1)
        return self._rgb(shrunk_by_area(samples, *SCENE_GRID))

    def _samples(self, plane: Plane, grids: Sequence[Grid], width: int, height: int) -> Samples:
        return plane_samples(plane, grids, width, height)

    def _points(self, plane: Plane) -> Samples:
        pixels = plane.pixels
        if not is_packed(pixels):  # OpenCV would copy all of it
            pixels = pixels[np.arange(SCENE_POINTS[1]) * len(pixels) // SCENE_POINTS[1]]
        return np.asarray(cv2.resize(pixels, SCENE_POINTS, interpolation=cv2.INTER_NEAREST))

    def _crop(self, centre: complex, step: complex, count: int) -> Crop:
        ways = thinnings(abs(step), count, self._planes[-1][2:4])
        if len(ways) == 1:
            return self._picture(Read(centre, step, ways[0][1]), count)
        parts = (self._picture(Read(centre, step, way), count) * np.float32(weight) for weight, way in ways)
        return sum(parts, next(parts))

    def _picture(self, read: Read, count: int) -> Samples:
        planes, cells_of = self._planes, interpolated if count > SUMMED_UP_TO else area_means
        if len(planes) == 1:
            cells = cells_of(planes, read, count)
            return self._rgb(cells.astype(np.float32) if cells.itemsize == 2 else cells)
        groups = [planes] if read.thinning.joint else [planes[:1], planes[1:]]
        cells = merged([cells_of(group, read, count) for group in groups])
        return self._rgb(cells.astype(np.float32, copy=False)).clip(0, 255)

    def _rgb(self, samples: Samples) -> Samples:
        """Of the same type, so whole numbers are rounded and clipped."""
        if (code := _REORDERINGS.get(self._planes[0].channels)) is not None:  # four times as fast as a product
            return np.asarray(cv2.cvtColor(samples, code))
        return np.asarray(cv2.transform(samples, self._weights))
