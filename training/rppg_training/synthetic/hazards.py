"""What can be done to crops of any origin: more motion, false rhythms, grey video and a lost face.

Frames are float RGB, (B, T, H, W, 3). Each hazard draws for itself which clips get it.
"""

import math

import torch
from torch import Tensor

from rppg_training.synthetic import ranges
from rppg_training.synthetic.bank import ClipBank
from rppg_training.synthetic.dice import TIMELINE_HZ, Dice
from rppg_training.synthetic.portraits import oval, square_grid
from rppg_training.synthetic.scene import draw_rhythm

_DARK_LEVELS = 6  # added before a ratio, so that noise in black pixels stays small
_MOTION_GAINS = (0.25, 1.6)  # of borrowed motion, against the footage's own
_QUIET_GAINS = (0.3, 1.0)
_COLOUR_SPREAD = 0.08  # of the mixing of colours that stands for another camera
_CROP_NOISE_LEVELS = (0.00125, 0.02)  # of a crop's mean; a 150-pixel face from a webcam has about 0.006

_LAMP_CHANCE = 0.2
_LAMP_DEPTHS = (0.001, 0.025)
_LAMP_RGB, _GREENISH_CHANCE, _GREENISH_RGB = (0, 1.2), 0.7, (-0.25, 0.9)  # the last is of red and blue, beside green
_BANDS_CHANCE, _BANDS_PER_FACE = 0.3, (0.15, 1.5)  # a rolling shutter turns flicker into drifting bands
_SPOTLIGHT_CHANCE = 0.45  # the lamp lights the head alone
_HEAD_HALF_SIZES = (0.58, 0.85)  # in faces
_BLINK_CHANCE = 0.3  # on and off, as an LED is
_PLAIN_ROOM_CHANCE, _ROOM_LEVELS = 0.08, (-60, 320)  # past either end the room is black or clipped

_GREY_CHANCE = 0.14
_LUMA = (0.299, 0.587, 0.114)
_LOSS_CHANCE, _LOSS_S = 0.12, (0.1, 3.0)


def borrow_motion(dice: Dice, frames: Tensor, footage: ClipBank, chance: float) -> Tensor:
    """Play the changes of real footage on some clips, which gives its motion to every face and skin tone."""
    rows = dice.chance(chance).bool()
    if rows.any():
        few = Dice(int(rows.sum()), int(dice.index(1 << 30)[0]), dice.device)
        lifted = footage.sample(few, frames.shape[1])[0][..., :3] + _DARK_LEVELS
        changes = lifted.div_(lifted.mean(1, keepdim=True)).log_()
        frames[rows] *= changes.mul_(few.log_uniform(_MOTION_GAINS, 1, 1, 1, 1)).exp_()
    return frames


def quieten(dice: Dice, frames: Tensor, chance: float) -> Tensor:
    """Shrink all that changes in some clips. A codec can leave a tenth of a pulse, with as little beside it."""
    gain, rows = dice.log_uniform(_QUIET_GAINS, 1, 1, 1, 1), dice.chance(chance).bool()
    chosen = frames[rows]
    frames[rows] = torch.lerp(chosen.mean(1, keepdim=True), chosen, gain[rows])
    return frames


def other_camera(dice: Dice, frames: Tensor) -> Tensor:
    """Mix the colours a little, keeping grey grey, so that a few cameras' habits are not learned."""
    mix = dice.normal(3, 3) * _COLOUR_SPREAD
    mix = torch.eye(3, device=dice.device) + mix - mix.mean(1, keepdim=True)
    return (frames.flatten(1, 3) @ mix).view(frames.shape).clamp_(min=0)


def add_noise(dice: Dice, frames: Tensor) -> Tensor:
    levels = dice.log_uniform(_CROP_NOISE_LEVELS, 1, 1, 1, 1) * frames.shape[2]
    return frames.addcmul_(dice.normal(*frames.shape[1:]), levels)


def add_hazards(dice: Dice, frames: Tensor, crop_margin: float) -> Tensor:
    """Changes `frames` in place, and not the right answer."""
    at = square_grid(frames.shape[2], crop_margin, dice.device)
    head = oval(at / dice.uniform(_HEAD_HALF_SIZES, 1, 1, 1), 0, 0, 1, 1.2, edge=0.04)[:, None, ..., None]
    _light_lamp(dice, frames, at, head)
    rows = dice.chance(_PLAIN_ROOM_CHANCE).bool()
    frames[rows] = torch.lerp(dice.uniform(_ROOM_LEVELS, 1, 1, 1, 1)[rows].clamp(0, 300), frames[rows], head[rows])
    frames.clamp_(0, 255)
    rows = dice.chance(_GREY_CHANCE).bool()
    frames[rows] = (frames[rows] @ frames.new_tensor(_LUMA))[..., None].expand(-1, -1, -1, -1, 3)
    _lose_face(dice, frames)
    return frames


def _light_lamp(dice: Dice, frames: Tensor, at: Tensor, head: Tensor) -> None:
    """A lamp may have blood's own colour. What gives it away is that hair, eyes and clothes share it."""
    count = frames.shape[1]
    wave = draw_rhythm(dice, count)
    wave = torch.lerp(wave, wave.sign(), dice.chance(_BLINK_CHANCE, 1))[..., None]
    time_rad = (
        torch.arange(count, device=dice.device) * dice.log_uniform(ranges.RHYTHM_BPM, 1) * (math.pi / 30 / TIMELINE_HZ)
    )
    place_rad = at[:, 0, 1] * (2 * math.pi) * dice.log_uniform(_BANDS_PER_FACE, 1) * dice.normal(1).sign()
    bands = (time_rad[..., None] + place_rad[:, None] + dice.uniform((0, 2 * math.pi), 1, 1)).sin()
    wave = torch.lerp(wave.expand_as(bands), bands, dice.chance(_BANDS_CHANCE, 1, 1))

    greenish = dice.uniform(_GREENISH_RGB, 3).clamp(min=0).index_fill_(1, torch.tensor([1], device=dice.device), 1)
    tint = torch.lerp(dice.uniform(_LAMP_RGB, 3), greenish, dice.chance(_GREENISH_CHANCE, 1))
    tint *= dice.log_uniform(_LAMP_DEPTHS, 1)
    reach = torch.lerp(torch.ones_like(head), head, dice.chance(_SPOTLIGHT_CHANCE, 1, 1, 1, 1))
    rows = dice.chance(_LAMP_CHANCE).bool()
    frames[rows] *= (wave[rows, :, :, None, None] * (reach * tint[:, None, None, None])[rows]).add_(1)


def _lose_face(dice: Dice, frames: Tensor) -> None:
    """The runtime bridges a loss with a straight line from the last crop to the next."""
    count = frames.shape[1]
    lengths = (dice.log_uniform(_LOSS_S) * TIMELINE_HZ * dice.chance(_LOSS_CHANCE)).long().clamp(max=count - 1)
    for clip, length, place in zip(frames, lengths.tolist(), dice.share().tolist(), strict=True):
        if length:
            first = int(place * (count - 1 - length))
            shares = torch.linspace(0, 1, length + 1, device=dice.device)[:, None, None, None]
            clip[first : first + length + 1] = torch.lerp(clip[first], clip[first + length], shares)
