"""UBFC-rPPG (Bobbia et al.). DATASET_2 is the benchmark; DATASET_1 has its own label format."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from rppg_edge import InputError
from rppg_edge.sources.folders import VIDEO_SUFFIXES, is_video
from rppg_training.datasets.labels import Labels, heart_rate_signal, ppg_signal
from rppg_training.datasets.layouts.tree import Tree
from rppg_training.datasets.recording import Recording, refuse

_VIDEO = "vid.avi"
_TEST_SUBJECTS = range(38, 50)  # Contrast-Phys's split
_FAULTY_RATE_SUBJECTS = {11, 18, 20, 24}


def find(tree: Tree) -> list[Recording]:
    recordings, names = [], dict(tree.folders)
    any_video = ".*(?:" + "|".join(map(re.escape, VIDEO_SUFFIXES)) + ")"
    for folder, match in tree.claim(r"subject(\d+)", r"ground_truth\.txt", f"vid{any_video}").items():
        subject, truth = int(match[1]), folder / "ground_truth.txt"
        reader = partial(_read_ground_truth, truth, subject not in _FAULTY_RATE_SUBJECTS)
        split = "test" if subject in _TEST_SUBJECTS else "train"
        recordings.append(Recording("ubfc-rppg", folder.name, str(subject), folder, (truth,), reader, split=split))
    for folder in tree.claim(r"[^/]+", r"gtdump\.xmp", r"vid\.avi"):
        dump = folder / "gtdump.xmp"
        recordings.append(
            Recording("ubfc-rppg-1", folder.name, folder.name, folder, (dump,), partial(_read_dump, dump))
        )
    return [_with_video(recording, names[recording.path]) for recording in recordings]


def _with_video(recording: Recording, names: list[str]) -> Recording:
    """Downloads rename the video (`vid-001.avi`), and mirrors compress it (`vid.mp4`)."""
    videos = [_VIDEO] if _VIDEO in names else list(filter(is_video, names)) or [_VIDEO]
    recording = replace(recording, path=recording.path / videos[0])
    if len(videos) > 1:
        return replace(recording, label_reader=partial(refuse, f"its folder holds {' and '.join(videos)}; keep one"))
    return recording


def _read_ground_truth(path: Path, trust_rate: bool) -> Labels:
    rows = [line.split() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
    if len(rows) != 3 or len({len(row) for row in rows}) != 1:
        raise InputError(f"{path.name} should have 3 rows of equal length (PPG, heart rate, time); copy it again")
    ppg, rate_bpm, time_s = np.array(rows, np.float64)
    time_s = time_s - time_s[0]
    return Labels(ppg_signal(time_s, ppg), heart_rate_signal(time_s, rate_bpm) if trust_rate else None, time_s)


def _read_dump(path: Path) -> Labels:
    time_ms, rate_bpm, _, ppg = np.loadtxt(path.read_text("utf-8-sig").splitlines(), delimiter=",", ndmin=2).T
    return Labels(ppg_signal(time_ms / 1000, ppg), heart_rate_signal(time_ms / 1000, rate_bpm))
