"""A folder of portraits, aligned by the runtime's own detector, each with a map of its skin.

Positions everywhere in this package are in face sizes from the face's centre, x right and y down.
"""

import math
import random
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from rppg_edge import Frame, InputError
from rppg_edge.faces.detectors import open_detector

CANVAS_FACES = 3.0
_CANVAS_PX = 288
_SMALLEST_FACE_PX = 56
_MOST_PORTRAITS = 2000  # each takes 1.3 MB
_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".bmp"}
SPLITS = ("train", "test", "all")


@dataclass(frozen=True)
class Portraits:
    names: list[str]
    canvases: Tensor  # (N, 4, H, W): RGB 0-255, then skin 0-1
    skin_rgb: Tensor  # (N, 3)


def pictures_in(folder: Path, split: str) -> list[Path]:
    """A fifth are `test`, chosen by name so that the split never moves."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; give a folder of portrait pictures")
    paths = [path for path in sorted(folder.iterdir()) if path.suffix.lower() in _SUFFIXES]
    return [path for path in paths if split in ("all", "train" if zlib.crc32(path.name.encode()) % 5 else "test")]


def load_portraits(
    folder: Path, split: str, device: torch.device, most: int = _MOST_PORTRAITS, seed: int = 0
) -> Portraits:
    """Pictures with no usable face are left out. Where there are more than `most`, the seed chooses."""
    chosen = pictures_in(folder, split)
    random.Random(seed).shuffle(chosen)
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        aligned = zip(chosen, pool.map(_align, chosen), strict=True)
        found = dict(
            islice(((path.name, canvas) for path, canvas in aligned if canvas is not None), min(most, _MOST_PORTRAITS))
        )
        pool.shutdown(cancel_futures=True)
    if not found:
        raise InputError(
            f"none of the {len(chosen)} pictures in the {split} split of {folder} shows a face of "
            f"{_SMALLEST_FACE_PX} pixels or more; add portraits, or use the split 'all'"
        )
    rgb = torch.stack(list(found.values())).to(device).permute(0, 3, 1, 2).float()
    skin, skin_rgb = find_skin(rgb, CANVAS_FACES)
    return Portraits(list(found), torch.cat([rgb, skin[:, None]], 1), skin_rgb)


def square_grid(side_px: int, side_faces: float, device: torch.device) -> Tensor:
    """The centre of each pixel, (H, W, 2)."""
    line = (torch.arange(side_px, device=device) + 0.5 - side_px / 2) * (side_faces / side_px)
    return torch.stack(torch.meshgrid(line, line, indexing="xy"), -1)


def oval(at: Tensor, x: float, y: float, half_width: float, half_height: float, edge: float = 0.12) -> Tensor:
    """1 inside, 0 outside, with a soft edge. An `x` above zero gives a mirrored pair."""
    radius = torch.hypot((at[..., 0].abs() - x) / half_width, (at[..., 1] - y) / half_height)
    return torch.sigmoid((1 - radius) / edge)


def eyes(at: Tensor) -> Tensor:
    return oval(at, 0.19, -0.11, 0.1, 0.045, edge=0.25)


def _align(path: Path) -> Tensor | None:
    picture = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR) if path.stat().st_size else None
    if picture is None:
        raise InputError(f"{path} is not a readable picture; remove or replace it")
    face = max(
        open_detector().detect(Frame(np.asarray(picture, np.uint8))),
        key=lambda face: face.size_px,
        default=None,
    )
    if face is None or face.size_px < _SMALLEST_FACE_PX:
        return None
    scale = _CANVAS_PX / CANVAS_FACES / face.size_px
    if scale < 0.8:
        picture = cv2.GaussianBlur(picture, (0, 0), 0.35 / scale)
    centre = np.array([face.x_px, face.y_px]) - 0.5
    matrix = cv2.getRotationMatrix2D(tuple(centre), math.degrees(face.roll_rad), scale)
    matrix[:, 2] = matrix[:, 2] + (_CANVAS_PX - 1) / 2 - centre
    canvas = cv2.warpAffine(picture, matrix, (_CANVAS_PX, _CANVAS_PX), borderMode=cv2.BORDER_REPLICATE)
    return torch.from_numpy(cv2.cvtColor(canvas, cv2.COLOR_BGR2RGB))


def find_skin(rgb: Tensor, side_faces: float) -> tuple[Tensor, Tensor]:
    """Of (N, 3, H, W), whatever in the face and neck has the colour of the cheeks and nose; and that colour."""
    at = square_grid(rgb.shape[-1], side_faces, rgb.device)
    skin_rgb = rgb[:, :, oval(at, 0, 0.07, 0.3, 0.08) > 0.5].median(-1).values
    ratio = ((rgb + 8) / (skin_rgb[..., None, None] + 8)).log()
    lightness = ratio.mean(1)
    tint = (ratio - lightness[:, None]).square().sum(1)
    likeness = (-tint / 0.3 - (lightness.clamp(max=-0.55) + 0.55).square() / 0.6).exp()
    region = torch.maximum(oval(at, 0, -0.03, 0.46, 0.62, edge=0.05), 0.6 * oval(at, 0, 0.65, 0.3, 0.35))
    return likeness * region * (1 - eyes(at)), skin_rgb
