"""A camera's footage in segments of a few seconds, and what a network can tell of the pulse in each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rppg_edge import InputError
from rppg_edge.vitals.spectrum import estimate_rate_bpm, snr_db
from rppg_training.datasets import CachedRecording, hold_out
from rppg_training.networks.streaming import Network
from rppg_training.synthetic.skin import add_blood

SHORTEST_SEGMENT_S = 6
_LONGEST_SEGMENT_S = 10
_VIDEOS_TO_HOLD_ONE_OUT = 5
_CLEAR_SNR_DB = 0.0
_CLEAR_LEVEL = 0.2  # of an output that is trained to unit variance
_PHASE_BAND_BPM = 16  # wide enough to follow a rate that rises and falls with each breath
_ENVELOPES = (4, 3, 2)  # slow changes of size that each harmonic may have
_DARK_LEVELS = 4  # added before a logarithm, so that noise in black pixels stays small


@dataclass(frozen=True)
class Split:
    training: list[CachedRecording]
    held_out: list[CachedRecording]
    segment_frames: int
    description: str


def split_footage(recordings: Sequence[CachedRecording], seed: int) -> Split:
    """Hold out whole subjects if there are enough videos, and otherwise the end of each video that is long enough."""
    rate_hz = recordings[0].frame_rate_hz
    shortest = round(SHORTEST_SEGMENT_S * rate_hz)
    training, held_out = hold_out(recordings, seed=seed)
    if len(recordings) < _VIDEOS_TO_HOLD_ONE_OUT or not held_out:
        heads, tails = [], []
        for recording in recordings:
            start, stop = _longest_stretch(recording)
            if stop - start < 2 * shortest:
                heads.append(recording)
                continue
            cut = stop - max((stop - start) // 4, min((stop - start) // 2, round(_LONGEST_SEGMENT_S * rate_hz)))
            heads.append(recording.section(0, cut))
            tails.append(recording.section(cut, stop))
        if tails:
            return _split(heads, tails, f"the last part of {_videos(len(tails))}")
    if not held_out:
        *training, last = recordings
        held_out = [last]
    if not training:
        raise InputError(
            f"fine-tuning needs two videos with {SHORTEST_SEGMENT_S} s of a tracked face each, or one with "
            f"{2 * SHORTEST_SEGMENT_S} s, so that it can check its result; record more"
        )
    return _split(training, held_out, _videos(len(held_out)))


def _split(training: list[CachedRecording], held_out: list[CachedRecording], description: str) -> Split:
    longest = round(_LONGEST_SEGMENT_S * training[0].frame_rate_hz)
    typical = (np.median([np.ptp(_longest_stretch(recording)) for recording in side]) for side in (training, held_out))
    return Split(training, held_out, int(min(longest, *typical)), description)


def _videos(count: int) -> str:
    return "1 video" if count == 1 else f"{count} videos"


def _longest_stretch(recording: CachedRecording) -> tuple[int, int]:
    return max(recording.stretches, key=lambda stretch: stretch[1] - stretch[0])


def cut_segments(recordings: Sequence[CachedRecording], frames: int, most: int) -> list[CachedRecording]:
    """Segments that overlap by about half, thinned out evenly so that hours of footage cost no more than minutes."""
    places = [
        (recording, int(first))
        for recording in recordings
        for start, stop in recording.stretches
        if stop - start >= frames
        for first in np.linspace(start, stop - frames, round(2 * (stop - start) / frames) - 1)
    ]
    chosen = (places[int(index)] for index in np.linspace(0, len(places) - 1, min(most, len(places))))
    return [recording.section(first, first + frames) for recording, first in chosen]


def frames_of(segment: CachedRecording) -> Tensor:
    return torch.from_numpy(segment.frames(0, len(segment)))


def shuffled_noise(frames: Tensor, generator: torch.Generator) -> Tensor:
    """What changes from frame to frame in (T, H, W, 3): the camera's noise, in an order that leaves it no rhythm."""
    noise: Tensor = (frames[1:-1] - (frames[:-2] + frames[2:]) / 2) * 1.5**-0.5
    return noise[torch.randperm(len(frames), generator=generator) % len(noise)]


