"""Pictures and boxes for a page, as `picture.js` draws them."""

import cv2

from rppg_edge.faces.face import Face
from rppg_edge.frames import Frame
from rppg_edge.support.arrays import Pixels

LONGEST_SIDE_PX = 960
_JPEG_QUALITY = 80
_LEAST_SHARPNESS = 0.65  # pixels that are sent, for each one that is wanted


def shrunk(frame: Frame, shown_width_px: int) -> Pixels:
    """The frame in BGR, no wider than a page shows it."""
    longest_px = max(frame.width, frame.height)
    wanted_px = max(min(longest_px * shown_width_px // frame.width, LONGEST_SIDE_PX), 1)
    # Halving takes an eighth of the time of any other shrinking.
    half_px = longest_px // 2
    return frame.to_bgr(half_px if _LEAST_SHARPNESS * wanted_px <= half_px <= wanted_px else wanted_px)


def to_jpeg(bgr: Pixels) -> bytes:
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()


def place(face: Face) -> dict[str, float]:
    return {name: getattr(face, name) for name in ("face_id", "x_px", "y_px", "size_px", "roll_rad")}
