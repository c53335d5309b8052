"""Each loss against values worked out on paper, and against its definition written as plain loops."""

import cmath
import math
import statistics

import numpy as np
import pytest
import torch

from rppg_training.losses.contrastive import band_spectrum, contrastive_terms, irrelevant_power_ratio, sample_segments
from rppg_training.losses.physformer import frequency_losses, pearson_loss, waveform_rate_bpm


def tone(rate_bpm, frames, frame_rate_hz=30):
    return torch.sin(2 * math.pi * rate_bpm / 60 * torch.arange(frames, dtype=torch.float64) / frame_rate_hz).float()


def noise(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0))


def power_at(signal, rate_bpm, frame_rate_hz):
    turn = -2j * math.pi * rate_bpm / 60 / frame_rate_hz
    return abs(sum(x * cmath.exp(turn * t) for t, x in enumerate(signal))) ** 2


def test_two_pure_tones_reach_the_contrastive_minimum():
    # Each spectrum is one of 17 bins, so two of them differ by 1 in two bins.
    segments = torch.stack([tone(60, 150).expand(20, -1), tone(96, 150).expand(20, -1)])
    within, between = contrastive_terms(segments, 30)
    assert within.item() == pytest.approx(0, abs=1e-9)
    assert between.item() == pytest.approx(2 / 17)


@pytest.mark.parametrize(("frames", "frame_rate_hz", "videos"), [(150, 30, 2), (125, 25, 2), (90, 30, 3)])
def test_contrastive_terms_equal_the_sums_over_pairs(frames, frame_rate_hz, videos):
    segments = noise(videos, 5, frames) + 3
    rates_bpm = [bpm for k in range(frames) if 40 <= (bpm := k * 60 * frame_rate_hz / frames) <= 250]
    spectra = []
    for video, rows in enumerate(segments.tolist()):
        for row in rows:
            power = np.array([power_at(row, bpm, frame_rate_hz) for bpm in rates_bpm])
            spectra.append((video, power / power.sum()))
    pairs = [(v == w, np.mean((a - b) ** 2)) for v, a in spectra for w, b in spectra if a is not b]

    within, between = contrastive_terms(segments, frame_rate_hz)

    assert within.item() == pytest.approx(np.mean([d for same, d in pairs if same]), rel=1e-4)
    assert between.item() == pytest.approx(np.mean([d for same, d in pairs if not same]), rel=1e-4)


def test_the_band_includes_both_of_its_ends():
    spectrum = band_spectrum(tone(40, 180) + tone(250, 180) + tone(30, 180) + tone(260, 180), 30)
    assert spectrum.tolist() == pytest.approx([0.5] + [0] * 20 + [0.5], abs=1e-6)


def test_segments_are_runs_of_their_own_row_at_every_offset():
    torch.manual_seed(0)
    block = torch.arange(40 * 5 * 9).reshape(40, 5, 9)
    segments = sample_segments(block)
    assert segments.shape == (40, 20, 4)
    assert (segments.diff() == 1).all()
    offsets = segments[..., 0] - block[..., 0].repeat_interleave(4, 1)
    assert set(offsets.flatten().tolist()) == set(range(6))


def test_irrelevant_power_counts_magnitudes_and_the_mean():
    # Magnitudes: 150 at 72 bpm, 2 * 150 at 300 bpm, 300 for the mean.
    signals = torch.stack([tone(72, 300), tone(72, 300) + 2 * tone(300, 300) + 1, torch.zeros(300)])
    assert irrelevant_power_ratio(signals, 30).tolist() == pytest.approx([0, 0.8, 1], abs=1e-4)


def test_pearson_loss_is_one_less_the_mean_correlation():
    pulse, reference = noise(2, 3, 160)
    expected = 1 - np.mean(
        [statistics.correlation(a.tolist(), b.tolist()) for a, b in zip(pulse, reference, strict=True)]
    )
    assert pearson_loss(pulse + 5, 100 * reference + 500).item() == pytest.approx(expected, abs=1e-5)
    assert pearson_loss(pulse, -pulse).item() == pytest.approx(2)


@pytest.mark.parametrize("frame_rate_hz", [20, 30])
def test_frequency_losses_equal_their_definition(frame_rate_hz):
    pulse = noise(3, 160) + 2 * tone(72, 160, frame_rate_hz) + torch.tensor([[0.0], [4], [-1]])
    standardised = (pulse.numpy() - pulse.numpy().mean()) / pulse.numpy().std(ddof=1)
    entropies, divergences = [], []
    for row, true_bin in zip(standardised, [32, 0, 139], strict=True):
        power = np.array([power_at(row * np.hanning(160), 40 + k, frame_rate_hz) for k in range(140)])
        softmax = np.exp(power / power.sum()) / np.exp(power / power.sum()).sum()
        target = [max(statistics.NormalDist(true_bin, 1).pdf(k), 1e-15) for k in range(140)]
        entropies.append(-math.log(softmax[true_bin]))
        divergences.append(sum(q * math.log(q / s) for q, s in zip(target, softmax, strict=True)))

    with torch.autocast("cpu", torch.bfloat16):
        entropy, divergence = frequency_losses(pulse, torch.tensor([72.9, 31, 200]), frame_rate_hz)

    assert entropy.item() == pytest.approx(np.mean(entropies), abs=1e-5)
    assert divergence.item() == pytest.approx(np.mean(divergences), abs=1e-5)


def test_a_waveform_gives_its_own_rate_whatever_its_offset():
    assert waveform_rate_bpm(torch.stack([tone(57, 160), tone(140, 160) + 900]), 30).tolist() == [57, 140]


def test_a_flat_output_gives_finite_losses_and_gradients():
    flat = torch.zeros(2, 5, 160, requires_grad=True)
    within, between = contrastive_terms(sample_segments(flat), 30)
    entropy, divergence = frequency_losses(flat[:, 0], torch.tensor([60.0, 70]), 30)
    (within - between + entropy + divergence + pearson_loss(flat[:, 0], noise(2, 160))).backward()
    assert entropy.item() == pytest.approx(math.log(140))
    assert flat.grad.isfinite().all()
