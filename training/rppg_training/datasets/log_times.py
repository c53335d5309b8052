"""Where a log's rows lie in its video. What could be placed in two ways is refused."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta

import numpy as np

from rppg_edge import InputError
from rppg_edge.support.arrays import Floats
from rppg_training.datasets.clocks import is_stopwatch, is_time_of_day, is_wall_clock, stated_start, wall_clock_s
from rppg_training.datasets.log_formats import COUNTED_TIMES, TIMES, LabelOptions
from rppg_training.datasets.tables import Table, heading_key

_LONGEST_LOG_VIDEOS = 100  # milliseconds that are read as seconds make a log 1000 times too long
_SAME_LENGTH_S = 2.0  # a row a second, at each end
_STOPWATCH_SPARE_S = 30.0  # one that was started with the camera is stopped soon after it
_SLOWEST_CAMERA_HZ = 4.0  # rows that come less often are a sensor's, however many there are
_UNITS_S = (1, 1e-3, 1e-6, 1e-9, 86_400)
_SAME_LENGTH_SHARE = 0.2
_RISES_A_WRAP = 20  # a clock may start again, as the seconds of a minute do; a waveform falls far more often
_COUNTER = re.compile(r"|unnamed0|n|i|id|no|idx|index|row|sample|.*frame.*")  # by `heading_key`
_MOST_ROWS_AT_ONCE = 4  # a log of beats may have that many in a second
_DAY_FRACTION_STEP = 1e-3  # a log of one row a minute moves by less than this share of a day


def counts_time(table: Table) -> bool:
    return any(name in table.columns and not is_time_of_day(table.columns[name][0]) for name in COUNTED_TIMES)


def row_times_s(table: Table, stamps_s: Floats, options: LabelOptions, shared: bool) -> tuple[Floats, Floats | None]:
    """Each row's time in the video, and the frames' true times if the table logs those."""
    rows, frames, video_s = len(table.lines), len(stamps_s), float(stamps_s[-1])
    names = [name for name in TIMES if name in table.columns]
    clock = next((name for name in names if is_wall_clock(table.columns[name][0])), None)
    if clock and is_stopwatch(table.columns[clock][0]) and "date" not in table.columns:
        clock = None
    log_start = stated_start(table) if names and not clock else None
    if options.start and clock:
        return _overlapping(wall_clock_s(table, clock, options.start), table, options.start, video_s, options), None
    if options.start and log_start:
        time_s = wall_clock_s(log_start, "time", options.start) + _counted_s(table, names[0])
        return _overlapping(time_s, table, options.start, video_s, options), None
    if shared:
        raise InputError(
            f"{table.file_name} names no videos; add a video column, or log clock times and make the videos with "
            "`rppg-edge record`"
        )
    if abs(rows - frames) <= 1 and not (counts_time(table) or options.time_column):
        clocks = {name: table.columns[name] for name in names} or _possible_clocks(table)
        if not clocks or any(_lasts(cells, video_s) for cells in clocks.values()):
            return np.interp(np.arange(rows), np.arange(frames), stamps_s), None
    if not names:
        raise InputError(_why_untimed(table, frames))

    name = names[0]
    time_s = _counted_s(table, name)
    span_s, spelled = time_s[-1] - time_s[0], is_time_of_day(table.columns[name][0])
    if name != clock and not spelled and span_s > _LONGEST_LOG_VIDEOS * (video_s + abs(options.offset_s or 0)):
        raise InputError(
            f"{table.file_name} spans {span_s:.0f} s and its video {video_s:.1f} s; check the unit of its times "
            "(name milliseconds time_ms), or trim it"
        )
    # A log of each frame's capture time beats the file's timestamps, unless it only rounds them.
    if rows == frames and rows > _SLOWEST_CAMERA_HZ * span_s:
        time_s = time_s - time_s[0]
        drift_s, repeats = np.abs(time_s - stamps_s).max(), (np.diff(time_s) == 0).any()
        return (stamps_s, None) if drift_s <= 0.0051 or (drift_s <= 0.051 and repeats) else (time_s, time_s)
    anchored = name == clock or log_start is not None
    if options.offset_s is None:
        if anchored and abs(span_s - video_s) > _SAME_LENGTH_S:
            raise InputError(
                f"{table.file_name} has clock times, and the video's start is unknown; give the seconds from the first "
                "frame to the first row with --label-offset, or make the video with `rppg-edge record`"
            )
        if not (anchored or counts_time(table)) and span_s > video_s + _STOPWATCH_SPARE_S:
            raise InputError(
                f"{table.file_name} is a stopwatch log of {span_s:.0f} s, which does not say where its video of "
                f"{video_s:.0f} s lies in it; give the seconds from the first frame to the log's zero with "
                "--label-offset (0 if they began together)"
            )
    return time_s - (time_s[0] if name == clock else 0), None


def _counted_s(table: Table, name: str) -> Floats:
    """The column in seconds, from its own zero."""
    if is_wall_clock(table.columns[name][0]):
        return _rising(wall_clock_s(table, name, None), table)
    counted = table.numbers([name], [name])[name]
    if counted[0] > 0 and 0 < np.ptp(counted) < min(1, _DAY_FRACTION_STEP * (len(counted) - 1)):
        raise InputError(
            f"{table.cell(name, 0)}, which is a spreadsheet's fraction of a day; format that column as hh:mm:ss, "
            "and save it again"
        )
    return _rising(counted / (1000 if name.endswith("_ms") else 1), table)


def _possible_clocks(table: Table) -> dict[str, Sequence[str]]:
    """The columns with unknown headings that hold times, or numbers that keep rising and do not count frames."""
    clocks = {}
    for heading, cells in table.others.items():
        steps = np.diff(_unscaled(cells))
        rises = int((steps > 0).sum()) > max(len(steps) / 2, _RISES_A_WRAP * int((steps < 0).sum()))
        spelled = is_time_of_day(cells[0]) and re.search(r"\d[:.]\d", cells[0]) and cells[0] != cells[-1]
        if spelled or (rises and not _COUNTER.fullmatch(heading_key(heading))):
            clocks[heading] = cells
    return clocks


def _unscaled(cells: Sequence[str]) -> Floats:
    """Times in any unit. NaN if the cells are something else."""
    table = Table("", range(len(cells)), {"time": cells})
    with suppress(InputError):
        return wall_clock_s(table, "time", None) if is_time_of_day(cells[0]) else table.numbers(["time"])["time"]
    return np.full(len(cells), np.nan)


def _lasts(cells: Sequence[str], video_s: float) -> bool:
    """Whether the times span the video, in one of the usual units."""
    span, slack_s = np.ptp(_unscaled(cells)), max(_SAME_LENGTH_SHARE * video_s, 1)
    return any(abs(span * unit_s - video_s) <= slack_s for unit_s in _UNITS_S)


def _why_untimed(table: Table, frames: int) -> str:
    if heading := next(iter(_possible_clocks(table)), None):
        return (
            f"{table.file_name} has no time column, though {heading!r} looks like one; name it time, or give "
            "--time-column (if it counts frames, name it frame)"
        )
    return (
        f"{table.file_name} has {len(table.lines)} rows for {frames} frames; add a time_s column, or give --time-column"
    )


def _overlapping(time_s: Floats, table: Table, start: datetime, video_s: float, options: LabelOptions) -> Floats:
    offset_s = options.offset_s or 0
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
    if len(time_s) > _MOST_ROWS_AT_ONCE and time_s[0] == time_s[-1]:
        raise InputError(f"every row of {table.file_name} has the same time; save its times with all their digits")
    return time_s
