"""Draws a face that face detectors accept, so that the package needs to ship no photograph."""

from functools import lru_cache

import cv2
import numpy as np

from rppg_edge.support.arrays import Floats, Pixels

DEFAULT_TONE = 0.3
_TONES_BGR = np.array([(178, 196, 232), (132, 160, 208), (92, 124, 172), (62, 84, 126), (44, 54, 80)])
_DRAWN_PX = 256
# Positions are in face sizes from the face's centre, y downwards.
_Y, _X = (np.mgrid[:_DRAWN_PX, :_DRAWN_PX].astype(np.float32) + 0.5) * 2 / _DRAWN_PX - 1


def draw_face(size_px: int, seed: int = 0, tone: float = DEFAULT_TONE) -> Pixels:
    """A square BGR portrait whose face box is the middle half. `tone` runs from 0, lightest, to 1, darkest."""
    colour, cover, _ = draw_head(size_px, seed, tone)
    picture = _over(draw_background(size_px, size_px, seed).astype(np.float32), colour, cover)
    return np.rint(picture).astype(np.uint8)


def draw_background(width: int, height: int, seed: int = 0) -> Pixels:
    """A mottled, bluish BGR wall."""
    random = np.random.default_rng([seed, 1])
    tint = random.uniform((135, 125, 105), (165, 150, 130)) + 9 * random.standard_normal((5, 7, 1))
    wall = cv2.resize(tint, (112, 80), interpolation=cv2.INTER_CUBIC) + 4 * random.standard_normal((80, 112, 1))
    return np.asarray(cv2.resize(wall.astype(np.uint8), (width, height), interpolation=cv2.INTER_CUBIC), np.uint8)


def draw_head(size_px: int, seed: int = 0, tone: float = DEFAULT_TONE) -> tuple[Floats, Floats, Floats]:
    """The portrait without its wall: BGR colour, how much it covers each pixel, and how much of that is skin."""
    interpolation = cv2.INTER_AREA if size_px < _DRAWN_PX else cv2.INTER_LINEAR
    colour, cover, skin = (
        np.asarray(cv2.resize(plane, (size_px, size_px), interpolation=interpolation), np.float32)
        for plane in _draw_head(seed, tone)
    )
    return colour, cover, skin


