"""Random clips from cached recordings, in shuffled passes over the videos."""

import hashlib
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from rppg_edge import InputError
from rppg_training.datasets import CachedRecording
from rppg_training.recipes.base import Step

log = logging.getLogger("rppg_edge")


class Clips(NamedTuple):
    frames: Tensor  # (B, T, H, W, 3)
    ppg: Tensor  # (B, T); NaN without labels
    heart_rate_bpm: Tensor  # (B,); NaN without labels


class ClipSource(Protocol):
    """Batches in which every clip has a pulse, and comes from a video of its own."""

    steps_per_epoch: int
    prefetch_steps: int
    settings: dict[str, Any]

    def draw(self, step: Step) -> Clips: ...


def with_pulse(recordings: Sequence[CachedRecording], report: bool = True) -> list[CachedRecording]:
    """Both papers' losses take a pulse for granted, and would learn to invent one from a video without."""
    kept = [recording for recording in recordings if recording.has_pulse]
    if not kept:
        raise InputError("every video is marked has_pulse: false; add videos of living faces")
    if report and len(kept) < len(recordings):
        log.warning("Left out %d videos marked as having no pulse", len(recordings) - len(kept))
    return kept


def describe(recordings: Sequence[CachedRecording]) -> dict[str, Any]:
    """Enough to tell one set of videos from another, without putting their names into a checkpoint."""
    contents = [(recording.name, len(recording), recording.crops_path.name) for recording in recordings]
    return {
        "datasets": sorted({recording.dataset for recording in recordings}),
        "videos": len(recordings),
        "data": hashlib.sha256(ascii(contents).encode()).hexdigest()[:16],
    }


class RecordedClips:
    """An epoch is as many passes as the average video holds clips. A pass drops the videos that fill no batch."""

    prefetch_steps = 3

    def __init__(
        self, recordings: Sequence[CachedRecording], clip_frames: int, batch_clips: int, seed: int, labelled: bool
    ) -> None:
        self._clip_frames, self._batch_clips, self._seed, self._labelled = clip_frames, batch_clips, seed, labelled
        self._videos: list[tuple[CachedRecording, list[range]]] = []
        usable_frames = 0
        for recording in with_pulse(recordings):
            stretches = recording.labelled_stretches if labelled else recording.stretches
            starts = [range(start, stop - clip_frames + 1) for start, stop in stretches if stop - start >= clip_frames]
            if starts:
                self._videos.append((recording, starts))
                usable_frames += sum(len(choices) + clip_frames - 1 for choices in starts)
        if len(self._videos) < batch_clips:
            raise InputError(
                f"each step needs {batch_clips} different videos with {clip_frames} frames of a tracked face, "
                f"and there are {len(self._videos)}; add videos"
            )
        self._steps_per_pass = len(self._videos) // batch_clips
        self.steps_per_epoch = self._steps_per_pass * round(usable_frames / len(self._videos) / clip_frames)
        videos = [recording for recording, _ in self._videos]
        self.settings = describe(videos) | {"clip_frames": clip_frames, "batch_clips": batch_clips}

    def draw(self, step: Step) -> Clips:
        passes, place = divmod(step.index * step.processes + step.process, self._steps_per_pass)
        order = np.random.default_rng([self._seed, passes]).permutation(len(self._videos))
        rng = np.random.default_rng(step.seed)
        side_px, count = self._videos[0][0].crop_px, self._batch_clips
        clips = Clips(
            torch.empty(count, self._clip_frames, side_px, side_px, 3),
            torch.full((count, self._clip_frames), torch.nan),
            torch.full((count,), torch.nan),
        )
        for row, video in enumerate(order[place * count : (place + 1) * count]):
            recording, starts = self._videos[video]
            lengths = np.array([len(choices) for choices in starts])
            choices = starts[rng.choice(len(starts), p=lengths / lengths.sum())]
            start = choices[rng.integers(len(choices))]
            span = slice(start, start + self._clip_frames)
            clips.frames[row] = torch.from_numpy(recording.frames(span.start, span.stop))
            if self._labelled and recording.ppg is not None:
                clips.ppg[row] = torch.from_numpy(recording.ppg[span])
            if self._labelled and recording.heart_rate_bpm is not None:
                clips.heart_rate_bpm[row] = float(recording.heart_rate_bpm[span].mean())
        return clips
