"""Who is filmed in a trial: a portrait, a drawn head, or real footage set into a portrait's surroundings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat

import cv2
import numpy as np
import torch
from numpy.random import Generator

from rppg_edge.painting import skin_mask
from rppg_edge.painting.heads import draw_background, draw_head
from rppg_edge.support.arrays import Floats
from rppg_training.recipes.judge.happenings import Surface
from rppg_training.recipes.judge.hearts import log_uniform
from rppg_training.synthetic.dice import Dice
from rppg_training.synthetic.portraits import CANVAS_FACES, Portraits, eyes, oval, square_grid
from rppg_training.synthetic.skin import draw_blood_rgb, draw_recolour
from rppg_training.synthetic.takes import Take, walk
from rppg_training.synthetic.tiles import TILE_FACES

_CPU = torch.device("cpu")
_DRAWN_CHANCE = 0.08


@dataclass(frozen=True)
class Sitter:
    pictures: Iterator[tuple[Floats, Floats]]  # RGB levels, and what a pulse of depth 1 takes from them
    surface: Surface
    face_px: float


def draw_sitter(rng: Generator, portraits: Portraits, takes: Sequence[Take], count: int) -> Sitter:
    """From the footage, if there are `takes`."""
    dice, kind = Dice(1, int(rng.integers(1 << 30)), _CPU), rng.random()
    is_footage = bool(takes)
    face_px = rng.uniform(75, 135) if is_footage else rng.uniform(56, 92)
    side_px = round(face_px * rng.uniform(1.7, 1.95 if is_footage else 2.5) / 8) * 8
    at = square_grid(side_px, side_px / face_px, _CPU)

    def framed(picture: Floats, side_faces: float) -> Floats:
        places = (at.numpy() / side_faces + 0.5) * len(picture) - 0.5
        return np.asarray(cv2.remap(picture, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))

    canvas = portraits.canvases[rng.integers(len(portraits.names))].permute(1, 2, 0).contiguous().numpy()
    rgb, skin = np.dsplit(framed(canvas, CANVAS_FACES), [3])
    if is_footage:
        tiles = walk(dice, takes, count)
        around, (rgb, skin) = (
            rgb,
            np.dsplit(framed(tiles[0][0].tiles[tiles[0][1][::16]].float().mean(0).numpy(), TILE_FACES), [3]),
        )
        skin = skin / 255
    elif kind > 1 - _DRAWN_CHANCE:
        rgb, skin = _drawn(rng, round(2 * face_px))
        rgb, skin = framed(rgb, 2), framed(skin, 2)[..., None]
    else:
        skin = draw_skin(rng, rgb, skin[..., 0], at, face_px)[..., None]

    own_rgb = torch.from_numpy((rgb * skin**2).sum((0, 1)) / ((skin**2).sum() + 1e-6))[None]
    recolour = draw_recolour(dice, own_rgb, 1.15) ** float(rng.random() < 0.6)
    exposure = rng.uniform(0.2, 0.55) if rng.random() < 0.08 else rng.uniform(0.7, 1.1)
    gain = (recolour.numpy()[0] ** np.minimum(2 * skin, 1) * exposure).astype(np.float32)
    blood = draw_blood(rng, (own_rgb * recolour).numpy()[0], side_px)

    def played(take: Take, frames: torch.Tensor) -> Iterator[tuple[Floats, Floats]]:
        inside = np.repeat(np.clip((TILE_FACES / 2 - at.abs().amax(-1, True).numpy()) * 20, 0, 1), 3, 2)
        outside, inside = around * gain * (1 - inside), inside * gain
        # Most people sit far stiller than a speaker, and it is then that a codec saves its changes for the keyframes.
        pace = min(log_uniform(rng, 0.12, 3), 1)
        shown = lru_cache(1)(lambda frame: framed(take.tiles[frame].float().numpy(), TILE_FACES))
        tile = shown(int(frames[0]))
        for frame in np.repeat(frames.numpy(), np.diff(np.arange(count + 1) // pace).astype(int))[:count].tolist():
            tile = np.asarray(cv2.addWeighted(tile, 1 - pace, shown(frame), pace, 0), np.float32)
            face = cv2.multiply(cv2.cvtColor(tile, cv2.COLOR_RGBA2RGB), inside)
            mask = cv2.cvtColor(cv2.extractChannel(tile, 3), cv2.COLOR_GRAY2RGB)
            yield face + outside, cv2.multiply(face * blood, mask, scale=1 / 255)  # type: ignore[misc]

    pictures = played(*tiles[0]) if is_footage else repeat((rgb * gain, rgb * gain * blood * skin))
    return Sitter(pictures, Surface(at.numpy(), draw_outline(rng, at), skin[..., 0]), face_px)


def draw_outline(rng: Generator, at: torch.Tensor) -> Floats:
    """Of the head, as a lamp might light it."""
    sizes = rng.uniform(-0.12, 0.1), rng.uniform(0.58, 0.9), rng.uniform(0.8, 1.15)
    head: Floats = oval(at, 0, *sizes, edge=0.03).numpy()
    return head


def draw_blood(rng: Generator, skin_rgb: Floats, side_px: int) -> Floats:
    """(H, W, 3): what each colour of this skin would lose to a pulse, which is deeper in some places."""
    uneven = cv2.resize(rng.normal(0, max(rng.uniform(-0.3, 0.5), 0), (10, 10)), (side_px, side_px))
    colour = draw_blood_rgb(Dice(1, int(rng.integers(1 << 30)), _CPU), torch.tensor(skin_rgb).float()[None])
    blood: Floats = (np.exp(uneven)[..., None] * colour.numpy()[0]).astype(np.float32)
    return blood


def _drawn(rng: Generator, side_px: int) -> tuple[Floats, Floats]:
    seed = int(rng.integers(1000, 1 << 30))
    colour, cover, skin = draw_head(side_px, seed, rng.random())
    bgr = colour * cover[..., None] + draw_background(side_px, side_px, seed) * (1 - cover[..., None])
    return np.ascontiguousarray(bgr[..., ::-1], np.float32), skin


def draw_skin(rng: Generator, rgb: Floats, skin: Floats, at: torch.Tensor, face_px: float) -> Floats:
    """No one way of finding skin is right, and a judge must not learn the habits of one."""
    kind = rng.random()
    if kind < 0.3:
        return skin
    if kind < 0.65:
        face = oval(at, 0, rng.uniform(-0.05, 0.05), rng.uniform(0.4, 0.5), rng.uniform(0.5, 0.62), edge=0.03)
        holes = torch.maximum(eyes(at), oval(at, 0, 0.3, 0.17, 0.06, edge=0.2))
        outlined: Floats = (face * (1 - holes)).numpy()
        return outlined
    side_px = face_px * (1.0 if kind < 0.85 else 1.35)  # the larger takes in ears, a neck and a bald head
    corner_px = (len(rgb) - side_px) / 2
    return skin_mask(rgb.astype(np.uint8), (corner_px, corner_px, side_px, side_px))
