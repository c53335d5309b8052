"""Seeded random draws with one row per clip, and signals over time."""

import math

import torch
from torch import Tensor

TIMELINE_HZ = 30.0
Bounds = tuple[float, float]

_SPECTRUM_FALL = (0.7, 1.6)  # above its corner, a signal's amplitude falls by twice this power of the frequency
# A burst's spells: how fast they come, the spread of their log, their tallest, and what keeps their mean power near 1.
_SPELL_HZ, _SPELL_SPREAD, _TALLEST_SPELL, _SPELL_GAIN = (0.1, 0.5), (0, 1.1), 6, 0.7


class Dice:
    """Every draw is (clips, *shape)."""

    def __init__(self, clips: int, seed: int, device: torch.device) -> None:
        self.clips = clips
        self.device = device
        self._generator = torch.Generator(device).manual_seed(seed)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(self.clips, *shape, generator=self._generator, device=self.device)

    def uniform(self, bounds: Bounds, *shape: int) -> Tensor:
        return torch.empty(self.clips, *shape, device=self.device).uniform_(*bounds, generator=self._generator)

    def share(self, *shape: int) -> Tensor:
        """From 0 to 1."""
        return self.uniform((0, 1), *shape)

    def log_uniform(self, bounds: Bounds, *shape: int) -> Tensor:
        return self.uniform((math.log(bounds[0]), math.log(bounds[1])), *shape).exp()

    def chance(self, share: float, *shape: int) -> Tensor:
        """1.0 in that share of draws, else 0.0."""
        return (self.share(*shape) < share).float()

    def index(self, count: int) -> Tensor:
        return torch.randint(count, (self.clips,), generator=self._generator, device=self.device)

    def wander(self, steps: int, count: int, corners_hz: Bounds) -> Tensor:
        """Unit-variance noise on the timeline, (B, steps, count), that fades above a corner between the two rates."""
        length = 2 * max(steps, 256)  # so that a clip neither loops nor loses its slowest changes
        corner_hz = self.log_uniform(corners_hz, count, 1)
        hz = torch.fft.rfftfreq(length, 1 / TIMELINE_HZ, device=self.device)
        gain = (1 + (hz / corner_hz) ** 2) ** -self.uniform(_SPECTRUM_FALL, count, 1)
        gain = gain * gain.square().mean(-1, keepdim=True).rsqrt()
        noise: Tensor = torch.fft.irfft(torch.fft.rfft(self.normal(count, length)) * gain, length)
        return noise[..., :steps].transpose(1, 2)

    def bursts(self, steps: int, count: int, corners_hz: Bounds) -> Tensor:
        """Like `wander`, but with calm and restless spells."""
        spells = (self.wander(steps, 1, _SPELL_HZ) * self.uniform(_SPELL_SPREAD, 1, 1)).exp()
        return self.wander(steps, count, corners_hz) * spells.clamp(max=_TALLEST_SPELL) * _SPELL_GAIN


def sample_at(signal: Tensor, positions: Tensor) -> Tensor:
    """Interpolate (B, N, ...) at fractional indices (B, T)."""
    positions = positions.clamp(0, signal.shape[1] - 1)
    before = positions.long().clamp(max=signal.shape[1] - 2)
    rows = torch.arange(len(signal), device=signal.device)[:, None]
    weight = (positions - before).reshape(*positions.shape, *[1] * (signal.dim() - 2))
    return torch.lerp(signal[rows, before], signal[rows, before + 1], weight)