@lru_cache(maxsize=16)
def _draw_head(seed: int, tone: float) -> tuple[Floats, ...]:
    random = np.random.default_rng([seed, 0])
    low, high = (0.37, 0.175, 0.09, 0.12, -0.52), (0.42, 0.2, 0.13, 0.16, -0.43)
    half_width, eye_x, nose_y, mouth_width, hairline = random.uniform(low, high).tolist()
    skin_bgr = np.array([np.interp(tone, np.linspace(0, 1, len(_TONES_BGR)), channel) for channel in _TONES_BGR.T])
    hair_bgr = np.array([22, 30, 42]) * random.uniform(0.6, 2.2 - 1.4 * tone)
    side = np.abs(_X)

    jaw = 1 - 0.9 * np.maximum(_Y - 0.1, 0) ** 2
    face = _disc(_X / jaw, _Y + 0.06, half_width, 0.6)
    ears = _disc(side - half_width, _Y + 0.02, 0.055, 0.12)
    neck = _disc(_X, _Y - 0.45, 0.23, 0.42)
    shirt = _disc(_X, _Y - 0.82, 0.62, 0.17) * (1 - _disc(_X, _Y - 0.6, 0.21, 0.2))
    hair = _disc(_X, _Y + 0.3, half_width + 0.07, random.uniform(0.45, 0.52))
    fringe = hair * (1 - _disc(_X + random.uniform(-0.02, 0.02), _Y - 0.1, half_width + 0.03, 0.1 - hairline))

    colour = _over(np.zeros((_DRAWN_PX, _DRAWN_PX, 3)), hair_bgr, np.ones_like(_X))
    colour = _over(colour, skin_bgr * (0.75 - 0.3 * _bump(_X, _Y - 0.52, 0.3, 0.1))[..., None], np.maximum(neck, ears))
    colour = _over(colour, random.uniform((60, 50, 30), (170, 130, 70)), shirt)
    blush = 1 - _bump(side - 0.24, _Y - 0.1, 0.12, 0.12)[..., None] * np.array([0.05, 0.07, 0])
    colour = _over(colour, skin_bgr * blush * _shading(half_width, eye_x, nose_y)[..., None], face)

    across, down, lip_y = side - eye_x, _Y + 0.11, _Y - 0.29 + 0.8 * _X**2
    eyes = _disc(across, down, 0.078, 0.032)
    features = [
        (skin_bgr * (0.66, 0.58, 0.8), 0.9 * _disc(_X, lip_y - 0.005, mouth_width, 0.045)),
        (skin_bgr * 0.22, _disc(_X, lip_y, mouth_width * 1.05, 0.009)),
        (skin_bgr * 0.25, 0.9 * _disc(side - 0.048, _Y - nose_y - 0.025, 0.027, 0.014)),
        (hair_bgr * 0.8, 0.85 * _disc(across - 0.01, down + 0.105 - 2 * across**2, 0.11, random.uniform(0.016, 0.026))),
        (hair_bgr * 0.5, _disc(across, down + 0.008, 0.088, 0.036)),
        (np.array([170, 172, 180]) * (1 - 0.55 * tone), eyes),
        (random.uniform((25, 30, 35), (70, 60, 60)) * (1 - 0.5 * tone), eyes * _disc(across, down, 0.04, 0.04)),
        (np.array([10, 10, 10]), _disc(across, down, 0.017, 0.017)),
        (hair_bgr * (1 + 0.25 * _grain(random, 1, 7))[..., None], fringe),
    ]
    skin = np.maximum.reduce([face, neck * (1 - shirt), ears])
    cover = np.maximum.reduce([skin, shirt, hair])
    for bgr, shape in features:
        colour, skin = _over(colour, np.asarray(bgr), shape), skin * (1 - shape)
    colour *= (1 + 0.02 * _grain(random, 0.7, 0.7) + 0.015 * _grain(random, 4, 4))[..., None]
    return tuple(plane.astype(np.float32) for plane in (colour.clip(0, 245), cover, skin))


def _shading(half_width: float, eye_x: float, nose_y: float) -> Floats:
    """A relief of brow, sockets, nose, cheeks and chin, lit from above and a little to one side."""
    side = np.abs(_X)
    sockets = _bump(side - eye_x, _Y + 0.115, 0.12, 0.07)
    relief = 0.3 * np.sqrt(np.maximum(1.15 - (_X / half_width) ** 2 - ((_Y + 0.06) / 0.66) ** 2, 0.02))
    relief += 0.045 * _bump(_X, _Y + 0.02, 0.045, 0.14) + 0.06 * _bump(_X, _Y - nose_y + 0.025, 0.07, 0.055)
    relief += 0.02 * _bump(side - 0.22, _Y - 0.07, 0.12, 0.1) + 0.025 * _bump(_X, _Y - 0.45, 0.12, 0.06)
    down, across = np.gradient(relief - 0.035 * sockets, 2 / _DRAWN_PX)
    lit = np.maximum(0.92 + 0.35 * down + 0.12 * across, 0) / np.sqrt(1 + down**2 + across**2)
    shading: Floats = (0.35 + 0.68 * lit) * (1 - 0.33 * sockets)
    return shading


def _disc(x: Floats, y: Floats, half_width: float, half_height: float) -> Floats:
    inside: Floats = (1 - np.hypot(x / half_width, y / half_height)) * min(half_width, half_height)
    return np.clip(0.5 + inside * _DRAWN_PX / 3, 0, 1)


def _bump(x: Floats, y: Floats, half_width: float, half_height: float) -> Floats:
    return np.asarray(np.exp(-np.minimum((x / half_width) ** 2 + (y / half_height) ** 2, 30)))


def _grain(random: np.random.Generator, across_px: float, down_px: float) -> Floats:
    grain = np.asarray(cv2.GaussianBlur(random.standard_normal(_X.shape, np.float32), (0, 0), across_px, None, down_px))
    return np.asarray(grain / grain.std())


def _over(under: Floats, bgr: Floats, cover: Floats) -> Floats:
    return under + (bgr - under) * cover[..., None]
