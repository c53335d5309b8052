"""Recognising what a folder holds. Each module finds one dataset's recordings by the names of its files."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from rppg_edge import InputError
from rppg_edge.sources.folders import natural_key
from rppg_training.datasets.layouts import buaa_mihr, cohface, mmpd, mmse_hr, plain, pure, ubfc_rppg, vipl_hr
from rppg_training.datasets.layouts.tree import Tree
from rppg_training.datasets.log_formats import LabelOptions
from rppg_training.datasets.recording import Recording

_DATASETS = (ubfc_rppg, pure, mmse_hr, cohface, vipl_hr, buaa_mihr, mmpd)


def find_recordings(folders: Iterable[Path | str] | Path | str, labels: LabelOptions | None = None) -> list[Recording]:
    """The recordings at any depth below each folder, in numeric order. Opens no video."""
    roots = [Path(os.path.normpath(Path(each).absolute())) for each in _as_list(folders)]
    found: dict[Path, Recording] = {}
    for root in roots:
        for recording in _find_in(root, labels or LabelOptions()):
            found.setdefault(recording.path.resolve(), recording)
    if labels not in (None, LabelOptions()) and all(recording.dataset != "plain" for recording in found.values()):
        raise InputError("a public dataset's labels are read as published; leave out the column and offset options")
    counts = Counter(recording.name for recording in found.values())
    return [each if counts[each.name] == 1 else replace(each, name=str(each.path)) for each in found.values()]


def _as_list(folders: Iterable[Path | str] | Path | str) -> Iterable[Path | str]:
    return [folders] if isinstance(folders, Path | str) else folders


def _find_in(root: Path, labels: LabelOptions) -> list[Recording]:
    if not root.exists():
        raise InputError(f"cannot read {root}: no such file or folder")
    tree = Tree(root)
    recordings = [recording for dataset in _DATASETS for recording in dataset.find(tree)]
    recordings += plain.find(tree, labels)
    if root.is_file():
        recordings = [recording for recording in recordings if recording.path == root]
    if not recordings:
        raise InputError(f"found no recordings in {root}; give a folder of videos, or a dataset as it was unpacked")
    return sorted(recordings, key=lambda recording: (recording.dataset, natural_key(recording.name)))
