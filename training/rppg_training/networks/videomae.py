"""The VideoMAE v2 encoder (Wang et al., 2023), opened up so that adapters can sit between its blocks."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

WINDOW_FRAMES = 16
TUBELET_FRAMES = 2


@dataclass(frozen=True)
class BackboneSize:
    crop_px: int
    patch_px: int
    width: int
    depth: int
    heads: int
    mlp_width: int


SIZES = {
    "giant": BackboneSize(224, 14, 1408, 40, 16, 6144),
    "base": BackboneSize(224, 16, 768, 12, 12, 3072),
    "small": BackboneSize(224, 16, 384, 12, 6, 1536),
    "tiny": BackboneSize(16, 4, 64, 9, 4, 128),  # ours, for tests: no pretrained weights exist
}


class Block(nn.Module):
    def __init__(self, size: BackboneSize) -> None:
        super().__init__()
        self.heads = size.heads
        self.explicit_attention = False  # for export: the four operators that backends know how to fuse
        self.norm1 = nn.LayerNorm(size.width, eps=1e-6)
        self.qkv = nn.Linear(size.width, 3 * size.width)
        self.proj = nn.Linear(size.width, size.width)
        self.norm2 = nn.LayerNorm(size.width, eps=1e-6)
        self.fc1 = nn.Linear(size.width, size.mlp_width)
        self.fc2 = nn.Linear(size.mlp_width, size.width)

    def forward(self, tokens: Tensor) -> Tensor:
        attended = tokens + self.proj(self._attend(self.norm1(tokens)))
        result: Tensor = attended + self.fc2(functional.gelu(self.fc1(self.norm2(attended))))
        return result

    def _attend(self, tokens: Tensor) -> Tensor:
        query, key, value = (part.unflatten(2, (self.heads, -1)) for part in self.qkv(tokens).chunk(3, 2))
        query, value = query.transpose(1, 2), value.transpose(1, 2)
        if self.explicit_attention:
            mixed: Tensor = ((query * query.shape[3] ** -0.5) @ key.permute(0, 2, 3, 1)).softmax(-1) @ value
        else:
            mixed = functional.scaled_dot_product_attention(query, key.transpose(1, 2), value)
        return mixed.transpose(1, 2).flatten(2)


class VideoMae(nn.Module):
    positions: Tensor

    def __init__(self, size: BackboneSize) -> None:
        super().__init__()
        self.patch_px = size.patch_px
        side = size.crop_px // size.patch_px
        self.grid = (WINDOW_FRAMES // TUBELET_FRAMES, side, side)
        # The published convolution has a stride equal to its kernel, which makes it one matrix product.
        self.patch = nn.Linear(TUBELET_FRAMES * size.patch_px**2 * 3, size.width)
        self.blocks = nn.ModuleList(Block(size) for _ in range(size.depth))
        self.norm = nn.LayerNorm(size.width, eps=1e-6)
        self.register_buffer("positions", _sinusoids(self.grid[0] * side * side, size.width), persistent=False)

    def embed(self, windows: Tensor) -> Tensor:
        """Scaled pixels (B, 16, H, W, 3) to tokens (B, N, width), in order of time, row and column."""
        _, rows, columns = self.grid
        patches = windows.reshape(-1, TUBELET_FRAMES, rows, self.patch_px, columns, self.patch_px * 3)
        patches = patches.permute(0, 2, 4, 1, 3, 5).reshape(-1, len(self.positions), self.patch.in_features)
        tokens: Tensor = self.patch(patches)
        return tokens + self.positions


def _sinusoids(count: int, width: int) -> Tensor:
    index, channel = (torch.arange(n, dtype=torch.float64, device="cpu") for n in (count, width // 2))
    angles = index[:, None] / 10_000 ** (2 * channel / width)
    return torch.stack([angles.sin(), angles.cos()], 2).flatten(1).float()
