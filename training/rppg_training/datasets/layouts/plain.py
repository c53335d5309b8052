"""Any videos, each with an optional NAME.csv of labels and NAME.json of facts."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rppg_edge.arrays import Floats
from rppg_edge.errors import InputError
from rppg_training.datasets.footage import video_times_s
from rppg_training.datasets.labels import Labels, heart_rate_signal, ppg_signal
from rppg_training.datasets.layouts.tree import Tree
from rppg_training.datasets.recording import Recording
from rppg_training.datasets.tables import read_columns

FORMAT_VERSION = 1
VIDEO_SUFFIXES = {
    *(".3gp", ".asf", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts"),
    *(".mxf", ".nut", ".ogv", ".ts", ".webm", ".wmv", ".y4m"),
}
_BOX = ("x", "y", "width", "height")
_HEADINGS = {
    **dict.fromkeys(("time_s", "time_sec", "time_seconds"), "time_s"),
    **dict.fromkeys(("ppg", "bvp", "pleth"), "ppg"),
    **dict.fromkeys(("heart_rate_bpm", "heart_rate", "hr_bpm", "hr"), "heart_rate_bpm"),
    **{name: name for name in ("time_ms", *_BOX)},
}


def find(tree: Tree) -> list[Recording]:
    recordings = []
    for folder, names in tree.folders.items():
        by_name = {(path.stem, path.suffix.lower()): path for path in map(folder.joinpath, names)}
        for (stem, suffix), video in by_name.items():
            if suffix in VIDEO_SUFFIXES:
                recordings.append(
                    _describe(tree.root, video, by_name.get((stem, ".csv")), by_name.get((stem, ".json")))
                )
    return recordings


def _describe(root: Path, video: Path, table: Path | None, sidecar: Path | None) -> Recording:
    name = video.relative_to(root).with_suffix("").as_posix()
    try:
        facts = _read_facts(sidecar)
    except InputError:
        facts = {}  # reading the labels reports it, at a point where the recording can be skipped
    reserved = ("format_version", "has_pulse", "subject")
    return Recording(
        "plain",
        name,
        str(facts.get("subject") if facts.get("subject") is not None else name),
        video,
        tuple(path for path in (table, sidecar) if path),
        partial(_read_labels, video, table, sidecar),
        has_pulse=facts.get("has_pulse", True),
        groups={
            key: value if isinstance(value, str) else json.dumps(value)
            for key, value in facts.items()
            if key not in reserved and isinstance(value, str | int | float)
        },
    )


def _read_facts(sidecar: Path | None) -> dict[str, Any]:
    if sidecar is None:
        return {}
    try:
        facts = json.loads(sidecar.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{sidecar.name} is not readable JSON ({error}); correct it") from error
    if not isinstance(facts, dict) or not isinstance(facts.get("has_pulse", True), bool):
        raise InputError(f"{sidecar.name} must be an object whose has_pulse, if any, is true or false; correct it")
    if facts.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(f"{sidecar.name} has format_version {facts['format_version']!r}, not 1; upgrade rppg-edge")
    return facts


def _read_labels(video: Path, table: Path | None, sidecar: Path | None) -> Labels:
    has_pulse = _read_facts(sidecar).get("has_pulse", True)
    if table is None:
        return Labels()
    columns = read_columns(table, _HEADINGS, complete=("time_s", "time_ms"))
    columns = {name: values for name, values in columns.items() if name in _BOX or np.isfinite(values).any()}
    boxes = _boxes(columns, table)
    if has_pulse and boxes is None and not {"ppg", "heart_rate_bpm"} & columns.keys():
        raise InputError(f"{table.name} has no values under ppg, heart_rate_bpm or x, y, width, height; name them so")

    stamps_s = video_times_s(video)
    rows = max(map(len, columns.values()), default=0)
    time_s = columns["time_ms"] / 1000 if "time_ms" in columns else columns.get("time_s")
    frame_times_s = None
    if time_s is not None:
        if (backward := np.flatnonzero(np.diff(time_s) < 0)).size:
            earlier_s, later_s = time_s[backward[0] : backward[0] + 2]
            raise InputError(f"time runs backward in {table.name}, from {earlier_s:g} to {later_s:g} s; sort its rows")
        # A log of each frame's capture time beats the file's timestamps, unless it only rounds them.
        if rows == len(stamps_s):
            time_s = time_s - time_s[0]
            drift_s = np.abs(time_s - stamps_s).max()
            rounded = drift_s <= 0.0051 or (drift_s <= 0.051 and (np.diff(time_s) == 0).any())
            time_s, frame_times_s = (stamps_s, None) if rounded else (time_s, time_s)
    elif rows == 1 and columns.keys() == {"heart_rate_bpm"}:
        time_s, columns = stamps_s, {"heart_rate_bpm": np.repeat(columns["heart_rate_bpm"], len(stamps_s))}
    elif abs(rows - len(stamps_s)) <= 1:
        time_s = np.interp(np.arange(rows), np.arange(len(stamps_s)), stamps_s)
    else:
        raise InputError(f"{table.name} has {rows} rows for {len(stamps_s)} frames; add a time_s column in seconds")

    ppg = ppg_signal(time_s, columns["ppg"]) if has_pulse and "ppg" in columns else None
    rate = heart_rate_signal(time_s, columns["heart_rate_bpm"]) if has_pulse and "heart_rate_bpm" in columns else None
    if has_pulse and "heart_rate_bpm" in columns and not (ppg or rate):
        raise InputError(f"no heart_rate_bpm in {table.name} is between 25 and 250; give beats per minute")
    return Labels(ppg, rate, frame_times_s, boxes, time_s)


def _boxes(columns: dict[str, Floats], table: Path) -> Floats | None:
    missing = [name for name in _BOX if name not in columns]
    if len(missing) == 1:
        raise InputError(f"the face box in {table.name} lacks {missing[0]}; add that column")
    if missing:
        return None
    boxes = np.stack([columns[name] for name in _BOX], axis=1)
    boxes[(boxes[:, 2:] <= 0).any(axis=1)] = np.nan  # detectors log a miss as zeros
    return boxes if np.isfinite(boxes).any() else None
