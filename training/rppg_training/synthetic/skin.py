"""The colour of skin, and what a pulse does to it."""

import torch
from torch import Tensor

from rppg_training.synthetic.dice import Dice

_DARKEST_RGB = (62.0, 41.0, 33.0)
_LIGHTEST_RGB = (236.0, 196.0, 176.0)
_RECOLOUR_GAINS = (0.3, 1.6)  # past these a face no longer looks like one
_RECOLOUR_SHARE = (-0.3, 2)  # of the way to the other tone; a draw past 0 or 1 is none or all of it
# What red and blue lose to a pulse, as shares of green's loss. Cameras and lamps differ about this much.
_RED_SHARE, _BLUE_SHARE = (0.2, 0.65), (0.4, 0.9)
_ODD_CAMERA_CHANCE, _ODD_CAMERA_SPREAD = 0.2, 0.2
_RED_LIMITS = (-0.1, 0.8)
_FAIR_GREEN_LEVEL, _DARKEST_SHARE = 160, 0.2


def draw_recolour(dice: Dice, own_rgb: Tensor, darkness: float) -> Tensor:
    """Gains (B, 3) that take skin of (B, 3) part or all of the way to another tone."""
    lightness = dice.share(1) ** darkness
    tone_rgb = torch.lerp(own_rgb.new_tensor(_DARKEST_RGB), own_rgb.new_tensor(_LIGHTEST_RGB), lightness)
    gains: Tensor = (tone_rgb / (own_rgb + 1)).clamp(*_RECOLOUR_GAINS) ** dice.uniform(_RECOLOUR_SHARE, 1).clamp(0, 1)
    return gains


def draw_blood_rgb(dice: Dice, skin_rgb: Tensor) -> Tensor:
    """(B, 3): what each colour of this skin loses, for each unit of green that fair skin would."""
    red_blue = torch.cat([dice.uniform(_RED_SHARE, 1), dice.uniform(_BLUE_SHARE, 1)], 1)
    red, blue = (red_blue + dice.normal(2) * dice.chance(_ODD_CAMERA_CHANCE, 1) * _ODD_CAMERA_SPREAD).unbind(1)
    colour = torch.stack([red.clamp(*_RED_LIMITS), torch.ones_like(red), blue], 1)
    # Melanin absorbs the light that would have reached the blood.
    return colour * (skin_rgb[:, 1:2] / _FAIR_GREEN_LEVEL).clamp(_DARKEST_SHARE, 1).sqrt()


def add_blood(rgb: Tensor, skin: Tensor, blood: Tensor, blood_rgb: Tensor) -> Tensor:
    """Darken frames (B, T, H, W, 3) by `blood` (B, T) in the colour (B, 3), where `skin` (B, T or 1, H, W, 1) is."""
    loss = skin * blood[..., None, None, None] * blood_rgb[:, None, None, None]
    return loss.neg_().add_(1).mul_(rgb)
