"""Seeded random draws with one row per clip, and signals over time."""

import math

import torch
from torch import Tensor

TIMELINE_HZ = 30.0


class Dice:
    def __init__(self, clips: int, seed: int, device: torch.device) -> None:
        self.clips = clips
        self.device = device
        self._generator = torch.Generator(device).manual_seed(seed)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(self.clips, *shape, generator=self._generator, device=self.device)

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return torch.empty(self.clips, *shape, device=self.device).uniform_(low, high, generator=self._generator)

    def log_uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return self.uniform(math.log(low), math.log(high), *shape).exp()

    def chance(self, share: float, *shape: int) -> Tensor:
        """1.0 in that share of draws, else 0.0."""
        return (self.uniform(0, 1, *shape) < share).float()

    def index(self, count: int) -> Tensor:
        return torch.randint(count, (self.clips,), generator=self._generator, device=self.device)

    def wander(self, steps: int, count: int, slowest_hz: float, fastest_hz: float) -> Tensor:
        """Unit-variance noise on the timeline, (B, steps, count), that fades above a corner between the two rates."""
        length = 2 * max(steps, 256)  # so that a clip neither loops nor loses its slowest changes
        corner_hz = self.log_uniform(slowest_hz, fastest_hz, count, 1)
        hz = torch.fft.rfftfreq(length, 1 / TIMELINE_HZ, device=self.device)
        gain = (1 + (hz / corner_hz) ** 2) ** -self.uniform(0.7, 1.6, count, 1)
        gain = gain * gain.square().mean(-1, keepdim=True).rsqrt()
        noise: Tensor = torch.fft.irfft(torch.fft.rfft(self.normal(count, length)) * gain, length)
        return noise[..., :steps].transpose(1, 2)

    def bursts(self, steps: int, count: int, slowest_hz: float, fastest_hz: float) -> Tensor:
        """Like `wander`, but with calm and restless spells."""
        spells = (self.wander(steps, 1, 0.1, 0.5) * self.uniform(0, 1.1, 1, 1)).exp()
        return self.wander(steps, count, slowest_hz, fastest_hz) * spells.clamp(max=6) * 0.7


def sample_at(signal: Tensor, positions: Tensor) -> Tensor:
    """Interpolate (B, N, ...) at fractional indices (B, T)."""
    positions = positions.clamp(0, signal.shape[1] - 1)
    before = positions.long().clamp(max=signal.shape[1] - 2)
    rows = torch.arange(len(signal), device=signal.device)[:, None]
    weight = (positions - before).reshape(*positions.shape, *[1] * (signal.dim() - 2))
    return torch.lerp(signal[rows, before], signal[rows, before + 1], weight)
