"""The default model: learn where to look, cancel what is not a pulse, then filter in time.

Its output is trained to the true pulse at unit variance, and to zero without one, so its size says how sure it is.
"""

import copy
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rppg_edge.engines.manifest import StreamSpec
from rppg_training.networks.streaming import History, Network

# A call costs little more for eight frames than for four, since its operators are all small.
_STEP_FRAMES = 8
_UNREST_FRAMES = 48  # over which a pixel's lasting restlessness is taken
_SPAN_FRAMES = 4


@dataclass(frozen=True)
class LiteConfig:
    crop_px: int = 24
    crop_margin: float = 1.35
    delay_frames: int = 12
    maps: int = 12
    map_width: int = 16
    map_frames: int = 4  # that share one choice of regions; 4 or 8
    cancelled: int = 16
    width: int = 56
    dilations: tuple[int, ...] = (1, 2, 4, 8, 16, 32)


def _running_sum(history: History, name: str, x: Tensor, memory: float) -> Tensor:
    """Exponentially fading sums along axis 1 of (B, T, C), over about `memory` entries."""
    decay = 1 - 1 / memory
    before = history.recall(name, torch.zeros_like(x[:, :1]))
    if x.shape[1] == 1:
        sums = before * decay + x
    else:
        lag = torch.arange(x.shape[1], dtype=torch.float32, device=x.device)
        fading = (decay ** (lag[:, None] - lag).abs()).tril()
        sums = fading @ x + before * (decay * fading[:, :1])
    history.store(name, sums[:, -1:])
    return sums


