"""A face's roll and midline from its mirror symmetry, for detectors that give only a box."""

import cmath

import cv2
import numpy as np

from rppg_edge.faces.face import Face
from rppg_edge.faces.sampling import glimpse
from rppg_edge.frames import Frame

_FACE_PX, _SIDE_PX = 28, 36
_ROWS, _COLUMNS = 22, 28
_TURNS_RAD = np.linspace(-0.4, 0.4, 9)
_SHIFTS = np.arange(-6, 7)  # of the midline, in half pixels
_UPRIGHT_PULL = 0.25  # per squared radian: most heads are upright, and some symmetry is chance

_X, _Y = np.meshgrid(np.arange(_COLUMNS) - (_COLUMNS - 1) / 2, np.arange(_ROWS) - (_ROWS - 1) / 2)
_TURNED = ((_X + 1j * _Y) * np.exp(1j * _TURNS_RAD)[:, None, None]).reshape(-1, _COLUMNS) + (_SIDE_PX - 1) / 2 * (
    1 + 1j
)
_MAPS = _TURNED.real.astype(np.float32), _TURNED.imag.astype(np.float32)
_WINDOW = np.clip(3 * (1 - np.hypot(_X / 13, _Y / 13)), 0, 1).astype(np.float32)
# Row k sums the products of every two columns that mirror each other about midline k.
_PAIRS = np.add.outer(_X[0], _X[0]).ravel()[:, None] == _SHIFTS
_PAIRS = _PAIRS.astype(np.float32)


def straighten(frame: Frame, face: Face) -> tuple[Face, float]:
    """The face turned and shifted onto its line of symmetry, and the relative contrast of its features."""
    step = face.axis / _FACE_PX
    light = np.log(glimpse(frame, face.centre, step, _SIDE_PX, _SIDE_PX) + np.float32(10))
    features = cv2.subtract(cv2.GaussianBlur(light, (5, 5), 0.8), cv2.GaussianBlur(light, (13, 13), 2.9))
    detail = float(cv2.meanStdDev(features[9:-9, 9:-9])[1][0, 0])
    features = np.tanh(features / (detail + 1e-3))  # so that one glint or shadow cannot decide
    views = cv2.remap(features, *_MAPS, cv2.INTER_LINEAR).reshape(len(_TURNS_RAD), _ROWS, _COLUMNS) * _WINDOW
    products = views.transpose(0, 2, 1) @ views
    scores = products.reshape(len(views), -1) @ _PAIRS / (np.trace(products, axis1=1, axis2=2)[:, None] + 1e-6)
    scores -= _UPRIGHT_PULL * (face.roll_rad + _TURNS_RAD[:, None]) ** 2
    turn, shift = np.unravel_index(scores.argmax(), scores.shape)
    turn_rad = float(_TURNS_RAD[turn])
    if 0 < turn < len(_TURNS_RAD) - 1:
        before, peak, after = scores[turn - 1 : turn + 2].max(axis=1).tolist()
        turn_rad += float(_TURNS_RAD[1] - _TURNS_RAD[0]) * (after - before) / (2 * (2 * peak - before - after) + 1e-9)
    axis = face.axis * cmath.rect(1, turn_rad)
    return Face.at(face.centre + axis / _FACE_PX * int(_SHIFTS[shift]) / 2, axis), detail
