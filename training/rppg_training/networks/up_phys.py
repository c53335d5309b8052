"""UP-Phys: the Contrast-Phys backbone (Sun and Li, 2022) with an attention module, RAM, after each encoder."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from rppg_edge import InputError
from rppg_edge.engines.manifest import StreamSpec
from rppg_training.networks.clip_layers import (
    ConvBlock,
    FoldedConvBlock,
    double_time,
    halve_side,
    halve_time,
    with_past,
)
from rppg_training.networks.streaming import History, Network

_STEP_FRAMES = 4
# One time step for each convolution and one before encoder2's pool, each at its own rate: 2 + 4 + 2 + 8 + 8 + 2 + 1.
_DELAY_FRAMES = 27
_STATISTICS_S = 10.0  # a stream's statistics forget over the length of a training clip
_VARIANCE_FLOOR = 1e-4


@dataclass(frozen=True)
class UpPhysConfig:
    ram: bool = True  # without it the network is Contrast-Phys
    ram_gate: str = "F"  # RAM's gates multiply its input, F. In checkpoints of 0.1.0 it is the attended features, G
    crop_px: int = 128
    crop_margin: float = 1.5
    frame_rate_hz: float = 30.0
    width: int = 64
    cells: int = 2  # the side, S, of the ST-rPPG block
    # The first convolution over time repeats a clip's first and last frame. Zeros would look like a burst of motion.
    repeat_ends: bool = False
    batch_statistics: bool = True  # without them, batch norm is a fixed scale and shift in training too

    def __post_init__(self) -> None:
        if self.ram_gate not in ("F", "G"):
            raise InputError(f"RAM's gate must be F or G, not {self.ram_gate!r}")
        if self.crop_px <= 0 or self.crop_px % (16 * self.cells):
            raise InputError(f"UP-Phys needs a crop that is a multiple of {16 * self.cells} pixels, not {self.crop_px}")


class Ram(nn.Module):
    """Attention along rows and columns. Each time step is treated alone, so it needs no history."""

    def __init__(self, channels: int, gate: str) -> None:
        super().__init__()
        hidden = max(8, channels // 32)
        self.gate = gate
        self.squeeze = nn.Conv1d(channels, hidden, 1)
        self.norm: nn.Module = nn.BatchNorm1d(hidden)
        self.rows = nn.Conv1d(hidden, channels, 1)
        self.columns = nn.Conv1d(hidden, channels, 1)

    def forward(self, clip: Tensor) -> Tensor:
        x = clip.flatten(0, 1)
        attended = x + _outer(x.amax(3).softmax(2), x.amax(2).softmax(2))
        gates = _outer(*self.gates(torch.cat([attended.mean(3), attended.mean(2)], 2)))
        return torch.unflatten((attended if self.gate == "G" else x) * gates, 0, (-1, clip.shape[1]))

    def gates(self, profiles: Tensor) -> tuple[Tensor, Tensor]:
        """The gates of the rows and of the columns, from their means side by side."""
        rows, columns = functional.elu(self.norm(self.squeeze(profiles))).split(profiles.shape[2] // 2, 2)
        return self.rows(rows).sigmoid(), self.columns(columns).sigmoid()

    def fold(self) -> None:
        assert isinstance(self.norm, nn.BatchNorm1d)
        self.squeeze, self.norm = fuse_conv_bn_eval(self.squeeze, self.norm), nn.Identity()


def _outer(rows: Tensor, columns: Tensor) -> Tensor:
    return rows.unsqueeze(3) * columns.unsqueeze(2)


class UpPhys(Network):
    config_type = UpPhysConfig
    config: UpPhysConfig

    def __init__(self, config: UpPhysConfig) -> None:
        super().__init__()
        self.config = config
        self.name = "up-phys" if config.ram else "contrast-phys"
        self.spec = StreamSpec(config.frame_rate_hz, config.crop_px, config.crop_margin, _STEP_FRAMES, _DELAY_FRAMES)
        width, cube = config.width, (3, 3, 3)
        blocks = [ConvBlock("start", 3, width // 2, (1, 5, 5), 4), ConvBlock("loop1a", width // 2, width, cube, 4)]
        steps = {"loop1b": 4, "encoder1a": 2, "encoder1b": 2, "encoder2a": 1, "encoder2b": 1, "loop4a": 1, "loop4b": 1}
        blocks += [ConvBlock(name, width, width, cube, count) for name, count in steps.items()]
        blocks += [ConvBlock("decoder1", width, width, (3, 1, 1), 2), ConvBlock("decoder2", width, width, (3, 1, 1), 4)]
        self.layers = nn.ModuleDict({block.name: block for block in blocks})
        self.blocks()["loop1a"].repeat_ends = config.repeat_ends
        self.ram1, self.ram2 = (Ram(width, config.ram_gate) if config.ram else nn.Identity() for _ in range(2))
        self.end = nn.Linear(width, 1)
        self.activation_type = torch.float32

    def train(self, mode: bool = True) -> "UpPhys":
        super().train(mode and self.config.batch_statistics)  # no other layer has a mode
        self.training = mode
        return self

    def blocks(self) -> dict[str, ConvBlock]:
        return {name: layer for name, layer in self.layers.items() if isinstance(layer, ConvBlock)}

    def block(self, frames: Tensor) -> Tensor:
        """The ST-rPPG block, (B, S*S + 1, T): each cell's pulse, row by row, and then their mean."""
        if frames.shape[1] < _STEP_FRAMES:
            raise InputError(f"UP-Phys needs at least {_STEP_FRAMES} frames, but got {frames.shape[1]}")
        variance, mean = torch.var_mean(frames, dim=(1, 2, 3), keepdim=True)
        features = self._features(_standardise(frames, mean, variance).permute(0, 1, 4, 2, 3), None)
        cells = self._read_out(features, self.config.cells)
        return torch.cat([cells, cells.mean(1, keepdim=True)], 1)

    def forward(self, frames: Tensor) -> Tensor:
        return self.block(frames)[:, -1]

    def step(self, frames: Tensor, history: History) -> Tensor:
        x = frames.permute(0, 1, 4, 2, 3)
        x = _standardise(x, *self._running_statistics(x, history))
        return self._read_out(self._features(x.to(self.activation_type), history), 1).flatten(1)

    def for_export(self, half: bool) -> "UpPhys":
        network = copy.deepcopy(self).eval()
        for name, block in network.blocks().items():
            network.layers[name] = FoldedConvBlock(block)
        for ram in (network.ram1, network.ram2):
            if isinstance(ram, Ram):
                ram.fold()
        if half:
            network.activation_type = torch.float16
            nn.ModuleList([network.layers, network.ram1, network.ram2]).half()
        return network

    def _features(self, x: Tensor, history: History | None) -> Tensor:
        def run(x: Tensor, *names: str) -> Tensor:
            for name in names:
                x = self.layers[name](x, history)
            return x

        frame_count = x.shape[1]
        x = run(self._halve_early(run(x, "start")), "loop1a", "loop1b")
        x = self._halve_early(self.ram1(run(halve_time(self._halve_early(x)), "encoder1a", "encoder1b")))
        if history is not None:  # three time steps late here; a fourth makes the pool's pairs those of a clip
            x = with_past(x, history, "align", 1)
        x = run(halve_side(self.ram2(run(halve_time(x), "encoder2a", "encoder2b"))), "loop4a", "loop4b")
        for name, length in (("decoder1", frame_count // 2), ("decoder2", frame_count)):
            x = run(double_time(x), name)
            if length % 2:
                x = torch.cat([x, x[:, -1:]], 1)
        return x

    def _halve_early(self, x: Tensor) -> Tensor:
        return halve_side(x)

    def _read_out(self, features: Tensor, cells: int) -> Tensor:
        """Always in FP32: the pulse is a small ripple on these averages."""
        with torch.autocast(features.device.type, enabled=False):
            pooled = functional.avg_pool2d(features.flatten(0, 1).float(), features.shape[-1] // cells)
            pulse = functional.conv2d(pooled, self.end.weight[..., None, None], self.end.bias)
        return pulse.reshape(-1, features.shape[1], cells * cells).transpose(1, 2)

    def _running_statistics(self, x: Tensor, history: History) -> tuple[Tensor, Tensor]:
        """Each colour's mean and variance: of all frames so far, until the oldest begin to fade."""
        step_mean = _colour_mean(x)
        step_variance = _colour_mean((x - step_mean).square())
        most_steps = _STATISTICS_S * self.spec.frame_rate_hz / _STEP_FRAMES
        steps = (history.recall("steps", torch.zeros_like(step_mean)) + 1).clamp(max=most_steps)
        past_mean, past_variance = history.recall("mean", step_mean), history.recall("variance", step_variance)
        drift = step_mean - past_mean
        mean = past_mean + drift / steps
        variance = past_variance + (step_variance - past_variance + drift * (step_mean - mean)) / steps
        for name, value in (("steps", steps), ("mean", mean), ("variance", variance)):
            history.store(name, value)
        return mean, variance


def _colour_mean(x: Tensor) -> Tensor:
    return x.mean((3, 4), keepdim=True).mean(1, keepdim=True)


def _standardise(x: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
    return (x - mean) / (variance + _VARIANCE_FLOOR).sqrt()


def rename_contrast_phys(published: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Give the authors' state dict this network's keys. Unknown keys stay, for a strict load to refuse."""
    modules = {"end.1": "end"}
    for stage in ("start", "decoder1", "decoder2"):
        modules |= {f"{stage}.0": f"layers.{stage}.conv", f"{stage}.1": f"layers.{stage}.norm"}
    for stage in ("loop1", "encoder1", "encoder2", "loop4"):
        for letter, index in (("a", 1), ("b", 4)):
            modules[f"{stage}.{index}"] = f"layers.{stage}{letter}.conv"
            modules[f"{stage}.{index + 1}"] = f"layers.{stage}{letter}.norm"
    renamed = {}
    for key, tensor in published.items():
        module, _, field = key.rpartition(".")
        name = f"{modules[module]}.{field}" if module in modules else key
        renamed[name] = tensor.reshape(1, -1) if name == "end.weight" else tensor
    return renamed
