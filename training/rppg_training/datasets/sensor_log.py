"""A table of a sensor's values or of face boxes, as the labels of its video."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from rppg_edge import InputError
from rppg_edge.support.arrays import Floats
from rppg_training.datasets.footage import video_start, video_times_s
from rppg_training.datasets.labels import Labels, heart_rate_signal, ppg_signal
from rppg_training.datasets.log_formats import BOX, COUNTED_TIMES, RATES, TIMES, LabelOptions
from rppg_training.datasets.log_times import counts_time, row_times_s
from rppg_training.datasets.tables import Table, is_missing


def has_values(table: Table) -> bool:
    return not all(is_missing(cell) for name in ("ppg", *RATES, "x") for cell in table.columns.get(name, ()))


def place_on_video(table: Table, video: Path, options: LabelOptions, has_pulse: bool, shared: bool = False) -> Labels:
    """A `shared` table covers several videos, so only the wall clock can place it."""
    stamps_s = video_times_s(video)
    timed = any(name in table.columns for name in TIMES)
    if not timed and len(table.lines) - 1 in (1, len(stamps_s)) and not has_values(table.rows([0])):
        table = table.rows(range(1, len(table.lines)))  # dashes under the header, and not a missing sample
    has_waveform = "ppg" in table.columns
    rate_name = next((name for name in RATES[: 3 if has_waveform else None] if name in table.columns), "")
    counted = [name for name in COUNTED_TIMES if counts_time(table)]  # read too, since they show the decimal mark
    columns = table.numbers([*counted, "ppg", rate_name, *BOX], complete=counted)
    ppg, rate_bpm = (
        columns[name] if np.isfinite(columns.get(name, np.nan)).any() else None for name in ("ppg", rate_name)
    )
    boxes = _boxes(columns, table)
    if has_pulse and boxes is None and ppg is None and rate_bpm is None:
        raise InputError(
            f"{table.file_name} has no values under ppg, heart_rate_bpm or x, y, width, height; name them so, "
            "or give --label-column"
        )

    if (
        len(table.lines) == 1
        and not counts_time(table)
        and ppg is None
        and boxes is None
        and rate_bpm is not None
        and not shared
    ):
        time_s, frame_times_s, rate_bpm = stamps_s, None, np.repeat(rate_bpm, len(stamps_s))
    else:
        options = replace(options, start=options.start or video_start(video))
        time_s, frame_times_s = row_times_s(table, stamps_s, options, shared)
    sensor_s = time_s + (options.offset_s or 0)
    waveform = ppg_signal(sensor_s, ppg) if has_pulse and ppg is not None else None
    rate = heart_rate_signal(sensor_s, rate_bpm) if has_pulse and rate_bpm is not None else None
    if has_pulse and rate_bpm is not None and not waveform:
        if not rate:
            raise InputError(f"no {rate_name} in {table.file_name} is between 25 and 250; give beats per minute")
        if rate.swings_like_a_waveform:
            raise InputError(f"{rate_name} in {table.file_name} swings like a waveform; if it is one, name it ppg")
    placed = np.isfinite(time_s)
    return Labels(waveform, rate, frame_times_s, None if boxes is None else boxes[placed], time_s[placed])


def _boxes(columns: dict[str, Floats], table: Table) -> Floats | None:
    missing = [name for name in BOX if name not in columns]
    if len(missing) == 1:
        raise InputError(f"the face box in {table.file_name} lacks {missing[0]}; add that column")
    if missing:
        return None
    boxes = np.stack([columns[name] for name in BOX], axis=1)
    boxes[(boxes[:, 2:] <= 0).any(axis=1)] = np.nan  # detectors log a miss as zeros
    return boxes if np.isfinite(boxes).all(axis=1).any() else None
