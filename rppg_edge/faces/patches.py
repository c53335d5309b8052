"""Small pictures of part of a frame."""

import cv2
import numpy as np

from rppg_edge.frames import Frame
from rppg_edge.support.arrays import Pixels


def thumbnail(frame: Frame, centre: complex, step: complex, width: int, height: int) -> Pixels:
    """The brightness on a grid, oversampled where that tames noise and aliasing."""
    fine = 2 if abs(step) > 1.8 else 1
    picture: Pixels = frame.sampler.gray([(centre, step / fine)], width * fine, height * fine)[0]
    return picture if fine == 1 else np.asarray(cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA))


def skin_colour(frame: Frame, centre: complex, axis: complex) -> tuple[float, float, float]:
    """The mean red, green and blue of the middle of a face, lifted so that their ratios hold in the dark."""
    red, green, blue = cv2.mean(frame.sampler.colour([(centre, axis / 24)], 12, 12)[0])[:3]
    return max(red, 0) + 4, max(green, 0) + 4, max(blue, 0) + 4
