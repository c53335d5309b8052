"""Clips with a known answer, made from unlabelled footage. Frames are (B, T, H, W, 3) at the generator's rate."""

import torch
from torch import Tensor
from torch.nn import functional

from rppg_training.recipes.finetuning.segments import DARK_LEVELS


def shuffled_noise(frames: Tensor, generator: torch.Generator) -> Tensor:
    """What changes from frame to frame in (T, H, W, 3): the camera's noise, in an order that leaves it no rhythm."""
    noise: Tensor = (frames[1:-1] - (frames[:-2] + frames[2:]) / 2) * 1.5**-0.5
    return noise[torch.randperm(len(frames), generator=generator) % len(noise)]


def photograph(frames: Tensor, generator: torch.Generator) -> Tensor:
    """The middle frame of (T, H, W, 3) held still, under the same camera's noise."""
    return shuffled_noise(frames, generator).add_(frames[len(frames) // 2]).clamp_(0, 255)


def paint(frames: Tensor, signature: Tensor, pulse: Tensor) -> Tensor:
    """Add a pulse (B, T) in the colour and places of `signature` (B, H, W, 3)."""
    return frames.addcmul((frames + DARK_LEVELS).mul_(signature[:, None]), pulse[..., None, None, None])


def sway(frames: Tensor, motion: Tensor) -> Tensor:
    """Move each frame by (B, T, 4): x and y in crop sides, zoom and roll."""
    x, y, zoom, roll = motion.flatten(0, 1).unbind(1)
    matrices = torch.stack([1 + zoom, -roll, 2 * x, roll, 1 + zoom, 2 * y], 1).view(-1, 2, 3)
    pictures = frames.flatten(0, 1).permute(0, 3, 1, 2)
    grid = functional.affine_grid(matrices, list(pictures.shape), align_corners=False)
    moved = functional.grid_sample(pictures, grid, padding_mode="border", align_corners=False)
    return moved.permute(0, 2, 3, 1).reshape(frames.shape)


def relight(frames: Tensor, change_rgb: Tensor) -> Tensor:
    """Scale each frame's colours by one plus (B, T, 3)."""
    return (frames * (1 + change_rgb[:, :, None, None])).clamp_(0, 255)
