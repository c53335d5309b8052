"""Splits that never put one person on both sides."""

import math
import random
from collections.abc import Iterable, Sequence
from typing import TypeVar

from rppg_edge import InputError
from rppg_training.datasets.cache import CachedRecording
from rppg_training.datasets.recording import Recording

SPLITS = ("train", "test", "all")

_RecordingT = TypeVar("_RecordingT", Recording, CachedRecording)


def select_split(recordings: Iterable[Recording], split: str) -> list[Recording]:
    """One side of the papers' split. A dataset that has no split is kept whole."""
    if split not in SPLITS:
        raise InputError(f"unknown split {split!r}; choose one of {', '.join(SPLITS)}")
    chosen = [recording for recording in recordings if split == "all" or recording.split in (split, None)]
    if not chosen:
        raise InputError(f"none of the recordings is in the {split} split; add its subjects, or use --split all")
    return chosen


def hold_out(
    recordings: Sequence[_RecordingT], fraction: float = 0.2, seed: int = 0
) -> tuple[list[_RecordingT], list[_RecordingT]]:
    """Return (kept, held out). About `fraction` of the subjects are held out: at least one, and never all."""
    if not 0 < fraction < 1:
        raise InputError(f"cannot hold out a fraction of {fraction}; give a number between 0 and 1")
    subjects = sorted({(recording.dataset, recording.subject) for recording in recordings})
    random.Random(seed).shuffle(subjects)
    held = set(subjects[: min(max(1, math.floor(fraction * len(subjects) + 0.5)), len(subjects) - 1)])
    return (
        [recording for recording in recordings if (recording.dataset, recording.subject) not in held],
        [recording for recording in recordings if (recording.dataset, recording.subject) in held],
    )
