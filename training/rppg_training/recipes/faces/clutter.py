"""Drawn things: what people wear or hold before their faces, and scenes with no face in them."""

import cmath

import cv2
import numpy as np
from numpy.random import Generator

from rppg_edge.support.arrays import Floats, Pixels

PROP_FACES, PROP_PX = 2.0, 64
_DRAWN_PX = 2 * PROP_PX


def draw_prop(random: Generator) -> Floats:
    """A layer over an upright face, (3, PROP_PX, PROP_PX): opacity, that times brightness against the skin's, and
    that where it hides the face. Glasses, beards and hair belong to the face."""
    shape = np.zeros((_DRAWN_PX, _DRAWN_PX), np.uint8)
    kind = random.choice(["glasses", "beard", "hair", "hand", "object"], p=[0.2, 0.12, 0.13, 0.33, 0.22])
    level = np.exp(random.uniform(-2.2, 0.7)) * np.exp(random.uniform(0, 0.35) * _mottle(random, _DRAWN_PX))
    if kind == "glasses":
        radii, y = complex(random.uniform(0.12, 0.17), random.uniform(0.07, 0.14)), random.uniform(-0.13, -0.08)
        lens, rim_px = int(random.choice([0, 0, 0, 70, 140, 240])), int(random.integers(1, 4))
        for side in (-1, 1):
            _ellipse(shape, complex(0.19 * side, y), radii, lens)
            _ellipse(shape, complex(0.19 * side, y), radii, 255, rim_px)
            _stroke(shape, complex(0.33 * side, y - 0.03), complex(0.43 * side, y - 0.03), rim_px / 64, 255)
        _stroke(shape, complex(-0.04, y - 0.02), complex(0.04, y - 0.02), rim_px / 64, 255)
    elif kind == "beard":
        radii = complex(random.uniform(0.18, 0.38), random.uniform(0.2, 0.32))
        _ellipse(shape, (0.13 + radii.imag) * 1j, radii, int(random.integers(110, 256)))
        _ellipse(shape, 0.27j, 0.12 + 0.04j, 0)
        shape = np.asarray(cv2.blur(shape, (7, 7)), np.uint8)
    elif kind == "hair":
        _ellipse(shape, complex(random.normal(0, 0.15), random.uniform(-0.7, -0.52)), 0.55 + 0.32j, 255)
        for side in (-1, 1)[: random.integers(3)]:
            _ellipse(shape, complex(side * random.uniform(0.45, 0.55), 0), complex(0.14, random.uniform(0.2, 0.7)), 255)
    elif kind == "hand":
        palm, along = complex(*random.normal(0, 0.35, 2)) + 0.15j, cmath.rect(1, random.normal(-1.57, 1.0))
        _stroke(shape, palm - 1.5 * along, palm, 0.36, 255)
        _stroke(shape, palm - 0.1 * along, palm, 0.55, 255)
        spread = random.uniform(0, 0.2)
        for finger in (-1.5, -0.5, 0.5, 1.5):
            root = palm + along * complex(0.15, 0.13 * finger)
            _stroke(shape, root, root + along * cmath.rect(random.uniform(0.3, 0.5), spread * finger), 0.11, 255)
        roundness = cv2.blur(shape, (7, 7)) / 255
        level = random.uniform(0.7, 1.5) * np.exp(0.08 * _mottle(random, _DRAWN_PX)) * (0.3 + 0.7 * roundness)
    else:
        centre, sides = random.normal(_DRAWN_PX / 2, 26, 2).tolist(), random.uniform(15, 110, 2).tolist()
        corners = cv2.boxPoints((centre, sides, random.choice([0, random.uniform(0, 90)])))
        cv2.fillConvexPoly(shape, corners.astype(np.int32), (255,))
    opacity = shape / np.float32(255)
    layers = np.dstack([opacity, opacity * level, opacity * (kind in ("hand", "object"))]).astype(np.float32)
    return np.asarray(cv2.resize(layers, (PROP_PX, PROP_PX), interpolation=cv2.INTER_AREA).transpose(2, 0, 1))


def draw_clutter(random: Generator, side_px: int) -> Pixels:
    """Overlapping boxes, discs, lines and lettering of every size, as in a room."""
    picture = np.full((side_px, side_px), random.integers(256), np.uint8)
    for size_px in np.sort(3 / random.uniform(0.0006, 1, random.integers(60, 900)) ** 0.6)[::-1].tolist():
        x, y = random.integers(side_px, size=2).tolist()
        width, height = (size_px * random.uniform(0.3, 2, 2)).astype(int).tolist()
        level, kind = (int(random.integers(256)),), random.random()
        thickness = -1 if random.random() < 0.8 else int(random.integers(1, 4))
        if kind < 0.4:
            cv2.rectangle(picture, (x - width, y - height), (x + width, y + height), level, thickness)
        elif kind < 0.8:
            cv2.ellipse(picture, (x, y), (width, height), random.uniform(0, 180), 0, 360, level, thickness)
        elif kind < 0.93:
            cv2.line(picture, (x, y), (x + int(random.normal(0, 4 * width)), y + 3 * height), level, 1 + width // 5)
        else:
            text = "".join(map(chr, random.integers(48, 123, 6)))
            cv2.putText(picture, text, (x, y), int(random.integers(5)), size_px / 10, level, 1 + width // 8)
    shaded = cv2.GaussianBlur(picture, (0, 0), random.uniform(0.5, 2)) * np.exp(0.2 * _mottle(random, side_px))
    return np.asarray(shaded.clip(0, 255), np.uint8)


def _mottle(random: Generator, side_px: int) -> Floats:
    cells = random.standard_normal(random.integers(3, 40, 2).tolist(), np.float32)
    return np.asarray(cv2.resize(cells, (side_px, side_px), interpolation=cv2.INTER_CUBIC))


def _pixels(place: complex, origin: float = _DRAWN_PX / 2) -> tuple[int, int]:
    place *= _DRAWN_PX / PROP_FACES
    return round(origin + place.real), round(origin + place.imag)


def _ellipse(shape: Pixels, centre: complex, radii: complex, level: int, thickness: int = -1) -> None:
    cv2.ellipse(shape, _pixels(centre), _pixels(radii, 0), 0, 0, 360, (level,), thickness)


def _stroke(shape: Pixels, start: complex, end: complex, width: float, level: int) -> None:
    cv2.line(shape, _pixels(start), _pixels(end), (level,), max(_pixels(width, 0)[0], 1))
