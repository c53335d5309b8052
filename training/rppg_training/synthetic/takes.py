"""Footage of real people as a carrier of real motion, on which any pulse can be painted."""

import cmath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, takewhile
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from rppg_edge import Face, InputError, open_source
from rppg_edge.faces.crop import crop_face
from rppg_edge.faces.tracker import FaceTracker
from rppg_edge.sources.folders import VIDEO_SUFFIXES
from rppg_edge.support.arrays import Floats
from rppg_training.networks.streaming import Network
from rppg_training.synthetic.cores import map_on_cores
from rppg_training.synthetic.dice import Dice
from rppg_training.synthetic.portraits import find_skin
from rppg_training.synthetic.skin import add_blood, draw_blood_rgb, draw_recolour
from rppg_training.synthetic.tiles import TILE_FACES, TILE_PX, cut_crops

_LONGEST_S = 60.0  # of one video: more people teach more than more of one, and a second takes 4 MB
_FEWEST_FRAMES = 36
_SLACK_FACES = 0.06  # a head moves this far inside its tile before the tile follows, so a codec sees it move
_SKIN_MAP_PX = 32
# Of the reader's output. Footage with a known pulse gives 0.7 or more, and motion alone gave 0.2 to 0.4.
_OWN_PULSE_LEVEL = 0.45
_FIT_FRAMES, _FIT_CELLS = 150, 16  # the pulse is taken out in spans this long, on a grid this fine
_DARK_LEVELS = 4  # added before a logarithm, so that noise in black pixels stays small
_LENGTH_POWER = 0.75  # a take is drawn by its length to this power, which favours short takes of further people
_TURN_CHANCE = 1 / 90  # a frame, that play changes direction: a loop would have a rhythm
_DOUBLE_SPEED_CHANCE = 0.25
_EXPOSURES = (0.55, 1.15)
_UNEVENNESS, _UNEVEN_CELLS = (0.0, 0.6), 8  # the spread of the log of the pulse's depth, and over how fine a grid


@dataclass(frozen=True)
class Take:
    """One person, followed without a break."""

    name: str
    tiles: Tensor  # (T, TILE_PX, TILE_PX, 4) float16, 0-255: RGB, then skin
    track: Tensor  # (T, 4): the face's x, y, zoom and roll in its tile


def load_takes(folder: Path, reader: Network, device: torch.device | str = "cpu") -> list[Take]:
    """The takes of a folder's videos, less any pulse that `reader` finds in them."""
    paths = sorted(path for path in folder.iterdir() if path.suffix.lower() in VIDEO_SUFFIXES)
    takes = [without_own_pulse(take, reader) for found in map_on_cores(_takes_of, paths) for take in found]
    if not takes:
        raise InputError(f"no video in {folder} shows a face for {_FEWEST_FRAMES} frames; give a folder of such videos")
    return [replace(take, tiles=take.tiles.to(device), track=take.track.to(device)) for take in takes]


