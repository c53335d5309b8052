"""Sensors' logs as their makers write them, each read into a table with this project's names for its columns."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from itertools import islice
from pathlib import Path

from rppg_edge import InputError
from rppg_edge.sources.stamps import unix_units_per_s
from rppg_training.datasets.tables import (
    Header,
    NoHeaderError,
    NotLabelsError,
    Table,
    heading_key,
    open_text,
    read_header,
    read_table,
)

# Of several that a table has, the first is used.
VIDEO_COLUMNS = ("video", "video_name", "video_file", "video_path", "file", "file_name", "path", "clip", "recording")
COUNTED_TIMES = ("time_s", "time_ms")
TIMES = (*COUNTED_TIMES, "phone_timestamp", "timestamp", "timestamp_ms", "unix_time", "epoch", "date_time", "time")
RATES = ("heart_rate_bpm", "pulse_rate", "pr", "pulse", "bpm")
BOX = ("x", "y", "width", "height")
SENSOR_COLUMNS = {*TIMES, "date", "ppg", *RATES, *BOX}
_ALIASES = {
    "time_s": ("time_sec", "time_seconds"),
    "timestamp": ("timestamp_s",),
    "time": ("time_hh_mm_ss", "clock_time"),
    "ppg": ("bvp", "pleth"),
    "heart_rate_bpm": ("heart_rate", "hr_bpm", "hr"),
    "pulse_rate": ("pulse_rate_bpm",),
    "pr": ("pr_bpm",),
    "pulse": ("pulse_bpm",),
    "bpm": ("beats_per_minute",),
}
_HEADINGS = {heading_key(heading): name for name in SENSOR_COLUMNS for heading in (name, *_ALIASES.get(name, ()))}
_CLOCK_PARTS = {
    key: keys[0]
    for keys in (
        ("year", "yyyy"),
        ("month",),
        ("day", "dd"),
        ("hour", "hours", "hh", "h"),
        ("minute", "minutes", "min", "mm", "m"),
        ("second", "seconds", "sec", "ss", "s"),
        ("millisecond", "milliseconds", "msec", "ms"),
        ("ampm",),
    )
    for key in keys
}
_TIME_PARTS = ("hour", "minute", "second")
# Headings that only `measure` writes together: in its readings and summaries, and in its waveforms.
_OWN_HEADINGS = ({"faceid", "status", "confidence"}, {"faceid", "pulse", "trusted"})
_EMPATICA_COLUMNS = {1: "heart_rate_bpm", 64: "ppg"}  # by the rate in Hz; its other files hold no pulse


@dataclass(frozen=True)
class LabelOptions:
    """How to read the label tables of a plain folder."""

    rate_column: str | None = None  # the heading of the sensor's rate, which is then the only reference
    time_column: str | None = None
    offset_s: float | None = None  # added to the labels' times
    start: datetime | None = None  # of the video, in place of the one that `record` stored


class OwnOutputError(NotLabelsError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path.name} was written by `rppg-edge measure`, and a model cannot be its own reference")


def require_log(path: Path, options: LabelOptions, for_folder: bool = False) -> None:
    """Raise NotLabelsError if the file's first lines show that it is something else."""
    if not _empatica_start_s(path):
        _header(path, options, for_folder)


def read_log(path: Path, options: LabelOptions, for_folder: bool = False) -> Table:
    if start_s := _empatica_start_s(path):
        return _read_empatica(path, start_s)
    header, names = _header(path, options, for_folder)
    named = {names.get(heading_key(heading)) for heading in header.headings}
    if options.time_column and names[heading_key(options.time_column)] not in named:
        raise InputError(f"{path.name} has no column {options.time_column!r}; check --time-column")
    is_list = bool(named & {*VIDEO_COLUMNS, "name"})
    parts = _clock_parts(heading.lower() for heading in header.headings)
    times = [name for name in TIMES if name in named] + ([parts["second"]] if set(_TIME_PARTS) <= set(parts) else [])
    return _with_joined_clock(read_table(path, header, names, times, is_list))


