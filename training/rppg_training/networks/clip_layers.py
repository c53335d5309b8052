"""Convolutions and pools over (B, T, C, H, W) that serve a whole clip, a stream, and the exported graph."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from rppg_training.networks.streaming import History

# Winograd's minimal filtering along time, F(n, 3), by n: the transforms of the input, kernel and output.
# A still picture passes through row 1 alone and the other rows carry differences, so FP16 loses nothing by it.
_WINOGRAD = {
    2: (
        [[1, 0, -1, 0], [0, 1 / 2, 1 / 2, 0], [0, -1, 1, 0], [0, 1, 0, -1]],
        [[1, 0, 0], [1, 1, 1], [1 / 2, -1 / 2, 1 / 2], [0, 0, 1]],
        [[1, 1, 1, 0], [0, 1, -1, -1]],
    ),
    4: (
        [
            [1, 0, -5 / 4, 0, 1 / 4, 0],
            [0, 1 / 2, 1 / 2, -1 / 8, -1 / 8, 0],
            [0, 1, -1, -1 / 4, 1 / 4, 0],
            [0, -1, -1 / 2, 1, 1 / 2, 0],
            [0, 1, -1 / 2, -1, 1 / 2, 0],
            [0, 1, 0, -5 / 4, 0, 1 / 4],
        ],
        [
            [1, 0, 0],
            [4 / 3, 4 / 3, 4 / 3],
            [-2 / 3, 2 / 3, -2 / 3],
            [1 / 12, 1 / 6, 1 / 3],
            [1 / 12, -1 / 6, 1 / 3],
            [0, 0, 4],
        ],
        [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]],
    ),
}


def with_past(x: Tensor, history: History, name: str, length: int) -> Tensor:
    """Prepend the last `length` time steps. A stream starts as if its first one had always been there."""
    return history.extend(name, x, length, dim=1, fresh=x[:, :1].expand(-1, length, -1, -1, -1))


def with_ends_repeated(x: Tensor) -> Tensor:
    clip = x.transpose(1, 2)  # joined in this order, a channels-last clip stays so
    return torch.cat([clip[:, :, :1], clip, clip[:, :, -1:]], 2).transpose(1, 2)


def halve_side(x: Tensor) -> Tensor:
    return torch.unflatten(functional.avg_pool2d(x.flatten(0, 1), 2), 0, (-1, x.shape[1]))


def halve_time(x: Tensor) -> Tensor:
    pairs = x.shape[1] // 2
    return (x[:, : 2 * pairs : 2] + x[:, 1 : 2 * pairs : 2]) * 0.5


def double_time(x: Tensor) -> Tensor:
    return torch.stack([x, x], 2).flatten(1, 2)


class ConvBlock(nn.Module):
    """Convolution, batch norm and ELU: centred on a whole clip, and one time step late on a stream."""

    def __init__(self, name: str, inputs: int, outputs: int, kernel: tuple[int, int, int], steps: int) -> None:
        super().__init__()
        self.name = name
        self.steps = steps  # the time steps that reach it in one call of a stream
        self.repeat_ends = False  # a whole clip is padded in time as a stream is, not with zeros
        self.conv = nn.Conv3d(inputs, outputs, kernel)
        self.norm = nn.BatchNorm3d(outputs)

    def forward(self, x: Tensor, history: History | None) -> Tensor:
        padding = [size // 2 for size in self.conv.kernel_size]
        if history is not None and padding[0]:
            x, padding[0] = with_past(x, history, self.name, 2), 0
        elif self.repeat_ends:
            x, padding[0] = with_ends_repeated(x), 0
        x = functional.conv3d(x.transpose(1, 2), self.conv.weight, self.conv.bias, padding=padding)
        return functional.elu(self.norm(x), inplace=True).transpose(1, 2)


class FoldedConvBlock(nn.Module):
    """A streaming ConvBlock as one 2-D convolution, with batch norm folded in and time folded into channels.

    Four time steps take six products instead of twelve, and two take four instead of six.
    """

    spread: Tensor
    gather: Tensor

    def __init__(self, block: ConvBlock) -> None:
        super().__init__()
        fused = fuse_conv_bn_eval(block.conv, block.norm)
        assert fused.bias is not None
        weight, bias = fused.weight.detach(), fused.bias.detach()
        self.name = block.name
        self.temporal = weight.shape[2] > 1
        self.groups = block.steps + 2 if self.temporal and block.steps > 1 else 1
        if self.groups > 1:
            spread, kernel, gather = (weight.new_tensor(matrix) for matrix in _WINOGRAD[block.steps])
            self.register_buffer("spread", spread)
            self.register_buffer("gather", gather)
            weight = torch.einsum("gt,octhw->gochw", kernel, weight).flatten(0, 1)
            # Group 1 reaches every output with a factor of one, so it alone carries the bias.
            bias = functional.pad(bias, (len(bias), len(bias) * (self.groups - 2)))
        else:
            weight = weight.transpose(1, 2).flatten(1, 2)
        self.weight, self.bias = nn.Parameter(weight.contiguous()), nn.Parameter(bias)

    def forward(self, x: Tensor, history: History) -> Tensor:
        steps, _, *side = x.shape[1:]
        if self.temporal:
            x = with_past(x, history, self.name, 2)
        if self.groups > 1:
            x = self.spread @ x.flatten(2)
        x = x.reshape(-1, self.weight.shape[1] * self.groups, *side)
        x = functional.conv2d(x, self.weight, self.bias, padding=self.weight.shape[-1] // 2, groups=self.groups)
        if self.groups > 1:
            x = self.gather @ x.unflatten(1, (self.groups, -1)).flatten(2)
        return functional.elu(x).reshape(-1, steps, len(self.bias) // self.groups, *side)
