"""Everything that is done to a crop between the sampler and the engine. A large one stays in whole levels if it can."""

from collections.abc import Sequence

import cv2
import numpy as np

from rppg_edge.sampling.area import shrunk_by_area
from rppg_edge.sampling.base import Crop
from rppg_edge.support.arrays import Floats
from rppg_edge.vitals.window import HEAD_PX


def mixed(before: Crop, after: Crop, share: float) -> Crop:
    """`share` of the way from one to the other. Rounded to levels, a small share would be lost, and with it time."""
    if before.itemsize == after.itemsize > 1:
        return np.asarray(before + (after - before) * share)
    return np.asarray(cv2.addWeighted(before, 1 - share, after, share, 0, dtype=cv2.CV_32F))


def stacked(crops: Sequence[Crop]) -> Crop:
    """One row's frames, as `Engine.step` takes them."""
    return np.array(crops)


def small_copies(crops: Crop) -> Floats:
    """Float32 area means of stacked crops, to within rounding: (frames, HEAD_PX ** 2, 3)."""
    count, side_px = crops.shape[:2]
    if side_px != HEAD_PX:
        while side_px >= 4 * HEAD_PX and side_px % 2 == 0:
            side_px //= 2
            crops = np.array([cv2.resize(crop, (side_px, side_px)) for crop in crops])
        crops = shrunk_by_area(crops, HEAD_PX, HEAD_PX)
    return crops.reshape(count, -1, 3)
