"""Columns from a CSV file, as loggers and spreadsheets save it."""

import csv
import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from rppg_edge import InputError
from rppg_edge.support.arrays import Floats

_TITLE_LINES = 50
_MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}"}
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([ ,.'])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+")  # 1,234.5 or 1.234,5
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


class NoHeaderError(InputError):
    def __init__(self, path: Path, wanted: str, found: str) -> None:
        super().__init__(f"{path.name} has no header with {wanted} ({found}); add one, and save as CSV in UTF-8")
        self.found = found


@dataclass(frozen=True)
class Table:
    """Cells as text, under the names that their headings stand for."""

    file_name: str
    lines: Sequence[int]  # of each row in the file
    columns: Mapping[str, Sequence[str]]

    def rows(self, places: Sequence[int]) -> "Table":
        columns = {name: [cells[place] for place in places] for name, cells in self.columns.items()}
        return replace(self, lines=[self.lines[place] for place in places], columns=columns)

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


def read_columns(path: Path, names: Mapping[str, str], complete: Collection[str] = ()) -> dict[str, Floats]:
    return read_table(path, names).numbers(names.values(), complete)


def read_table(path: Path, names: Mapping[str, str], needed: Sequence[str] = (), keep_others: bool = False) -> Table:
    """Read the columns whose headings, by `heading_key`, are keys of `names`, under the names that those map to.

    The header holds at least one of the names in `needed`, or else any.
    """
    names = {heading_key(heading): name for heading, name in names.items()}
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        try:
            header_line, separator = _find_header(list(islice(file, _TITLE_LINES)), names, needed, path)
            file.seek(0)
            rows = csv.reader(islice(file, header_line, None), delimiter=separator, skipinitialspace=True)
            headings = next(rows)
            places: dict[str, int] = {}
            for place, heading in enumerate(headings):
                name = names.get(heading_key(heading), heading.strip().lower() if keep_others else "")
                if name and places.setdefault(name, place) != place:
                    raise InputError(f"{path.name} has two columns for {name}; keep one")
            lines, columns = [], {name: list[str]() for name in places}
            for index, row in enumerate(rows):
                if not any(map(str.strip, row)) or (index == 0 and not keep_others and _is_units(row)):
                    continue
                lines.append(header_line + rows.line_num)
                if any(map(str.strip, row[len(headings) :])):
                    raise InputError(
                        f"{path.name} line {lines[-1]} has {len(row)} cells under {len(headings)} headings; "
                        "write decimals with a point"
                    )
                for name, place in places.items():
                    columns[name].append(row[place].strip() if place < len(row) else "")
        except csv.Error as error:
            raise InputError(f"{path.name} is not a table ({error}); save it as CSV in UTF-8") from error
    if not lines:
        raise InputError(f"{path.name} has a header but no rows; export it again")
    return Table(path.name, lines, columns)


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def heading_key(heading: str) -> str:
    """The same whatever a heading's case and punctuation."""
    return re.sub(r"[\W_]+", "", heading.lower())


def _is_units(row: list[str]) -> bool:
    return not any(re.match(r"\W*\d", cell) for cell in row) and not all(map(is_missing, row))


def _find_header(lines: list[str], names: Mapping[str, str], needed: Sequence[str], path: Path) -> tuple[int, str]:
    """The line and separator that give the most known headings; of equals, the last line, which is below any title."""
    needed = needed or list(dict.fromkeys(names.values()))
    best = (0, 0, ",")
    for number, line in enumerate(lines):
        for separator in "\t;,":
            cells = next(csv.reader([line.replace("\0", "?")], delimiter=separator, skipinitialspace=True), [])
            known = [names.get(heading_key(cell)) for cell in cells if not set(cell.strip()) & set("\t;,\ufffd?")]
            count = len(known) - known.count(None)
            if set(known) & set(needed) and count >= best[0] and not any(_NUMBER.fullmatch(c.strip()) for c in cells):
                best = (count, number, separator)
    if not best[0]:
        found = f"it starts with {lines[0].strip()[:40]!r}" if lines else "it is empty"
        raise NoHeaderError(path, f"any of {', '.join(needed)}", found)
    return best[1], best[2]
