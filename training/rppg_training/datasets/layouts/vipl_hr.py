"""VIPL-HR (Niu et al.): the header's frame rate is wrong, and the waveform has no times."""

import logging
from functools import cache, partial
from pathlib import Path

import numpy as np

from rppg_edge import InputError
from rppg_training.datasets.footage import video_times_s
from rppg_training.datasets.labels import Labels, heart_rate_signal, ppg_signal, spread_over
from rppg_training.datasets.layouts.tree import Tree
from rppg_training.datasets.recording import Recording
from rppg_training.datasets.tables import read_columns

_INFRARED_SOURCE = "4"
_TEST_SCENARIO = "2"  # large head motion, on which TDA-Phys reports
_TEST_FOLD = "fold5"
_TEST_SUBJECTS = range(87, 108)  # without the fold files: the last fifth of 107
_SENSOR_RATES_HZ = (60, 50)
_FOLD_LEVELS = 4  # its archives unpack as data/p1-5/p1-5/p1 at the deepest, beside fold/

log = logging.getLogger("rppg_edge")


def find(tree: Tree) -> list[Recording]:
    test_subjects = cache(_test_subjects)
    recordings, without_folds = [], False
    for folder, match in tree.claim(r"p(\d+)/v(\d)(?:-\d+)?/source(\d)", r"wave\.csv", r"video\.avi").items():
        subject, scenario, source = match.groups()
        if source == _INFRARED_SOURCE:
            continue
        fold = test_subjects(folder.parents[2])
        held_out, without_folds = int(subject) in (fold or _TEST_SUBJECTS), without_folds or not fold
        recordings.append(
            Recording(
                "vipl-hr",
                match[0].lstrip("/"),
                subject,
                folder / "video.avi",
                tuple(folder / name for name in ("wave.csv", "gt_HR.csv", "time.txt")),
                partial(_read_labels, folder, timed=source != "2"),
                split="train" if not held_out else "test" if scenario == _TEST_SCENARIO else "unused",
                groups={"scenario": f"v{scenario}", "camera": f"source{source}"},
            )
        )
    if without_folds:
        log.warning("Found no fold/ folder beside VIPL-HR's data, so subjects 87-107 are its test split, not fold 5")
    return recordings


def _test_subjects(data: Path) -> set[int]:
    """Those of the nearest fold files; none without them."""
    above = [data, *data.parents][:_FOLD_LEVELS]
    for path in (path for folder in above for path in sorted(folder.glob("[Ff]old*/**/[!.]*.mat"))):
        from scipy.io import loadmat

        try:
            folds = loadmat(path, variable_names=[_TEST_FOLD])
        except Exception as error:  # SciPy has no one error for a damaged file
            raise InputError(f"cannot read the folds in {path} ({error}); copy it again") from error
        if _TEST_FOLD in folds:
            return {int(subject) for subject in folds[_TEST_FOLD].ravel()}
    return set()


def _read_labels(folder: Path, timed: bool) -> Labels:
    wave = read_columns(folder / "wave.csv", {"wave": "Wave"})["Wave"]
    rate_bpm = read_columns(folder / "gt_HR.csv", {"hr": "HR"})["HR"]
    if timed or (folder / "time.txt").exists():
        time_ms = np.array((folder / "time.txt").read_text("utf-8-sig").split(), np.float64)
        frame_times_s = (time_ms - time_ms[0]) / 1000
    else:  # the heart rate has one row a second, which tells the waveform's rate, which tells the duration
        duration_s = min((len(wave) / rate_hz for rate_hz in _SENSOR_RATES_HZ), key=lambda s: abs(s - len(rate_bpm)))
        frame_times_s = np.linspace(0, duration_s, len(video_times_s(folder / "video.avi")), endpoint=False)
    return Labels(
        ppg_signal(spread_over(frame_times_s, len(wave)), wave),
        heart_rate_signal(np.arange(len(rate_bpm)) + 0.5, rate_bpm),
        frame_times_s,
    )
