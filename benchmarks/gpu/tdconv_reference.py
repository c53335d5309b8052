"""TDConv as its papers write it, and the means to run the kernel on the same layer."""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from rppg_edge.engines.cuda.plugin.weights import pack_weights
from rppg_plugin.kernel import Buffers, Shape

# name: (token grid, backbone width)
BACKBONES = {"small": ((8, 14, 14), 384), "base": ((8, 14, 14), 768), "giant": ((8, 16, 16), 1408)}
SIDE_WIDTH = 128
_THETA = {"temporal": 0.7, "full": 0.6}
_EPS = 1e-5


@dataclass
class Layer:
    grid: tuple
    weight: torch.Tensor
    difference: torch.Tensor  # the 1x1x1 kernel of the second convolution, times theta
    norm: tuple  # mean, variance, scale, shift

    @classmethod
    def random(cls, grid, ins, outs, variant="temporal", device="cpu", dtype=torch.float64):
        weight = torch.randn(outs, ins, 3, 3, 3, device=device, dtype=dtype) / (27 * ins) ** 0.5
        taps = weight[:, :, ::2] if variant == "temporal" else weight
        mean, variance, scale, shift = torch.rand(4, outs, device=device, dtype=dtype)
        norm = (mean - 0.5, variance + 0.5, scale + 0.5, shift - 0.5)
        return cls(grid, weight, _THETA[variant] * taps.sum((2, 3, 4), keepdim=True), norm)

    def random_tokens(self, batch, channels):
        # Off-centre, as after a ReLU, which makes the difference term matter.
        return (torch.randn(batch, int(np.prod(self.grid)), channels, device=self.weight.device) + 0.5).half()

    def published(self, tokens):
        """Two convolutions, batch norm and ReLU, between transposes, in the layer's own precision."""
        volume = tokens.to(self.weight.dtype).transpose(1, 2).contiguous().unflatten(2, self.grid)
        volume = functional.conv3d(volume, self.weight, padding=1) - functional.conv3d(volume, self.difference)
        return functional.batch_norm(volume, *self.norm, eps=_EPS).relu_().flatten(2).transpose(1, 2).contiguous()

    def folded(self):
        mean, variance, scale, shift = (part.double() for part in self.norm)
        gain = scale / (variance + _EPS).sqrt()
        weight = self.weight.double() - functional.pad(self.difference, (1,) * 6)
        return weight * gain.view(-1, 1, 1, 1, 1), shift - gain * mean


class OnKernel:
    """A layer run by the kernel, on torch's memory and current stream."""

    def __init__(self, kernel, layer):
        weight, bias = layer.folded()
        self.kernel, self.grid, self.bias = kernel, layer.grid, bias.float()
        self.weights = torch.from_numpy(pack_weights(weight.float().cpu().numpy())).cuda()

    def __call__(self, tokens, output, workspace=None, residual=None, portable=False):
        tensors = (tokens, self.weights, self.bias, residual, output, workspace)
        pointers = [None if tensor is None else tensor.data_ptr() for tensor in tensors]
        shape = Shape(len(tokens), *self.grid, tokens.shape[2], output.shape[2])
        buffers = Buffers(*pointers, 0 if workspace is None else workspace.nbytes)
        self.kernel.enqueue(shape, buffers, torch.cuda.current_stream().cuda_stream, portable)
        return output


def relative_error(output, expected):
    """The largest error, over the largest value. One wrong border token shows in it, and so does a NaN."""
    return float((output.double() - expected).abs().max() / expected.abs().max())


def unpack(packed, outs, ins):
    """The (out, in, 3, 3, 3) kernel, read value by value from where docs/plugin.md says it lies."""
    o, i, tap = np.ogrid[:outs, :ins, :27]
    tile = (o // 128 * -(-ins // 64) + i // 64) * 27 + tap
    row = o % 128 // 32 * 32 + o % 8 // 2 * 8 + o % 32 // 8 * 2 + o % 2
    return packed[tile, row, (i % 64) ^ (row % 8 * 8)].reshape(outs, ins, 3, 3, 3)