@torch.no_grad()
def without_own_pulse(take: Take, reader: Network) -> Take:
    """Labelled as absent, a person's own pulse would teach a network to ignore real ones."""
    pulse = reader(cut_crops(take.tiles[None, ..., :3], take.track[None], reader.spec))[0]
    tiles = take.tiles.clone()
    parts = max(1, len(pulse) // _FIT_FRAMES)
    for part, wave in zip(tiles.tensor_split(parts), pulse.tensor_split(parts), strict=True):
        if wave.std() > _OWN_PULSE_LEVEL:
            rgb = part[..., :3].permute(0, 3, 1, 2).float()
            levels = (F.adaptive_avg_pool2d(rgb, _FIT_CELLS) + _DARK_LEVELS).log()
            # The wave and its slope give each cell its own delay. Changes are fitted, so that drift stays out.
            waves = torch.stack([wave - wave.mean(), torch.gradient(wave)[0]], 1)
            maps = torch.linalg.lstsq(waves.diff(dim=0), levels.flatten(1).diff(dim=0)).solution
            own = F.interpolate((waves @ maps).view_as(levels), TILE_PX, mode="bilinear")
            part[..., :3] = ((rgb + _DARK_LEVELS) * (-own).exp() - _DARK_LEVELS).clamp(0, 255).permute(0, 2, 3, 1)
    return replace(take, tiles=tiles)


def walk(dice: Dice, takes: Sequence[Take], count: int) -> list[tuple[Take, Tensor]]:
    """For each clip, a random take and `count` of its frames' numbers, which wander back and forth."""
    shares = torch.tensor([len(take.track) ** _LENGTH_POWER for take in takes], device=dice.device).cumsum(0)
    chosen = [takes[index] for index in torch.searchsorted(shares, dice.uniform((0, 0.999999)) * shares[-1]).tolist()]
    directions = 1 - 2 * ((dice.chance(_TURN_CHANCE, count).cumsum(1) + dice.chance(0.5, 1)) % 2)
    walks = (directions * (1 + dice.chance(_DOUBLE_SPEED_CHANCE, 1))).cumsum(1) + dice.index(1 << 20)[:, None]
    lasts = [len(take.track) - 1 for take in chosen]
    return [
        (take, (steps % (2 * last) - last).abs())
        for take, steps, last in zip(chosen, walks.long().cpu(), lasts, strict=True)
    ]


def play(dice: Dice, takes: Sequence[Take], count: int) -> tuple[Tensor, Tensor]:
    """Tiles (B, count, H, W, 4) and tracks (B, count, 4) along such walks."""
    tiles, tracks = zip(
        *((take.tiles[frames], take.track[frames]) for take, frames in walk(dice, takes, count)), strict=True
    )
    return torch.stack(tiles).to(dice.device), torch.stack(tracks).to(dice.device)


def paint(dice: Dice, frames: Tensor, blood: Tensor, darkness: float) -> Tensor:
    """Float frames (B, T, H, W, 4) of RGB and skin, as RGB in another skin tone and with `blood` (B, T) in the skin."""
    rgb, skin = frames[..., :3], frames[..., 3:] / 255
    usual = frames[:, ::16].mean(1, keepdim=True)
    where = usual[..., 3:] / 255
    own_rgb = (usual[..., :3] * where**2).sum((1, 2, 3)) / ((where**2).sum((1, 2, 3)) + 1e-6)
    recolour = draw_recolour(dice, own_rgb, darkness)
    # By the skin's usual place: its map in each frame is noisy, and would put that noise into the colours.
    gain = recolour[:, None, None, None] ** (2 * where).clamp(max=1) * dice.log_uniform(_EXPOSURES, 1, 1, 1, 1)
    uneven = dice.normal(1, _UNEVEN_CELLS, _UNEVEN_CELLS) * dice.uniform(_UNEVENNESS, 1, 1, 1)
    skin = skin * F.interpolate(uneven, frames.shape[2], mode="bilinear").exp()[..., None]
    return add_blood(rgb, skin, blood, draw_blood_rgb(dice, own_rgb * recolour)).mul_(gain)


def _takes_of(path: Path) -> list[Take]:
    takes = []
    for face_id, run in groupby(_follow(path), key=lambda row: row[0]):
        _, tiles, track = zip(*run, strict=True)
        if len(track) >= _FEWEST_FRAMES:
            rgb = torch.stack(tiles)
            skin = torch.cat([_skin_of(part) for part in rgb.split(64)])
            poses = torch.tensor(np.array(track, np.float32))
            takes.append(Take(f"{path.name}#{face_id}", torch.cat([rgb, skin], -1), poses))
    return takes


def _follow(path: Path) -> Iterator[tuple[int, Tensor, Floats]]:
    """For each frame that shows the face: its id, its tile, and its pose in that tile."""
    tracker, view = FaceTracker(max_faces=1), None
    with open_source(path) as source:
        for frame, time_s in takewhile(lambda pair: pair[1] < _LONGEST_S, source):
            for face in tracker.update(frame, time_s):
                if not face.visible:
                    continue
                view = _trail(view, face) if view and view.face_id == face.face_id else face
                shift, turn = (face.centre - view.centre) / view.axis, face.axis / view.axis - 1
                tile = torch.from_numpy(crop_face(frame, view, TILE_PX, TILE_FACES)).half()
                yield face.face_id, tile, np.array([shift.real, shift.imag, turn.real, turn.imag])


def _trail(view: Face, face: Face) -> Face:
    def excess(offset: complex) -> complex:
        return offset * max(0.0, 1 - _SLACK_FACES / (abs(offset) + 1e-9))

    centre = view.centre + view.axis * excess((face.centre - view.centre) / view.axis)
    return Face.at(centre, view.axis * cmath.exp(excess(cmath.log(face.axis / view.axis))), face.face_id)


def _skin_of(tiles: Tensor) -> Tensor:
    small = F.avg_pool2d(tiles.permute(0, 3, 1, 2).float(), TILE_PX // _SKIN_MAP_PX)
    skin: Tensor = F.interpolate(find_skin(small, TILE_FACES)[0][:, None], TILE_PX, mode="bilinear")
    return (255 * skin).half().permute(0, 2, 3, 1)
