"""BUAA-MIHR (Xi et al.): each subject at eleven levels of light."""

import math
from functools import partial
from pathlib import Path

import numpy as np

from rppg_edge import InputError
from rppg_training.datasets.footage import video_times_s
from rppg_training.datasets.labels import Labels, ppg_signal, spread_over
from rppg_training.datasets.layouts.tree import Tree
from rppg_training.datasets.recording import Recording

_TEST_FRACTION = 0.3  # there is no standard split


def find(tree: Tree) -> list[Recording]:
    names = dict(tree.folders)
    folders = tree.claim(r"sub *(\d+)/lux *(\d+\.?\d*)", r".*PPGData\.mat|.*_wave\.csv", r".*\.avi")
    subjects = sorted({int(match[1]) for match in folders.values()})
    test_subjects = subjects[-math.ceil(round(_TEST_FRACTION * len(subjects), 6)) :]
    recordings = []
    for folder, match in folders.items():
        video, struct, table = (
            next((folder / name for name in names[folder] if name.lower().endswith(ending)), None)
            for ending in (".avi", "ppgdata.mat", "_wave.csv")
        )
        video, labels = video or folder / "video.avi", struct or table or folder / "PPGData.mat"
        recordings.append(
            Recording(
                "buaa-mihr",
                match[0].lstrip("/"),
                str(int(match[1])),
                video,
                (labels,),
                partial(_read_table, labels, video) if labels == table else partial(_read_struct, labels),
                split="test" if int(match[1]) in test_subjects else "train",
                groups={"lux": f"{float(match[2]):g}"},
            )
        )
    return recordings


def _read_struct(path: Path) -> Labels:
    from scipy.io import loadmat

    with path.open("rb") as file:
        ppg = loadmat(file, simplify_cells=True)["PPG"]
    wave = np.asarray(ppg["data"], np.float64).ravel()
    return Labels(ppg_signal(np.arange(len(wave)) / float(ppg["fs"]), wave))


def _read_table(path: Path, video: Path) -> Labels:
    cells = path.read_text("utf-8-sig").split()
    if not cells:
        raise InputError(f"{path.name} is empty; copy it again")
    wave = np.array(cells[1:] if cells[0][0].isalpha() else cells, np.float64)
    return Labels(ppg_signal(spread_over(video_times_s(video), len(wave)), wave))
