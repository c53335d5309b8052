"""Columns from a CSV file, as loggers and spreadsheets save it."""

import csv
import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np

from rppg_edge import InputError
from rppg_edge.support.arrays import Floats

_TITLE_LINES = 50
_MISSING = re.compile("[-=\N{EN DASH}\N{EM DASH}]*|nan|n/?a|#n/a|null|none", re.IGNORECASE)
_VALUE = re.compile(r"\W*\d(?!/[a-z])")  # a number, a time or a date, but not the unit 1/min
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([ ,.'])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+")  # 1,234.5 or 1.234,5
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


class NotLabelsError(InputError):
    """The file is something other than a table of labels."""


class NoHeaderError(NotLabelsError):
    def __init__(self, path: Path, wanted: str, found: str) -> None:
        super().__init__(f"{path.name} has no header with {wanted} ({found}); add one, and save as CSV in UTF-8")
        self.found = found


@dataclass(frozen=True)
class Table:
    """Cells as text, under the names that their headings stand for."""

    file_name: str
    lines: Sequence[int]  # of each row in the file
    columns: Mapping[str, Sequence[str]]
    others: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the rest, under their headings in lower case
    title: Sequence[Sequence[str]] = ()  # the rows above the header

    def rows(self, places: Sequence[int]) -> "Table":
        columns, others = (
            {name: [cells[place] for place in places] for name, cells in each.items()}
            for each in (self.columns, self.others)
        )
        return replace(self, lines=[self.lines[place] for place in places], columns=columns, others=others)

    def cell(self, name: str, place: int) -> str:
        """For a message."""
        return f"{self.file_name} line {self.lines[place]}: {name} is {self.columns[name][place][:40]!r}"

    def numbers(self, names: Iterable[str], complete: Collection[str] = ()) -> dict[str, Floats]:
        """Those of `names` that the table has. Missing values are NaN, except in `complete` columns."""
        values = {name: np.full(len(self.lines), np.nan) for name in names if name in self.columns}
        marks: dict[str, str] = {}  # where each way of writing a fraction was first seen
        for place in range(len(self.lines)):
            for name, column in values.items():
                text = unicodedata.normalize("NFKC", self.columns[name][place]).replace("\N{MINUS SIGN}", "-")
                if is_missing(text) and name not in complete:
                    continue
                grouped = _GROUPED.fullmatch(text)
                plain = text.replace(grouped[1], "") if grouped else text
                if not _NUMBER.fullmatch(plain) or math.isinf(value := float(plain.replace(",", "."))):
                    raise InputError(f"{self.cell(name, place)}; write a plain number, such as 1234.5")
                column[place] = value
                mark = "?" if _MAYBE_THOUSANDS.fullmatch(text) else "," if "," in plain else "." if "." in plain else ""
                if mark not in marks:
                    marks[mark] = self.cell(name, place)
        doubtful = marks.get(",") or marks.get("?")
        if doubtful and ("." in marks or "," not in marks):
            raise InputError(f"{doubtful}, where the comma may mark decimals or thousands; write it like 1234.5")
        return values


@dataclass(frozen=True)
class Header:
    headings: Sequence[str]
    title: Sequence[Sequence[str]]
    line: int  # from 0
    separator: str


def read_columns(path: Path, names: Mapping[str, str], complete: Collection[str] = ()) -> dict[str, Floats]:
    """The numbers under the headings that are keys of `names`, by `heading_key`, under the names that those map to."""
    names = {heading_key(heading): name for heading, name in names.items()}
    return read_table(path, read_header(path, names), names).numbers(names.values(), complete)


def open_text(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig", errors="replace", newline="")


def read_header(path: Path, names: Mapping[str, str], needed: Sequence[str] = ()) -> Header:
    """`names` maps each known `heading_key` to a name. The header holds one of the names in `needed`, or else any."""
    with open_text(path) as file:
        lines = [line.replace("\0", "?") for line in islice(file, _TITLE_LINES)]
    try:
        number, separator = _find_header(lines, names, needed, path)
        title = list(csv.reader(lines[:number], delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise NotLabelsError(f"{path.name} is not a table ({error}); save it as CSV in UTF-8") from error
    return Header(_cells(lines[number], separator), [row for row in title if any(row)], number, separator)


def read_table(
    path: Path, header: Header, names: Mapping[str, str], times: Collection[str] = (), is_list: bool = False
) -> Table:
    """Rows of units above the samples, and of totals or remarks below them, are left out.

    Every sample has a cell in the first of `times` that the table has. A list keeps all its rows.
    """
    places: dict[str, int] = {}
    other_places: dict[str, int] = {}
    for place, heading in enumerate(header.headings):
        known = names.get(heading_key(heading))
        name, found = (known, places) if known else (heading.lower(), other_places)
        if found.setdefault(name, place) != place and (known or (is_list and name)):
            raise InputError(f"{path.name} has two columns for {name}; keep one")
    with open_text(path) as file:
        reader = csv.reader(islice(file, header.line, None), delimiter=header.separator, skipinitialspace=True)
        try:
            rows = [(header.line + reader.line_num, [cell.strip() for cell in row]) for row in reader][1:]
        except csv.Error as error:
            raise InputError(f"{path.name} is not a table ({error}); save it as CSV in UTF-8") from error
    width = len(header.headings)
    rows = [(line, row + [""] * (width - len(row))) for line, row in rows if any(row)]
    if not is_list:
        every = other_places | places
        rows = rows[_samples([row for _, row in rows], next((every[name] for name in times if name in every), None))]
    if not rows:
        raise InputError(f"{path.name} has a header but no rows; export it again")
    for line, row in rows:
        if any(row[width:]):
            raise InputError(
                f"{path.name} line {line} has {len(row)} cells under {width} headings; write decimals with a point"
            )
    columns, others = (
        {name: [row[place] for _, row in rows] for name, place in each.items()} for each in (places, other_places)
    )
    return Table(path.name, [line for line, _ in rows], columns, others, header.title)


def is_missing(cell: str) -> bool:
    return _MISSING.fullmatch(cell.strip()) is not None


def heading_key(heading: str) -> str:
    """The same whatever a heading's case and punctuation."""
    return re.sub(r"[\W_]+", "", heading.lower())


def _samples(rows: Sequence[Sequence[str]], time_place: int | None) -> slice:
    model = next((row for row in rows if any(map(_VALUE.match, row))), None)

    def is_sample(row: Sequence[str], model: Sequence[str]) -> bool:
        if time_place is not None and is_missing(row[time_place]):
            return False
        filled = [(cell, usual) for cell, usual in zip(row, model, strict=False) if not is_missing(cell)]
        if not filled:  # without times, a sample that is missing still takes its place
            return True
        cell, usual = filled[0]
        return any(map(_VALUE.match, row)) and bool(_VALUE.match(cell) or not _VALUE.match(usual))

    kept = [place for place, row in enumerate(rows) if model and is_sample(row, model)]
    return slice(kept[0], kept[-1] + 1) if kept else slice(None)


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def _find_header(lines: list[str], names: Mapping[str, str], needed: Sequence[str], path: Path) -> tuple[int, str]:
    """The line and separator that give the most known headings; of equals, the last line, which is below any title."""
    needed = needed or list(dict.fromkeys(names.values()))
    best = (0, 0, ",")
    for number, line in enumerate(lines):
        for separator in "\t;,":
            cells = _cells(line, separator)
            known = [names.get(heading_key(cell)) for cell in cells if not set(cell) & set("\t;,\ufffd?")]
            count = len(known) - known.count(None)
            if set(known) & set(needed) and count >= best[0] and not any(map(_NUMBER.fullmatch, cells)):
                best = (count, number, separator)
    if not best[0]:
        found = f"it starts with {lines[0].strip()[:40]!r}" if lines else "it is empty"
        raise NoHeaderError(path, f"any of {', '.join(needed)}", found)
    return best[1], best[2]
