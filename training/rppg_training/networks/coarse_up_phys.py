"""A stand-in for UP-Phys that trains on 16 px crops, at a fiftieth of the cost, and then becomes the 128 px network.

Up to its last pool it treats each pixel alone. In the full network the first two layers average over about one such
pixel and the next five use only their centre taps, so that the same sums are done on a finer grid.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from rppg_training.networks.clip_layers import ConvBlock, with_ends_repeated
from rppg_training.networks.streaming import History
from rppg_training.networks.up_phys import Ram, UpPhys, UpPhysConfig

SHRINK = 8  # the full network's first three pools
_AVERAGING = ("start", "loop1a")
_ACROSS_PIXELS = ("loop4a", "loop4b")
# These layers use half of their channels, which nearly halves a step's time. The rest stay free for later training.
_NARROW = ("start", "loop1a", "loop1b", "encoder1a", "decoder1")
_OPEN_GATE = 2.0  # a gate begins at 0.88, so that the two RAMs do not shrink the signal sixteenfold
# A level, a slope and a bend over three frames. A pulse changes a standardised pixel by about a thousandth a frame,
# so without these gains the first thousands of steps would go on finding it.
TIME_BASIS = ((1 / 3, 1 / 3, 1 / 3), (-40.0, 0.0, 40.0), (-15.0, 30.0, -15.0))


class _Layer(nn.Module):
    """A ConvBlock without batch norm, whose statistics a few bursts of motion would decide."""

    basis: Tensor

    def __init__(self, block: ConvBlock, inputs: int) -> None:
        super().__init__()
        self.name, self.repeat_ends = block.name, block.repeat_ends
        outputs, _, steps, side, _ = block.conv.weight.shape
        outputs //= 2 if block.name in _NARROW else 1
        side = side if block.name in _ACROSS_PIXELS else 1
        self.shape = (outputs, side, side, inputs, steps)
        weight = torch.randn(self.shape) / math.sqrt(inputs * steps) / side
        if inputs == outputs:  # near minus one: two ELUs then limit a burst on both sides
            weight *= 0.4
            weight[:, side // 2, side // 2, :, steps // 2] -= torch.eye(inputs)
        # As a matrix with two short sides, which is what SOAP is quick on.
        self.weight = nn.Parameter(weight.reshape(-1, inputs * steps))
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.register_buffer("basis", torch.tensor(TIME_BASIS) if block.repeat_ends else torch.eye(steps))

    def kernel(self) -> Tensor:
        return (self.weight.view(self.shape) @ self.basis).permute(0, 3, 4, 1, 2)

    def forward(self, x: Tensor, history: History | None) -> Tensor:
        kernel = self.kernel()
        padding = [size // 2 for size in kernel.shape[2:]]
        if self.repeat_ends:
            x, padding[0] = with_ends_repeated(x), 0
        clip = x.transpose(1, 2).contiguous(memory_format=torch.channels_last_3d)
        if kernel.shape[-1] > 1:
            clip = functional.conv3d(clip, kernel, self.bias, padding=padding)
        else:  # with the pixels in one row, torch takes its quick path
            row = functional.conv2d(clip.flatten(3), kernel.flatten(3), self.bias, padding=padding[:2])
            clip = torch.unflatten(row, 3, clip.shape[3:])
        return functional.elu(clip).transpose(1, 2)

    @torch.no_grad()
    def write_into(self, block: ConvBlock) -> None:
        kernel, side = self.kernel(), block.conv.weight.shape[-1]
        if self.name in _AVERAGING:
            kernel = kernel.expand(-1, -1, -1, side, side) / side**2
        edge, unused = (side - kernel.shape[-1]) // 2, block.conv.in_channels - kernel.shape[1]
        block.conv.weight[: len(kernel)] = functional.pad(kernel, [edge] * 4 + [0, 0, 0, unused])
        assert block.conv.bias is not None
        block.conv.bias[: len(kernel)] = self.bias
        block.norm.weight.fill_(math.sqrt(1 + block.norm.eps))


class _Gates(Ram):
    """RAM in channels-last order, and without its attention term, which shrinks with the number of pixels."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, "F")
        for conv in (self.rows, self.columns):
            assert conv.bias is not None
            nn.init.constant_(conv.bias, _OPEN_GATE)

    def forward(self, clip: Tensor) -> Tensor:
        x = clip.flatten(0, 1).permute(0, 2, 3, 1)
        profiles = torch.cat([x.mean(2), x.mean(1)], 1).transpose(1, 2)
        rows, columns = (gate.transpose(1, 2).contiguous() for gate in self.gates(profiles))
        return torch.unflatten((x * rows[:, :, None] * columns[:, None]).permute(0, 3, 1, 2), 0, clip.shape[:2])


class CoarseUpPhys(UpPhys):
    """Takes whole clips whose side is that of `config` over SHRINK."""

    def __init__(self, config: UpPhysConfig) -> None:
        super().__init__(config)
        channels = 3
        for name, block in self.blocks().items():
            self.layers[name] = layer = _Layer(block, channels)
            channels = len(layer.bias)
        self.ram1, self.ram2 = _Gates(config.width), _Gates(config.width)

    def _halve_early(self, x: Tensor) -> Tensor:
        return x

    def enlarged(self) -> UpPhys:
        network = UpPhys(self.config).to(self.end.weight.device)
        for name, block in network.blocks().items():
            layer = self.layers[name]
            assert isinstance(layer, _Layer)
            layer.write_into(block)
        for name in ("ram1", "ram2", "end"):
            network.get_submodule(name).load_state_dict(self.get_submodule(name).state_dict())
        network.calibration, network.provenance = self.calibration, self.provenance
        return network.eval()
