"""PURE (Stricker et al.): PNG frames named by their time in nanoseconds."""

import json
import re
from functools import partial
from pathlib import Path

import numpy as np

from rppg_edge import InputError
from rppg_training.datasets.footage import video_frames
from rppg_training.datasets.labels import Labels, heart_rate_signal, ppg_signal
from rppg_training.datasets.layouts.tree import Tree
from rppg_training.datasets.recording import Recording

_TEST_SUBJECTS = {2, 3, 10}  # HR-CNN's lists
_TASKS = ("steady", "talking", "slow translation", "fast translation", "small rotation", "medium rotation")
_NAME = r"(\d\d)-0([1-6])"
_FRAME = r"Image(\d+)\.png"


def find(tree: Tree) -> list[Recording]:
    folders = set(tree.claim(_NAME, _FRAME, _FRAME))
    if folders:  # a log whose frames are missing is a recording too, and a broken one
        logs = (
            top / name for top, names in tree.folders.items() for name in names if re.match(rf"{_NAME}\.json", name)
        )
        folders |= {log.with_suffix("") for log in logs if log.parent not in folders}
    recordings = []
    for folder in folders:
        subject, task = map(int, folder.name.split("-"))
        inside = folder / f"{folder.name}.json"
        log = inside if inside.is_file() else folder.with_suffix(".json")
        recordings.append(
            Recording(
                "pure",
                folder.name,
                str(subject),
                folder,
                (log,),
                partial(_read_labels, folder, log),
                partial(video_frames, frame_rate_hz=30.0),
                "test" if subject in _TEST_SUBJECTS else "train",
                groups={"motion": _TASKS[task - 1]},
            )
        )
    return recordings


def _read_labels(folder: Path, log: Path) -> Labels:
    # The names carry the times of the frames that are really there; the log may list others.
    frames_ns = sorted(int(match[1]) for path in folder.iterdir() if (match := re.fullmatch(_FRAME, path.name)))
    if not frames_ns:
        raise InputError("it holds no frames; copy it again")
    samples = json.loads(log.read_bytes())["/FullPackage"]
    time_s = np.array([int(sample["Timestamp"]) - frames_ns[0] for sample in samples]) / 1e9  # floats lose nanoseconds
    ppg, rate_bpm = (np.array([sample["Value"][key] for sample in samples], float) for key in ("waveform", "pulseRate"))
    frame_times_s = np.array([stamp_ns - frames_ns[0] for stamp_ns in frames_ns]) / 1e9
    return Labels(ppg_signal(time_s, ppg), heart_rate_signal(time_s, rate_bpm), frame_times_s)
