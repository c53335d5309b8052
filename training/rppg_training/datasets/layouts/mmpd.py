"""MMPD (Tang et al.): video, waveform and conditions in one MATLAB file."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rppg_edge import Frame, InputError, SourceError
from rppg_training.datasets.labels import Labels, ppg_signal, spread_over
from rppg_training.datasets.layouts.tree import Tree
from rppg_training.datasets.recording import Recording

_FRAME_RATE_HZ = 30.0
_TEST_SUBJECTS = range(27, 34)  # rPPG-Toolbox's last fifth of 33
_CLIP = r"p(\d+)_\d+\.mat"
_CONDITIONS = ("light", "motion", "skin_color", "gender", "exercise", "glasser", "hair_cover", "makeup")


def find(tree: Tree) -> list[Recording]:
    names = dict(tree.folders)
    return [
        Recording(
            "mmpd",
            Path(name).stem,
            str(int(match[1])),
            folder / name,
            (),
            partial(_read_labels, folder / name),
            _read_frames,
            "test" if int(match[1]) in _TEST_SUBJECTS else "train",
        )
        for folder in tree.claim(r"subject\d+", _CLIP, _CLIP)
        for name in names[folder]
        if (match := re.fullmatch(_CLIP, name, re.I))
    ]


def _read_labels(path: Path) -> Labels:
    from scipy.io import loadmat, whosmat

    shapes = {name: shape for name, shape, _ in whosmat(path)}
    if len(shapes.get("video", ())) != 4 or shapes["video"][3] != 3:
        raise InputError("it has no video of shape (T, H, W, 3); copy it again")
    values = loadmat(path, variable_names=["GT_ppg", *_CONDITIONS])
    wave = values["GT_ppg"].ravel().astype(np.float64)
    time_s = spread_over(np.arange(shapes["video"][0]) / _FRAME_RATE_HZ, len(wave))
    groups = {name: _condition(values[name]) for name in _CONDITIONS if name in values}
    return Labels(ppg_signal(time_s, wave), groups=groups)


def _condition(value: Any) -> str:
    item = value.ravel()[0]
    text = item.strip() if isinstance(item, str) else f"{item:g}"
    return "Walking" if text == "Watching Videos" else text  # its name in old copies


def _read_frames(path: Path) -> Iterator[tuple[Frame, float]]:
    from scipy.io import loadmat

    try:
        # MATLAB stores time as the fastest axis, so no frame can be read without the others.
        video = loadmat(path, variable_names=["video"])["video"]
    except Exception as error:  # SciPy has no one error for a damaged file
        raise SourceError(f"cannot read its video ({error}); copy it again") from error
    scale = 255 if video.dtype.kind == "f" else 1
    for start in range(0, len(video), 64):  # a block at a time, to use each cache line that is fetched
        block = np.rint(video[start : start + 64] * scale).clip(0, 255).astype(np.uint8)
        for index, rgb in enumerate(block, start):
            yield Frame(np.ascontiguousarray(rgb), "rgb"), index / _FRAME_RATE_HZ