class _Pool(nn.Module):
    """Averages the change over soft regions, chosen every few frames from the face's colours and restlessness."""

    def __init__(self, config: LiteConfig) -> None:
        super().__init__()
        width, self.map_frames = config.map_width, config.map_frames
        self.place = nn.Parameter(torch.zeros(width, config.crop_px, config.crop_px))
        self.first = nn.Conv2d(12, width, 3, padding=1)
        self.rest = nn.Sequential(
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(width, config.maps, 1, bias=False),
        )
        # Brightness and two colour differences: a pulse and a disturbance differ mostly in the latter.
        opponent = torch.tensor([[1 / 3, 1 / 3, 1 / 3], [-1.5, 1.5, 0], [0, 1.5, -1.5]])
        self.opponent: Tensor
        self.register_buffer("opponent", opponent, persistent=False)

    def forward(self, frames: Tensor, history: History, ones: Tensor) -> Tensor:
        """(B, T, H, W, 3) to (B, T, 3 * maps), in percent a frame."""
        count, side_px = frames.shape[1:3]
        every, pixels = self.map_frames, side_px * side_px
        memory = _UNREST_FRAMES / every
        level = self.opponent @ (frames + 4).log().flatten(2, 3).transpose(2, 3)  # (B, T, 3, P)
        joined = history.extend("level", level, 1, 1, fresh=level[:, :1])
        change = ((level - joined[:, :-1]) * 100).reshape(-1, every, 3, pixels)

        look = level[:, every - 1 :: every].reshape(-1, 3, side_px, side_px)
        third = side_px // 3
        centre = look[..., third:-third, third:-third].mean((2, 3), keepdim=True)
        recent = change.abs().mean(1).reshape(-1, count // every, 3 * pixels)
        age = _running_sum(history, "steps", ones[:, ::every], memory)
        lasting = _running_sum(history, "unrest", recent, memory) / age
        unrest = (torch.cat([recent, lasting], 2) + 0.03).log().reshape(-1, 6, side_px, side_px)
        cues = torch.cat([(look - centre) * 2, look * 0.5 - 1, unrest * 0.7], 1)
        with torch.autocast(frames.device.type, torch.bfloat16, enabled=self.training and frames.is_cuda):
            scores = self.rest(self.first(cues.to(self.place.dtype)) + self.place)
        maps = scores.float().flatten(2).softmax(-1)
        pooled: Tensor = change.flatten(1, 2) @ maps.transpose(1, 2)
        return pooled.reshape(-1, count, 3 * maps.shape[1])


class _Cancel(nn.Module):
    """Regresses learned signs of a disturbance out of learned signals, over the last two seconds."""

    def __init__(self, name: str, inputs: int, outputs: int) -> None:
        super().__init__()
        self.name = name
        self.mix = nn.Linear(inputs, 2 * outputs, bias=False)

    def forward(self, x: Tensor, history: History) -> Tensor:
        pair = self.mix(x).unflatten(2, (2, -1))
        signal, disturbance = pair.split(1, 2)
        moments = _running_sum(history, self.name, (pair * disturbance).flatten(2), 60)
        shared, power = moments.chunk(2, 2)
        cancelled: Tensor = signal.flatten(2) - shared / (power + 0.3) * disturbance.flatten(2)
        return cancelled


class _Block(nn.Module):
    def __init__(self, name: str, width: int, dilation: int) -> None:
        super().__init__()
        self.name = name
        self.reach = 2 * dilation
        self.gate = nn.Conv1d(width, 2 * width, 3, dilation=dilation)
        self.out = nn.Conv1d(width, width, 1)

    def forward(self, x: Tensor, history: History) -> Tensor:
        value, gate = self.gate(history.extend(self.name, x, self.reach, 2)).chunk(2, 1)
        change: Tensor = self.out(value * gate.sigmoid())
        return x + change


class Lite(Network):
    name = "lite"
    config_type = LiteConfig

    def __init__(self, config: LiteConfig | None = None) -> None:
        super().__init__()
        self.config = config = config or LiteConfig()
        self.spec = StreamSpec(30.0, config.crop_px, config.crop_margin, _STEP_FRAMES, config.delay_frames)
        pooled, cancelled = 3 * config.maps, config.cancelled
        self.pool = _Pool(config)
        self.cancel_first = _Cancel("first", pooled, cancelled)
        self.cancel_second = _Cancel("second", cancelled, cancelled)
        self.direct = nn.Linear(pooled, cancelled, bias=False)
        self.enter = nn.Conv1d(pooled + 6 * cancelled, config.width, 1)
        self.blocks = nn.ModuleList(_Block(f"block{n}", config.width, d) for n, d in enumerate(config.dilations))
        self.leave = nn.Conv1d(config.width, 1, 1)

    def forward(self, frames: Tensor) -> Tensor:
        count, delay = frames.shape[1], self.spec.delay_frames
        flush = frames[:, -1:].expand(-1, delay + -(count + delay) % self.config.map_frames, -1, -1, -1)
        return self.step(torch.cat([frames, flush], 1), History())[:, delay : delay + count]

    def step(self, frames: Tensor, history: History) -> Tensor:
        """Takes any multiple of `map_frames`."""
        ones = torch.ones_like(frames[:, :, 0, 0, :1])
        pooled = self.pool(frames, history, ones)
        # A change over several frames favours the pulse's band over sensor noise.
        joined = history.extend("pooled", pooled, _SPAN_FRAMES - 1, 1)
        span = F.avg_pool1d(joined.transpose(1, 2), _SPAN_FRAMES, 1).transpose(1, 2) * _SPAN_FRAMES
        first = self.cancel_first(span, history)
        signals = torch.cat([self.direct(span), first, self.cancel_second(first, history)], 2)
        # Pulses differ tenfold in size, so the filter gets each signal's shape and its size apart.
        sums = _running_sum(history, "size", torch.cat([signals.abs(), ones], 2), 45)
        size = sums[..., :-1] / sums[..., -1:] + 0.002
        features = torch.cat([(pooled * 2).tanh(), signals / size, size.log() * 0.5 + 1], 2)
        x = self.enter(features.transpose(1, 2).to(self.leave.weight.dtype))
        for block in self.blocks:
            x = block(x, history)
        pulse: Tensor = self.leave(x)
        return pulse.flatten(1).float()

    def for_export(self, half: bool) -> "Lite":
        network = copy.deepcopy(self).eval()
        if half:
            # Differences, pooling and running sums stay in FP32.
            for part in (network.pool.first, network.pool.rest, network.enter, network.blocks, network.leave):
                part.half()
            network.pool.place.data = network.pool.place.data.half()
        return network