def _header(path: Path, options: LabelOptions, for_folder: bool) -> tuple[Header, dict[str, str]]:
    """The header, and the name for each `heading_key`."""
    names = _HEADINGS | ({heading_key(name): name for name in (*VIDEO_COLUMNS, "name")} if for_folder else {})
    needed = [*COUNTED_TIMES, "ppg", *RATES, "x", *(VIDEO_COLUMNS if for_folder else ())]
    for heading, name, replaced in (
        (options.rate_column, "heart_rate_bpm", {*RATES, "ppg"}),
        (options.time_column, _HEADINGS.get(heading_key(options.time_column or ""), "time"), set(TIMES)),
    ):
        if heading:
            names = {key: each for key, each in names.items() if each not in replaced} | {heading_key(heading): name}
    needed = ["heart_rate_bpm"] if options.rate_column else needed
    try:
        header = read_header(path, {"faceid": "face_id"} | names, [*needed, "face_id"])
    except NoHeaderError as error:
        wanted = repr(options.rate_column) if options.rate_column else "ppg, heart_rate_bpm or Pulse Rate"
        raise NotLabelsError(
            f"{path.name} has no header with {wanted} ({error.found}); add one, or name the rate's column with "
            "--label-column, and save as CSV in UTF-8"
        ) from error
    if any(own <= set(map(heading_key, header.headings)) for own in _OWN_HEADINGS):
        raise OwnOutputError(path)
    return header, names


def _clock_parts(headings: Iterable[str]) -> dict[str, str]:
    return {_CLOCK_PARTS[key]: heading for heading in headings if (key := heading_key(heading)) in _CLOCK_PARTS}


def _with_joined_clock(table: Table) -> Table:
    """Make `time` and `date` of the columns that a logger has split them into."""
    headings = _clock_parts(table.others)
    columns, others = dict(table.columns), dict(table.others)

    def joined(separator: str, *parts: str) -> Sequence[str]:
        if not set(parts) <= set(headings):
            return ()
        rows = zip(*(others.pop(headings[part]) for part in parts), strict=True)
        return [separator.join(cell.removesuffix(".0") for cell in row) for row in rows]

    if "time" not in columns and (times := joined(":", *_TIME_PARTS)):
        fractions = [f".{cell:0>3}" for cell in joined("", "millisecond")] or [""] * len(times)
        columns["time"] = [time + fraction for time, fraction in zip(times, fractions, strict=True)]
    if "time" in columns:
        if halves := joined("", "ampm"):
            columns["time"] = [f"{time} {half}" for time, half in zip(columns["time"], halves, strict=True)]
        if "date" not in columns and (dates := joined("-", "year", "month", "day")):
            columns["date"] = dates
    return replace(table, columns=columns, others=others)


def _bare_cells(path: Path, most: int | None = None) -> dict[int, str]:
    """By line, for a file of one column."""
    with open_text(path) as file:
        cells = ((number, line.strip(' \t\r\n",;')) for number, line in enumerate(file, 1))
        return dict(islice((cell for cell in cells if cell[1]), most))


def _empatica_start_s(path: Path) -> float | None:
    """Empatica's files have no header: a start in UTC and a rate in Hz stand above the bare values."""
    first = next(iter(_bare_cells(path, 1).values()), "")
    if re.fullmatch(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d", first):
        with suppress(ValueError):
            return datetime.fromisoformat(first).replace(tzinfo=timezone.utc).timestamp()
    if re.fullmatch(r"\d+([.,]\d+)?", first) and unix_units_per_s(start_s := float(first.replace(",", "."))) == 1:
        return start_s
    return None


def _read_empatica(path: Path, start_s: float) -> Table:
    cells = _bare_cells(path)
    lines, values = list(cells)[1:], list(cells.values())[1:]
    if len(lines) < 2:
        raise InputError(f"{path.name} has a start time but no values; export it again")
    rate = re.fullmatch(r"(\d+)([.,]0*)?", values[0])
    if not rate or (rate_hz := int(rate[1])) not in _EMPATICA_COLUMNS:
        raise InputError(
            f"{path.name} has Empatica's layout, with a rate of {values[0][:20]!r} Hz; "
            "give its HR.csv (1 Hz) or its BVP.csv (64 Hz)"
        )
    stamps = [f"{start_s + place / rate_hz:.6f}" for place in range(len(lines) - 1)]
    return Table(path.name, lines[1:], {"timestamp": stamps, _EMPATICA_COLUMNS[rate_hz]: values[1:]})
