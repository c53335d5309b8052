"""The waveform and frequency losses of PhysFormer (Yu et al., 2022), which TDA-Phys uses. Signals are (clips, T)."""

import math

import torch
from torch import Tensor
from torch.nn import functional

LOWEST_BPM = 40
BINS = 140  # of 1 bpm each


def pearson_loss(pulse: Tensor, reference: Tensor) -> Tensor:
    pulse, reference = (x.float() - x.float().mean(-1, keepdim=True) for x in (pulse, reference))
    return 1 - functional.cosine_similarity(pulse, reference, dim=-1).mean()


def rate_distribution(pulse: Tensor, frame_rate_hz: float) -> Tensor:
    """The share of Hann-windowed power at each whole rate from 40 to 179 bpm."""
    frames, device = pulse.shape[-1], pulse.device
    rates_bpm = torch.arange(LOWEST_BPM, LOWEST_BPM + BINS, device=device)
    phase = rates_bpm[:, None] * torch.arange(frames, device=device) * (2 * math.pi / (60 * frame_rate_hz))
    # Sums, because mixed precision would round a matrix product.
    windowed = (pulse.float() * torch.hann_window(frames, periodic=False, device=device))[:, None]
    power = (windowed * phase.cos()).sum(-1).square() + (windowed * phase.sin()).sum(-1).square()
    return power / power.sum(-1, keepdim=True).clamp_min(1e-12)


def waveform_rate_bpm(reference: Tensor, frame_rate_hz: float) -> Tensor:
    """The rate to train towards where a clip has only a waveform."""
    centred = reference - reference.mean(-1, keepdim=True)
    return LOWEST_BPM + rate_distribution(centred, frame_rate_hz).argmax(-1).float()


def frequency_losses(pulse: Tensor, rate_bpm: Tensor, frame_rate_hz: float) -> tuple[Tensor, Tensor]:
    """Cross-entropy at the true rate, and divergence from a Gaussian 1 bpm wide around it."""
    pulse = pulse.float()
    standardised = (pulse - pulse.mean()) / pulse.std().clamp_min(1e-8)
    # The shares already sum to 1, and yet serve as logits: so the published loss has it.
    log_predicted = rate_distribution(standardised, frame_rate_hz).log_softmax(-1)
    true_bin = (rate_bpm - LOWEST_BPM).long().clamp(0, BINS - 1)
    offsets = torch.arange(BINS, device=pulse.device) - true_bin[:, None]
    target = (torch.exp(-0.5 * offsets.square()) / math.sqrt(2 * math.pi)).clamp_min(1e-15)
    divergence = (target * (target.log() - log_predicted)).sum(-1).mean()
    return functional.nll_loss(log_predicted, true_bin), divergence