def photograph(frames: Tensor, generator: torch.Generator) -> Tensor:
    """The middle frame of (T, H, W, 3) held still, under the same camera's noise."""
    return shuffled_noise(frames, generator).add_(frames[len(frames) // 2]).clamp_(0, 255)


def output_of(network: Network, frames: Tensor) -> Tensor:
    """One clip's pulse, on the CPU. The network must be in eval mode."""
    with torch.no_grad():
        pulse: Tensor = network(frames[None].to(next(network.parameters()).device))
    return pulse[0].float().cpu()


def seen_pulse(network: Network, segment: CachedRecording, calibrated: bool) -> "SeenPulse | None":
    """The network's own output, if that is a clear pulse."""
    output = output_of(network, frames_of(segment))
    rate_bpm = estimate_rate_bpm(output.numpy(), segment.frame_rate_hz)
    if rate_bpm is None or snr_db(output.numpy(), segment.frame_rate_hz, rate_bpm) < _CLEAR_SNR_DB:
        return None
    return SeenPulse(segment, output, rate_bpm) if output.std() >= _CLEAR_LEVEL or not calibrated else None


class SeenPulse:
    """One segment's pulse, which serves as a target, and to lift that pulse out of the frames."""

    def __init__(self, segment: CachedRecording, pulse: Tensor, rate_bpm: float) -> None:
        self.segment, self._output, self.rate_bpm = segment, pulse, rate_bpm

    @cached_property
    def cleaned(self) -> Tensor:
        """The output's first three harmonics at unit variance, (T,)."""
        basis = self._basis((1, 1, 1), 0)
        pulse: Tensor = basis @ (basis.T @ (self._output - self._output.mean()))
        return pulse / pulse.std()

    @cached_property
    def signature(self) -> tuple[Tensor, Tensor]:
        """A smooth map of the skin, (H, W, 1), and the share of each colour, (3,), that a unit of pulse takes."""
        beat = (math.sqrt(2) * self._phase_rad.cos()).diff()
        raw = torch.tensordot(beat / beat.square().sum(), self._logarithm().diff(dim=0), 1)
        side_px = len(raw)
        colour = raw[side_px // 4 : -side_px // 4, side_px // 4 : -side_px // 4].mean((0, 1))
        share = (raw @ colour / colour.square().sum().clamp_min(1e-20)).clamp(-2, 4)
        reach_px = max(1, side_px // 24)
        smooth = functional.avg_pool2d(share[None], 2 * reach_px + 1, 1, reach_px, count_include_pad=False)[0]
        return smooth.clamp_min(0)[..., None], -colour

    def painted_on(self, frames: Tensor, pulse: Tensor) -> Tensor:
        """Frames (T, H, W, 3) with a pulse (T,), as this camera would show it on this face."""
        skin, blood_rgb = self.signature
        return add_blood(frames[None], skin[None, None], pulse[None], blood_rgb[None])[0]

    def without_pulse(self) -> Tensor:
        """The frames, with the camera's noise and the person's motion, but nothing that keeps time with the heart."""
        logarithm = self._logarithm()
        # Frame-to-frame changes are nearly white, so drift does not leak into the fit.
        beating = self._change_basis.cumsum(0) @ (self._change_basis.T @ logarithm.diff(dim=0).flatten(1))
        logarithm[1:] -= beating.view_as(logarithm[1:])
        return logarithm.exp_().sub_(_DARK_LEVELS)

    def _logarithm(self) -> Tensor:
        return frames_of(self.segment).add_(_DARK_LEVELS).log_()

    @cached_property
    def _phase_rad(self) -> Tensor:
        count = len(self._output)
        bpm = 60 * torch.fft.fftfreq(2 * count, 1 / self.segment.frame_rate_hz)
        band = torch.exp(-(((bpm - self.rate_bpm) / _PHASE_BAND_BPM) ** 2) / 2)
        analytic: Tensor = torch.fft.ifft(torch.fft.fft(self._output - self._output.mean(), 2 * count) * band)
        return analytic[:count].angle()

    @cached_property
    def _change_basis(self) -> Tensor:
        return self._basis(_ENVELOPES, 1)

    def _basis(self, envelopes: tuple[int, ...], differences: int) -> Tensor:
        """Orthonormal columns that span any waveform in step with the beats."""
        half_turn_rad = torch.linspace(0, math.pi, len(self._output))
        columns = [
            wave(harmonic * self._phase_rad) * (order * half_turn_rad).cos()
            for harmonic, count in enumerate(envelopes, 1)
            for order in range(count)
            for wave in (torch.cos, torch.sin)
        ]
        basis: Tensor = torch.linalg.qr(torch.stack(columns, 1).diff(differences, 0)).Q
        return basis
