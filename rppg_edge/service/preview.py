"""A camera's picture for the service's page."""

import math

import cv2

from rppg_edge.faces.region import WHOLE_FRAME, RegionShares
from rppg_edge.frames import Frame
from rppg_edge.outputs.view.pictures import shrunk, to_jpeg
from rppg_edge.support.arrays import Pixels

_BLURRED_CELLS = 12  # along the longer side: enough to tell a bed from a door, and too few to know a face


def preview_jpeg(frame: Frame, region: RegionShares, shown_width_px: int) -> bytes:
    """What lies outside the region is blurred here, so it never leaves the camera's process."""
    bgr = shrunk(frame, shown_width_px)
    return to_jpeg(bgr if region == WHOLE_FRAME else _blurred_outside(bgr, region))


def _blurred_outside(bgr: Pixels, region: RegionShares) -> Pixels:
    height, width = bgr.shape[:2]
    cells = [math.ceil(_BLURRED_CELLS * side / max(width, height)) for side in (width, height)]
    coarse = cv2.resize(bgr, cells, interpolation=cv2.INTER_AREA)
    shown: Pixels = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)  # type: ignore[assignment]
    left, top, right, bottom = map(round, region.edges_px(width, height))
    shown[top:bottom, left:right] = bgr[top:bottom, left:right]
    return shown
