"""Batches of grey windows, with faces in every pose, tone and light that a few hundred pictures can be bent to."""

import math
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rppg_edge.faces.network import CLOSE_WINDOW_PX, WINDOW_FACES
from rppg_training.recipes.faces.clutter import PROP_FACES
from rppg_training.recipes.faces.pictures import CANVAS_FACES

_DARKEST_LEVEL = 10  # in the middle of a window. Darker faces would teach that noise is a face
_COARSE = 13  # smooth fields are computed on this grid, and interpolated
_LINE = torch.linspace(-0.5, 0.5, _COARSE) * WINDOW_FACES * (1 - 1 / CLOSE_WINDOW_PX)
_GRID = torch.complex(*torch.meshgrid(_LINE, _LINE, indexing="xy"))[None, None]


class Faces(NamedTuple):
    levels: Tensor  # (batch, 1, side, side), 0 to 255
    poses: Tensor  # (batch, 4): x, y, log size and roll
    covered_share: Tensor


def pose_faces(canvases: Tensor, backgrounds: Tensor, props: Tensor) -> Faces:
    """One window from each canvas, background and prop."""
    count = len(canvases)
    spread = torch.where(_chance(count, 0.4), 0.3, 1.0)  # a tracked face is nearly centred, and wants precision
    centre = spread * torch.complex(_uniform(count, -0.2, 0.2), _uniform(count, -0.2, 0.2))
    stretch = spread * torch.complex(_uniform(count, -0.42, 0.42), _normal(count, 0.33).clamp(-0.8, 0.8))
    at = (_GRID - centre) / stretch.exp()
    x, y = at.real, at.imag
    x = x * _normal(count, 0.07).exp() * torch.where(_chance(count, 0.5), -1, 1) + y * _normal(count, 0.04)
    # Turning the head moves its middle across its outline, and opening the mouth lengthens its lower half.
    depth = (-(x / 0.36).square() - (y / 0.55).square()).exp() - 0.4
    x, y = x - depth * _normal(count, 0.08).clamp(-0.18, 0.18), y - depth * _normal(count, 0.045)
    y = y - _normal(count, 0.03) * ((y - 0.25) * 12).tanh() * (depth + 0.4)
    x, y = x + 0.014 * _field(count, 6), y + 0.014 * _field(count, 6)
    radius = torch.hypot(x / 0.44, (y + 0.03) / 0.6)
    x, y, radius = _fine(torch.cat([x, y, radius], 1)).split(1, 1)
    places = torch.cat([x, y], 1).permute(0, 2, 3, 1)

    levels = _sample(canvases.float(), places / (CANVAS_FACES / 2), "border")
    skin, inner = ((1.1 - radius) * 5).clamp(0, 1), (radius < 0.8).float()
    skin_level = _mean(levels, inner)
    tone = torch.where(_chance(count, 0.4), _uniform(count, -1.2, 0.4).exp(), 1)
    flatness = torch.where(_chance(count, 0.3), _uniform(count, 0, 0.5), 0)  # webcams show softer features
    levels = levels.lerp(tone * levels.lerp(skin_level, flatness), skin)
    elsewhere = ((radius - _uniform(count, 1.0, 1.5)) * 6).clamp(0, 1) * _chance(count, 0.45)
    plain = backgrounds.float().lerp(_uniform(count, 0, 255), _chance(count, 0.3).float())
    levels = levels.lerp(plain, elsewhere)
    opacity, paint, cover = (_sample(props, places / (PROP_FACES / 2), "border") * _chance(count, 0.5)).split(1, 1)
    levels = levels * (1 - opacity) + paint * skin_level * tone
    poses = torch.cat([centre.real, centre.imag, stretch.real, stretch.imag], 1).flatten(1)
    return Faces(levels, poses, _mean(cover, inner).flatten())


def vary_negatives(windows: Tensor, props: Tensor) -> Tensor:
    """Props lie on these too, or a hand or a pair of glasses would come to mean a face."""
    count, levels = len(windows), windows.float()
    levels = torch.where(_chance(count, 0.5), levels.flip(3), levels)
    margin = (props.shape[2] - CLOSE_WINDOW_PX) // 2
    opacity, paint, _ = (props[..., margin:-margin, margin:-margin] * _chance(count, 0.2)).split(1, 1)
    varied: Tensor = levels * (1 - opacity) + paint * levels.mean((2, 3), keepdim=True)
    return varied


def film(levels: Tensor) -> Tensor:
    """Bytes, as some camera would give them in some light."""
    count = len(levels)
    slope = (_GRID * torch.complex(_normal(count, 1.0), _normal(count, 0.6))).real
    shade = _uniform(count, 0, 1).square() * (0.8 * (slope * _uniform(count, 1, 6)).tanh() + 0.25 * _field(count, 5))
    light = ((levels + 2) / 257).log() * _uniform(count, -0.45, 0.3).exp() + _fine(shade)
    exposure = torch.where(_chance(count, 0.3), _uniform(count, -2.4, 0), _normal(count, 0.3))
    levels = light.exp() * 255 + torch.where(_chance(count, 0.25), _uniform(count, 0, 70), 0)
    least_gain = _DARKEST_LEVEL / levels[..., 16:-16, 16:-16].mean((2, 3), keepdim=True)
    pictures = (levels * exposure.exp().maximum(least_gain)).clamp(0, 255)[:, 0].numpy()
    for picture, (blur, x, y, edge, depth) in zip(pictures, torch.rand(count, 5).tolist(), strict=True):
        if blur < 0.45:  # a small, moving or unfocused face
            picture[:] = cv2.GaussianBlur(picture, (7, 7), 0.3 + 1.3 * x * x, sigmaY=0.3 + x * y)
        if edge < 0.12:  # past the frame's edge its last pixels repeat
            turned, lost = np.rot90(picture, int(edge / 0.03)), int(16 * depth)
            turned[:lost] = turned[lost]
    noise = torch.randn(levels.shape) * _uniform(count, math.log(0.3), math.log(4)).exp()
    noise *= (torch.from_numpy(pictures)[:, None, 16:-16, 16:-16].mean((2, 3), keepdim=True) / 16).clamp(max=1)
    pixels = (torch.from_numpy(pictures)[:, None] + noise).clamp(0, 255).round().byte()
    some = pixels[::5].reshape(-1, CLOSE_WINDOW_PX).numpy()
    encoded = cv2.imencode(".jpg", some, [cv2.IMWRITE_JPEG_QUALITY, int(torch.randint(45, 95, ()))])[1]
    pixels[::5] = torch.from_numpy(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE)).view(-1, *pixels.shape[1:])
    return pixels


def _sample(pictures: Tensor, places: Tensor, padding: str) -> Tensor:
    return functional.grid_sample(pictures, places, padding_mode=padding, align_corners=False)


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum((2, 3), keepdim=True) / weights.sum((2, 3), keepdim=True)


def _fine(coarse: Tensor, side: int = CLOSE_WINDOW_PX) -> Tensor:
    spread = functional.interpolate(torch.eye(coarse.shape[2])[None], side, mode="linear", align_corners=True)[0]
    return spread.T @ (coarse @ spread)


def _field(count: int, cells: int) -> Tensor:
    return _fine(torch.randn(count, 1, cells, cells), _COARSE)


def _uniform(count: int, low: float, high: float) -> Tensor:
    return low + (high - low) * torch.rand(count, 1, 1, 1)


def _normal(count: int, deviation: float) -> Tensor:
    return deviation * torch.randn(count, 1, 1, 1)


def _chance(count: int, share: float) -> Tensor:
    return torch.rand(count, 1, 1, 1) < share
