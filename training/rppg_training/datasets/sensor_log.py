"""A table of a sensor's values or of face boxes, placed on the clock of its video."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from rppg_edge import InputError
from rppg_edge.support.arrays import Floats
from rppg_training.datasets.clocks import is_stopwatch, is_time_of_day, is_wall_clock, wall_clock_s
from rppg_training.datasets.footage import video_start, video_times_s
from rppg_training.datasets.labels import Labels, heart_rate_signal, ppg_signal
from rppg_training.datasets.tables import NoHeaderError, Table, heading_key, is_missing, read_table

# Of several that a table has, the first is used.
VIDEO_COLUMNS = ("video", "video_name", "video_file", "video_path", "file", "file_name", "path", "clip", "recording")
_COUNTED_TIMES = ("time_s", "time_ms")
_TIMES = (*_COUNTED_TIMES, "timestamp", "timestamp_ms", "unix_time", "epoch", "date_time", "time")
_RATES = ("heart_rate_bpm", "pulse_rate", "pr", "pulse", "bpm")
_BOX = ("x", "y", "width", "height")
SENSOR_COLUMNS = {*_TIMES, "date", "ppg", *_RATES, *_BOX}
_ALIASES = {
    "time_s": ("time_sec", "time_seconds"),
    "timestamp": ("timestamp_s",),
    "time": ("time_hh_mm_ss", "clock_time"),
    "ppg": ("bvp", "pleth"),
    "heart_rate_bpm": ("heart_rate", "hr_bpm", "hr"),
    "pulse_rate": ("pulse_rate_bpm",),
    "pr": ("pr_bpm",),
    "pulse": ("pulse_bpm",),
}
_HEADINGS = {heading_key(heading): name for name in SENSOR_COLUMNS for heading in (name, *_ALIASES.get(name, ()))}
_LONGEST_LOG_VIDEOS = 100  # milliseconds that are read as seconds make a log 1000 times too long
_SAME_LENGTH_S = 2.0  # a row a second, at each end


@dataclass(frozen=True)
class LabelOptions:
    """How to read the label tables of a plain folder."""

    rate_column: str | None = None  # the heading of the sensor's rate, which is then the only reference
    time_column: str | None = None
    offset_s: float | None = None  # added to the labels' times
    start: datetime | None = None  # of the video, in place of the one that `record` stored


def read_log(path: Path, options: LabelOptions, for_folder: bool = False) -> Table:
    names = _HEADINGS | ({heading_key(name): name for name in (*VIDEO_COLUMNS, "name")} if for_folder else {})
    needed = [*_COUNTED_TIMES, "ppg", *_RATES, "x", *(VIDEO_COLUMNS if for_folder else ())]
    for heading, name, replaced in (
        (options.rate_column, "heart_rate_bpm", {*_RATES, "ppg"}),
        (options.time_column, _HEADINGS.get(heading_key(options.time_column or ""), "time"), set(_TIMES)),
    ):
        if heading:
            names = {key: each for key, each in names.items() if each not in replaced} | {heading_key(heading): name}
    if options.rate_column:
        needed = ["heart_rate_bpm"]
    try:
        table = read_table(path, names, needed, keep_others=for_folder)
    except NoHeaderError as error:
        wanted = repr(options.rate_column) if options.rate_column else "ppg, heart_rate_bpm or Pulse Rate"
        raise InputError(
            f"{path.name} has no header with {wanted} ({error.found}); add one, or name the rate's column with "
            "--label-column, and save as CSV in UTF-8"
        ) from error
    if options.time_column and names[heading_key(options.time_column)] not in table.columns:
        raise InputError(f"{path.name} has no column {options.time_column!r}; check --time-column")
    return table


def has_values(table: Table) -> bool:
    return not all(is_missing(cell) for name in ("ppg", *_RATES, "x") for cell in table.columns.get(name, ()))


def place_on_video(table: Table, video: Path, options: LabelOptions, has_pulse: bool, shared: bool = False) -> Labels:
    """A `shared` table covers several videos, so only the wall clock can place it."""
    has_waveform = "ppg" in table.columns
    rate_name = next((name for name in _RATES[: 3 if has_waveform else None] if name in table.columns), "")
    counted = [name for name in _COUNTED_TIMES if _counts_time(table)]  # read too, since they show the decimal mark
    columns = table.numbers([*counted, "ppg", rate_name, *_BOX], complete=counted)
    ppg, rate_bpm = (
        columns[name] if np.isfinite(columns.get(name, np.nan)).any() else None for name in ("ppg", rate_name)
    )
    boxes = _boxes(columns, table)
    if has_pulse and boxes is None and ppg is None and rate_bpm is None:
        raise InputError(
            f"{table.file_name} has no values under ppg, heart_rate_bpm or x, y, width, height; name them so, "
            "or give --label-column"
        )

    stamps_s = video_times_s(video)
    if (
        len(table.lines) == 1
        and not _counts_time(table)
        and ppg is None
        and boxes is None
        and rate_bpm is not None
        and not shared
    ):
        time_s, frame_times_s, rate_bpm = stamps_s, None, np.repeat(rate_bpm, len(stamps_s))
    else:
        time_s, frame_times_s = _row_times_s(table, stamps_s, options.start or video_start(video), options, shared)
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


def _counts_time(table: Table) -> bool:
    return any(name in table.columns and not is_time_of_day(table.columns[name][0]) for name in _COUNTED_TIMES)


def _row_times_s(
    table: Table, stamps_s: Floats, start: datetime | None, options: LabelOptions, shared: bool
) -> tuple[Floats, Floats | None]:
    """Each row's time in the video, and the frames' true times if the table logs those."""
    rows, frames = len(table.lines), len(stamps_s)
    names = [name for name in _TIMES if name in table.columns]
    clock = next((name for name in names if is_wall_clock(table.columns[name][0])), None)
    if clock and is_stopwatch(table.columns[clock][0]) and "date" not in table.columns:
        clock = None
    if clock and start:
        return _on_wall_clock(table, clock, start, stamps_s[-1], options.offset_s or 0), None
    if shared:
        raise InputError(
            f"{table.file_name} names no videos; add a video column, or log clock times and make the videos with "
            "`rppg-edge record`"
        )
    if abs(rows - frames) <= 1 and not (_counts_time(table) or options.time_column):
        return np.interp(np.arange(rows), np.arange(frames), stamps_s), None
    if not names:
        raise InputError(
            f"{table.file_name} has {rows} rows for {frames} frames; add a time_s column, or give --time-column"
        )
    name = names[0]
    if name == clock or is_time_of_day(table.columns[name][0]):
        time_s = _rising(wall_clock_s(table, name, None), table)
    else:
        time_s = _rising(table.numbers([name], [name])[name] / (1000 if name.endswith("_ms") else 1), table)
    span_s, video_s = time_s[-1] - time_s[0], stamps_s[-1]
    if name != clock and span_s > _LONGEST_LOG_VIDEOS * (video_s + abs(options.offset_s or 0)):
        raise InputError(
            f"{table.file_name} spans {span_s:.0f} s and its video {video_s:.1f} s; check the unit of its times "
            "(name milliseconds time_ms), or trim it"
        )
    if rows == frames:  # a log of each frame's capture time beats the file's timestamps, unless it only rounds them
        time_s = time_s - time_s[0]
        drift_s, repeats = np.abs(time_s - stamps_s).max(), (np.diff(time_s) == 0).any()
        return (stamps_s, None) if drift_s <= 0.0051 or (drift_s <= 0.051 and repeats) else (time_s, time_s)
    if name != clock:
        return time_s, None
    if options.offset_s is None and abs(span_s - video_s) > _SAME_LENGTH_S:
        raise InputError(
            f"{table.file_name} has clock times, and the video's start is unknown; give the seconds from the first "
            "frame to the first row with --label-offset, or make the video with `rppg-edge record`"
        )
    return time_s - time_s[0], None


def _on_wall_clock(table: Table, name: str, start: datetime, video_s: float, offset_s: float) -> Floats:
    time_s = wall_clock_s(table, name, start)
    first_s, last_s = _rising(time_s[np.isfinite(time_s)], table)[[0, -1]]
    if first_s + offset_s > video_s or last_s + offset_s < 0:
        log, video = (
            " to ".join(f"{start + timedelta(seconds=each):%Y-%m-%d %H:%M:%S}" for each in span_s)
            for span_s in ((first_s + offset_s, last_s + offset_s), (0, video_s))
        )
        raise InputError(
            f"{table.file_name} runs from {log}, and the video from {video} (UTC{start:%z}); "
            "if the sensor's clock is off, correct it with --label-offset"
        )
    return time_s


def _rising(time_s: Floats, table: Table) -> Floats:
    if (backward := np.flatnonzero(np.diff(time_s) < 0)).size:
        earlier_s, later_s = time_s[backward[0] : backward[0] + 2]
        raise InputError(f"time runs backward in {table.file_name}, from {earlier_s:g} to {later_s:g} s; sort its rows")
    return time_s


def _boxes(columns: dict[str, Floats], table: Table) -> Floats | None:
    missing = [name for name in _BOX if name not in columns]
    if len(missing) == 1:
        raise InputError(f"the face box in {table.file_name} lacks {missing[0]}; add that column")
    if missing:
        return None
    boxes = np.stack([columns[name] for name in _BOX], axis=1)
    boxes[(boxes[:, 2:] <= 0).any(axis=1)] = np.nan  # detectors log a miss as zeros
    return boxes if np.isfinite(boxes).any() else None
