"""Tiles: small videos of a head, which can go through a codec before crops are cut from them."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from rppg_edge.engines.manifest import StreamSpec
from rppg_training.synthetic.camera import draw_framing
from rppg_training.synthetic.dice import Dice
from rppg_training.synthetic.portraits import square_grid
from rppg_training.synthetic.render import rigid_maps

TILE_PX = 128
TILE_FACES = 1.6
FRAMES_AT_ONCE = 16  # few enough to stay in a CPU's cache
_FEWEST_SAMPLES = 96  # along a crop's side, so that each of its pixels is an average by area


def cut_crops(tiles: Tensor, track: Tensor, spec: StreamSpec, dice: Dice | None = None) -> Tensor:
    """Float crops (B, T, h, w, C) that follow `track` (B, T, 4). With `dice`, each clip is framed a little amiss."""
    oversample = math.ceil(_FEWEST_SAMPLES / spec.crop_px)
    side_px = spec.crop_px * oversample
    at = square_grid(side_px, spec.crop_margin, tiles.device).flatten(0, 1)
    at = draw_framing(dice, at) if dice else at.expand(len(tiles), -1, -1)
    maps, crops = rigid_maps(at).flatten(2), []
    for part, poses in zip(tiles.split(FRAMES_AT_ONCE, 1), track.split(FRAMES_AT_ONCE, 1), strict=True):
        grid = torch.baddbmm(at.flatten(1)[:, None], poses, maps) * (2 / TILE_FACES)
        pictures = part.flatten(0, 1).permute(0, 3, 1, 2).float()
        fine = F.grid_sample(pictures, grid.view(-1, side_px, side_px, 2), padding_mode="border", align_corners=False)
        crops.append(F.avg_pool2d(fine, oversample).permute(0, 2, 3, 1).unflatten(0, (len(tiles), -1)))
    return torch.cat(crops, 1)
