"""Times of day and Unix times, as oximeters log them, in seconds from a video's first frame."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from functools import cache

import numpy as np

from rppg_edge import InputError
from rppg_edge.sources.stamps import unix_units_per_s
from rppg_edge.support.arrays import Floats
from rppg_training.datasets.tables import Table, heading_key

_DAY_S = 86_400
_NEAR_DAYS = range(-2, 3)  # a log may run over midnight, or keep another time zone
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_TIME_OF_DAY = re.compile(
    r"(?<![\d:])(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]?\d):(?P<second>[0-5]?\d(?:[.,]\d+)?)(?![\d:])"
    r"(?:\s*(?P<half>[ap])\.?\s?m\b\.?)?"
    r"(?:\s*(?P<utc>z|utc|gmt)\b)?(?:\s*(?P<sign>[-+])(?P<zone_hours>\d\d?)(?::?(?P<zone_minutes>\d\d))?(?![-/.\d]))?",
    re.IGNORECASE,
)
_DOTTED_TIME = re.compile(r"(?:^|[\sT])\d\d?\.\d\d\.\d\d(?:[.,]\d+)?$")
_START_TIME_KEYS, _START_DATE_KEYS = ("starttime", "start", "started"), ("startdate", "date")


def is_time_of_day(cell: str) -> bool:
    return ":" in unicodedata.normalize("NFKC", cell) or _DOTTED_TIME.search(cell) is not None


def is_stopwatch(cell: str) -> bool:
    """Whether a log that starts with this cell counts from its own start. A spreadsheet may call that 12 AM."""
    zero = r"0?0:0?0:0?[01]([.,]\d+)?|12:00:0[01]\s*a\.?\s?m\.?"
    return re.fullmatch(zero, unicodedata.normalize("NFKC", cell), re.IGNORECASE) is not None


def stated_start(table: Table) -> Table | None:
    """The start that a log gives above its header, as Polar Flow's does: one row with a time and perhaps a date."""

    def stated(keys: Sequence[str]) -> str:
        for row, below in zip(table.title, [*table.title[1:], []], strict=False):
            for place, cell in enumerate(row):
                label, _, rest = cell.partition(":")
                if heading_key(label) in keys:
                    values = rest, *row[place + 1 : place + 2], *below[place : place + 1]
                    return next((value.strip() for value in values if re.search(r"\d", value)), "")
        return ""

    columns = {"time": [stated(_START_TIME_KEYS)], "date": [stated(_START_DATE_KEYS)]}
    return Table(f"the start time in {table.file_name}", [len(table.title)], columns) if columns["time"][0] else None


def is_wall_clock(cell: str) -> bool:
    digits = re.match(r"\d+(\.\d+e\+?\d+)?", cell, re.IGNORECASE)
    return is_time_of_day(cell) or bool(digits and unix_units_per_s(float(digits[0])))


def wall_clock_s(table: Table, name: str, start: datetime | None) -> Floats:
    """Seconds after `start`, and NaN for other days. Without `start`, their origin is arbitrary."""
    if not is_time_of_day(table.columns[name][0]):
        stamps = table.numbers([name], complete=[name])[name]
        return stamps / (unix_units_per_s(float(stamps[0])) or 1) - (start.timestamp() if start else 0)
    zone = start.utcoffset() if start else None
    parsed = [_time_of_day(table, name, place, zone or timedelta()) for place in range(len(table.lines))]
    time_s = np.array([seconds for seconds, _ in parsed])
    dates = [rest if re.search(r"\d", rest) else "" for _, rest in parsed]
    dates = dates if any(dates) else list(table.columns.get("date", ()))
    if start is None:
        return np.unwrap(time_s, period=_DAY_S)
    time_s -= (start - start.replace(hour=0, minute=0, second=0, microsecond=0)).total_seconds()
    if not any(dates):
        time_s = np.unwrap(time_s, period=_DAY_S)
        time_s -= _DAY_S * round((time_s[0] + time_s[-1]) / 2 / _DAY_S)
        return time_s
    for place, text in enumerate(dates):
        if not _readings(text):
            raise InputError(
                f"{table.file_name} line {table.lines[place]}: the date is {text!r}; write it like 2025-03-31"
            )
        time_s[place] += _DAY_S * _days_after(start.date(), text)
    if np.isnan(time_s).all():
        raise InputError(
            f"{table.file_name} starts on {dates[0]}, and the video on {start.date()}; give that day's log, "
            "or correct its dates"
        )
    return time_s


def _time_of_day(table: Table, name: str, place: int, zone: timedelta) -> tuple[float, str]:
    """Seconds after midnight in `zone`, and the rest of the cell, which may hold a date."""
    text = unicodedata.normalize("NFKC", table.columns[name][place])
    match = _TIME_OF_DAY.search(text)
    if not match:
        if _DOTTED_TIME.search(text):
            raise InputError(f"{table.cell(name, place)}, which has dots and could be a date; write colons: 14:05:09")
        raise InputError(f"{table.cell(name, place)}; write hours, minutes and seconds, like 14:05:09")
    hour = int(match["hour"]) % 12 + 12 * (match["half"] in "pP") if match["half"] else int(match["hour"])
    seconds = 3600 * hour + 60 * int(match["minute"]) + float(match["second"].replace(",", "."))
    if match["utc"] or match["sign"]:
        own_zone_s = 3600 * int(match["zone_hours"] or 0) + 60 * int(match["zone_minutes"] or 0)
        seconds += zone.total_seconds() - (-own_zone_s if match["sign"] == "-" else own_zone_s)
    return seconds, f"{text[: match.start()].removesuffix('T')} {text[match.end() :]}".strip()


@cache
def _readings(text: str) -> set[tuple[int, int, int]]:
    """Each (year's last two digits, month, day) that a date could mean. Empty if it is no date."""
    parts = re.findall(r"\d+", re.sub(r"\b(\d{4})(\d\d)(\d\d)\b", r"\1-\2-\3", text))
    months = [number for number, month in enumerate(_MONTHS, 1) if month in text.lower()]
    if len(parts) + len(months) != 3 or len(months) > 1:
        return set()
    first, last, *between = (int(part) % 100 for part in (parts[0], parts[-1], *parts[1:-1]))
    middle = (between or months)[0]
    year_first = {(first, middle, last)}
    year_last = {(last, middle, first)} | (set() if months else {(last, first, middle)})
    return year_first if len(parts[0]) == 4 else year_last if len(parts[-1]) == 4 else year_first | year_last


@cache
def _days_after(first: date, text: str) -> float:
    """Only days near the video matter, so 01/02/2025 is read without knowing which number is the month."""
    for days in sorted(_NEAR_DAYS, key=abs):
        day = first + timedelta(days)
        if (day.year % 100, day.month, day.day) in _readings(text):
            return days
    return np.nan
