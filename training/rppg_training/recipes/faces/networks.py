"""The face networks in PyTorch, and the file that the runtime reads them from."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights, parametrize

from rppg_edge.faces.network import LOG_LEVELS, OUTPUTS
from rppg_edge.support.files import atomic_path

LAYERS = {  # side, stride and channels
    "scan": ((4, 2, 12), (3, 2, 16), (3, 1, 24), (3, 1, 32)),
    "close": ((4, 2, 16), (3, 2, 32), (3, 1, 32), (3, 1, 48), (3, 2, 64), (3, 1, 128)),
}


class _ZeroSum(nn.Module):
    def forward(self, kernel: Tensor) -> Tensor:
        return kernel - kernel.mean((2, 3), keepdim=True)


class FaceNetwork(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.convolutions, self.norms = nn.ModuleList(), nn.ModuleList()
        width = 1
        for side, stride, channels in LAYERS[name]:
            self.convolutions.append(nn.Conv2d(width, channels, side, stride, bias=False))
            self.norms.append(nn.BatchNorm2d(channels, momentum=0.03))
            width = channels
        parametrize.register_parametrization(self.convolutions[0], "weight", _ZeroSum())
        self.head = nn.Conv2d(width, len(OUTPUTS), 1)
        nn.init.zeros_(self.head.weight)

    def forward(self, gray: Tensor) -> Tensor:
        """(batch, 1, height, width) bytes to (batch, OUTPUTS, rows, columns)."""
        values = torch.from_numpy(LOG_LEVELS)[gray.int()]
        for convolution, norm in zip(self.convolutions, self.norms, strict=True):
            values = norm(convolution(values).contiguous(memory_format=torch.channels_last)).relu_()
        answers: Tensor = self.head(values)
        return answers


@torch.no_grad()
def write_weights(networks: nn.ModuleDict, path: Path) -> None:
    """With batch normalisation folded in, and kernels as (side, side, channels, outputs)."""
    arrays: dict[str, Any] = {}
    network: Any
    for name, network in networks.items():
        layers = [
            fuse_conv_bn_weights(
                conv.weight, None, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
            )
            for conv, norm in zip(network.convolutions, network.norms, strict=True)
        ]
        for index, (kernel, bias) in enumerate([*layers, (network.head.weight, network.head.bias)]):
            stored = kernel.half() if index else kernel  # rounded, the first would no longer sum to zero
            arrays[f"{name}.{index}.kernel"] = stored.permute(2, 3, 1, 0).contiguous().numpy(force=True)
            arrays[f"{name}.{index}.bias"] = bias.numpy(force=True)
        arrays[f"{name}.strides"] = np.array([*(stride for _, stride, _ in LAYERS[name]), 1])
    with atomic_path(path) as scratch:
        np.savez(scratch, **arrays)
