"""The spatiotemporal contrastive loss of Contrast-Phys (Sun and Li, 2022), which UP-Phys uses too."""

import math

import torch
from torch import Tensor

BAND_BPM = (40, 250)
SEGMENTS_PER_ROW = 4


def _band(frames: int, frame_rate_hz: float) -> slice:
    low, high = (bpm * frames / (60 * frame_rate_hz) for bpm in BAND_BPM)
    return slice(math.ceil(low), math.floor(high) + 1)


def band_spectrum(signal: Tensor, frame_rate_hz: float) -> Tensor:
    """Power in the pulse band along the last axis, scaled to sum to 1."""
    signal = signal.float()
    spectrum = torch.fft.rfft(signal - signal.mean(-1, keepdim=True))[..., _band(signal.shape[-1], frame_rate_hz)]
    power = torch.view_as_real(spectrum).square().sum(-1)
    return power / power.sum(-1, keepdim=True).clamp_min(1e-12)


def sample_segments(block: Tensor) -> Tensor:
    """Cut half-length segments at random offsets: (videos, rows, T) -> (videos, 4 * rows, T // 2)."""
    videos, rows, frames = block.shape
    length = frames // 2
    starts = torch.randint(frames - length + 1, (videos, rows, SEGMENTS_PER_ROW, 1), device=block.device)
    indices = starts + torch.arange(length, device=block.device)
    return block.gather(2, indices.flatten(2)).reshape(videos, -1, length)


def contrastive_terms(segments: Tensor, frame_rate_hz: float) -> tuple[Tensor, Tensor]:
    """Mean distance between spectra within a video, and between videos. The loss is the first less the second.

    `segments` is (videos, N, length). The paper has two videos; with more, every pair of them counts.
    """
    spectra = band_spectrum(segments, frame_rate_hz)
    # The mean squared distance over all pairs follows from each video's mean and variance.
    within = 2 * spectra.var(1).mean()
    between = 2 * spectra.var(1, correction=0).mean() + 2 * spectra.mean(1).var(0).mean()
    return within, between


def irrelevant_power_ratio(pulse: Tensor, frame_rate_hz: float) -> Tensor:
    """The share of each row's spectrum outside the pulse band. It needs no label, and falls as training works."""
    magnitude = torch.fft.rfft(pulse.float()).abs()
    inside = magnitude[..., _band(pulse.shape[-1], frame_rate_hz)].sum(-1)
    ratio: Tensor = 1 - inside / magnitude.sum(-1).clamp_min(1e-12)
    return ratio
