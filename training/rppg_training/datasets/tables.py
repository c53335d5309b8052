"""Numeric columns from a CSV file, as loggers and spreadsheets save it."""

import csv
import math
import re
import unicodedata
from array import array
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path

import numpy as np

from rppg_edge.arrays import Floats
from rppg_edge.errors import InputError

_TITLE_LINES = 50
_MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none"}
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([ ,.'])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+")  # 1,234.5 or 1.234,5
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def read_columns(path: Path, names: Mapping[str, str], complete: Iterable[str] = ()) -> dict[str, Floats]:
    """Read the columns whose headings are keys of `names`, under the names that those map to.

    Headings match whatever their case and punctuation. Missing values are NaN, except in `complete` columns.
    """
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        try:
            header_line, separator = _find_header(list(islice(file, _TITLE_LINES)), names, path)
            file.seek(0)
            rows = csv.reader(islice(file, header_line, None), delimiter=separator, skipinitialspace=True)
            headings = next(rows)
            columns = _Columns(headings, names, set(complete))
            for index, row in enumerate(rows):
                is_units = index == 0 and not any(map(str.isdecimal, "".join(row))) and not _is_missing(row)
                if any(map(str.strip, row)) and not is_units:
                    columns.add(row, f"{path.name} line {header_line + rows.line_num}")
        except csv.Error as error:
            raise InputError(f"{path.name} is not a table ({error}); save it as CSV in UTF-8") from error
    return columns.finish(path)


def _is_missing(row: list[str]) -> bool:
    return all(cell.strip().lower() in _MISSING for cell in row)


def _key(heading: str) -> str:
    return re.sub(r"[\W_]+", "_", heading.lower()).strip("_")


def _find_header(lines: list[str], names: Mapping[str, str], path: Path) -> tuple[int, str]:
    """The line and separator that give the most known headings; of equals, the last line, which is below any title."""
    best = (0, 0, ",")
    for number, line in enumerate(lines):
        for separator in "\t;,":
            cells = next(csv.reader([line.replace("\0", "?")], delimiter=separator, skipinitialspace=True), [])
            known = sum(_key(cell) in names and not set(cell.strip()) & set("\t;,") for cell in cells)
            if known and known >= best[0] and not any(_NUMBER.fullmatch(cell.strip()) for cell in cells):
                best = (known, number, separator)
    if not best[0]:
        wanted = ", ".join(dict.fromkeys(names.values()))
        found = f"it starts with {lines[0].strip()[:40]!r}" if lines else "it is empty"
        raise InputError(f"{path.name} has no header with any of {wanted} ({found}); add one, and save as CSV in UTF-8")
    return best[1], best[2]


class _Columns:
    def __init__(self, headings: list[str], names: Mapping[str, str], complete: set[str]) -> None:
        self._width = len(headings)
        self._complete = complete
        self._places = [(place, names[_key(text)]) for place, text in enumerate(headings) if _key(text) in names]
        self._values = {name: array("d") for _, name in self._places}
        self._marks: dict[str, str] = {}  # where each way of writing a fraction was first seen

    def add(self, row: list[str], where: str) -> None:
        if any(map(str.strip, row[self._width :])):
            raise InputError(f"{where} has {len(row)} cells under {self._width} headings; write decimals with a point")
        for place, name in self._places:
            text = unicodedata.normalize("NFKC", row[place]).strip() if place < len(row) else ""
            self._values[name].append(self._parse(text.replace("\N{MINUS SIGN}", "-"), name, where))

    def _parse(self, text: str, name: str, where: str) -> float:
        if text.lower() in _MISSING and name not in self._complete:
            return math.nan
        grouped = _GROUPED.fullmatch(text)
        plain = text.replace(grouped[1], "") if grouped else text
        if not _NUMBER.fullmatch(plain) or math.isinf(value := float(plain.replace(",", "."))):
            raise InputError(f"{where}: {name} is {text[:40]!r}; write a plain number, such as 1234.5")
        mark = "?" if _MAYBE_THOUSANDS.fullmatch(text) else "comma" if "," in plain else "point" if "." in plain else ""
        if mark not in self._marks:
            self._marks[mark] = f"{where}: {name} is {text!r}"
        return value

    def finish(self, path: Path) -> dict[str, Floats]:
        if len(self._values) < len(self._places):
            names = [name for _, name in self._places]
            raise InputError(f"{path.name} has two columns for {max(names, key=names.count)}; keep one")
        if not any(self._values.values()):
            raise InputError(f"{path.name} has a header but no rows; export it again")
        doubtful = self._marks.get("comma") or self._marks.get("?")
        if doubtful and ("point" in self._marks or "comma" not in self._marks):
            raise InputError(f"{doubtful}, where the comma may mark decimals or thousands; write it like 1234.5")
        return {name: np.array(values) for name, values in self._values.items()}
