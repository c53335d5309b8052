"""MMSE-HR (Zhang et al.): JPEG frames under one root, blood pressure and pulse rate under another."""

from functools import partial
from pathlib import Path

import numpy as np

from rppg_edge.support.arrays import Floats
from rppg_training.datasets.footage import video_frames
from rppg_training.datasets.labels import Labels, heart_rate_signal, ppg_signal
from rppg_training.datasets.layouts.tree import Tree
from rppg_training.datasets.recording import Recording

_SEQUENCE = r"([FM]\d{3})/(T\d+)"
_FRAME_RATE_HZ = 25.0
_SENSOR_RATE_HZ = 1000.0


def find(tree: Tree) -> list[Recording]:
    label_folders = {match[0]: folder for folder, match in tree.matching(_SEQUENCE, r"BP_mmHg\.txt").items()}
    recordings = []
    for folder, match in tree.claim(_SEQUENCE, r".*\.jpg", r".*\.jpg").items():
        labels = label_folders.get(match[0])  # pre-training needs none
        files = (labels / "BP_mmHg.txt", labels / "Pulse Rate_BPM.txt") if labels else ()
        recordings.append(
            Recording(
                "mmse-hr",
                f"{match[1]}/{match[2]}",
                match[1],
                folder,
                files,
                partial(_read_labels, *files) if files else Labels,
                partial(video_frames, frame_rate_hz=_FRAME_RATE_HZ),
                groups={"task": match[2]},
            )
        )
    return recordings


def _read_labels(pressure: Path, rate: Path) -> Labels:
    return Labels(
        ppg_signal(*_read_series(pressure)), heart_rate_signal(*_read_series(rate)) if rate.exists() else None
    )


def _read_series(path: Path) -> tuple[Floats, Floats]:
    values = np.array(path.read_text("utf-8-sig").split(), np.float64)
    return np.arange(len(values)) / _SENSOR_RATE_HZ, values
