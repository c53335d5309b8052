"""Any videos, each with an optional NAME.csv of labels and NAME.json of facts, or with rows in a labels.csv."""

import json
import logging
import math
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from rppg_edge import InputError
from rppg_edge.sources.folders import is_video
from rppg_training.datasets.labels import Labels
from rppg_training.datasets.layouts.tree import Tree
from rppg_training.datasets.log_formats import (
    SENSOR_COLUMNS,
    VIDEO_COLUMNS,
    LabelOptions,
    OwnOutputError,
    read_log,
    require_log,
)
from rppg_training.datasets.recording import Recording, refuse
from rppg_training.datasets.sensor_log import has_values, place_on_video
from rppg_training.datasets.tables import NotLabelsError, Table, heading_key, is_missing

FORMAT_VERSION = 1
_FOLDER_TABLE = "labels"
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_RESERVED = {
    heading_key(name): name for name in ("format_version", "has_pulse", "subject", "start_time", "label_offset_s")
}
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}

log = logging.getLogger("rppg_edge")


@dataclass(frozen=True)
class _Listing:
    """What a folder's table says about one video."""

    path: Path
    rows: Table | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    shared: bool = False
    fault: str | None = None


def find(tree: Tree, options: LabelOptions) -> list[Recording]:
    files = {
        (folder / name).with_suffix(Path(name).suffix.lower()): folder / name
        for folder, names in tree.folders.items()
        for name in names
    }
    videos = [path for path in files.values() if is_video(path.name)]
    own_stems = {video.with_suffix("") for video in videos}
    tables: dict[Path, list[Path]] = defaultdict(list)
    for key, path in files.items():
        stem = key.with_suffix("")
        for_folder = stem.name.lower() == _FOLDER_TABLE and stem not in own_stems
        if key.suffix in _TABLE_SUFFIXES and (for_folder or stem in own_stems) and _is_log(path, options, for_folder):
            tables[stem].append(path)
    listings: dict[Path, _Listing] = {}
    for stem, paths in tables.items():  # from the top down, so the nearest table wins
        if stem not in own_stems:
            listings |= _read_listings(paths, [video for video in videos if video.is_relative_to(stem.parent)], options)
    return [
        _describe(
            tree.root,
            video,
            tables.get(video.with_suffix(""), []),
            files.get(video.with_suffix(".json")),
            listings.get(video),
            options,
        )
        for video in videos
    ]


def _is_log(path: Path, options: LabelOptions, for_folder: bool) -> bool:
    """A faulty table counts, so that reading it reports the fault. A text file may be anything, such as notes."""
    try:
        require_log(path, options, for_folder)
    except NotLabelsError as error:
        if isinstance(error, OwnOutputError) or path.suffix.lower() == ".txt":
            log.warning("Took no labels from %s: %s", path, error)
            return False
    except OSError:
        pass
    return True


def _only(paths: Sequence[Path]) -> Path:
    if len(paths) > 1:
        raise InputError(f"{' and '.join(path.name for path in paths)} each hold labels; keep one")
    return paths[0]


def _describe(
    root: Path, video: Path, tables: list[Path], sidecar: Path | None, listing: _Listing | None, options: LabelOptions
) -> Recording:
    name = video.relative_to(root).with_suffix("").as_posix()
    label_files = tuple(path for path in (*tables, sidecar, listing.path if listing else None) if path)
    recording = Recording("plain", name, name, video, label_files, label_settings=options)
    try:
        table = _only(tables) if tables else None
        if listing and listing.fault and not table:
            raise InputError(listing.fault)
        facts = (listing.facts if listing else {}) | _read_sidecar(sidecar)
    except InputError as error:  # reading the labels reports it, at a point where the recording can be skipped
        return replace(recording, label_reader=partial(refuse, str(error)))
    has_pulse = facts.get("has_pulse", True)
    options = replace(options, start=facts.get("start_time"))
    if "label_offset_s" in facts:
        options = replace(options, offset_s=facts["label_offset_s"] + (options.offset_s or 0))
    return replace(
        recording,
        subject=str(facts.get("subject", name)),
        label_reader=partial(_read_labels, video, table, listing, options, has_pulse),
        has_pulse=has_pulse,
        groups={
            key: value if isinstance(value, str) else json.dumps(value)
            for key, value in facts.items()
            if key not in _RESERVED.values() and isinstance(value, str | int | float)
        },
    )


def _read_labels(
    video: Path, table: Path | None, listing: _Listing | None, options: LabelOptions, has_pulse: bool
) -> Labels:
    if table:
        return place_on_video(read_log(table, options), video, options, has_pulse)
    if listing and listing.rows and has_values(listing.rows) and (has_pulse or not listing.shared):
        return place_on_video(listing.rows, video, options, has_pulse, listing.shared)
    return Labels()


def _read_listings(paths: list[Path], videos: list[Path], options: LabelOptions) -> dict[Path, _Listing]:
    path = paths[0]
    try:
        table = read_log(_only(paths), options, for_folder=True)
    except InputError as error:
        return dict.fromkeys(videos, _Listing(path, fault=str(error)))
    named: dict[str, list[Path]] = defaultdict(list)
    for video in videos:
        relative = video.relative_to(path.parent)
        for spelling in {relative, relative.with_suffix(""), Path(video.name), Path(video.stem), video}:
            named[_spelling(str(spelling))].append(video)
    column = next((name for name in VIDEO_COLUMNS if name in table.columns), None)
    if column is None and any(_spelling(cell) in named for cell in table.columns.get("name", ())):
        column = "name"
    if column is None:
        return dict.fromkeys(videos, _Listing(path, table, shared=len(videos) > 1))

    facts = {
        name: _one_spelling(cells)
        for name, cells in {**table.others, **table.columns}.items()
        if name and name not in {column, *SENSOR_COLUMNS}
    }
    table = replace(table, columns={**table.columns, **facts})
    places: dict[Path, list[int]] = defaultdict(list)
    unmatched = []
    for place, cell in enumerate(table.columns[column]):
        found = named.get(_spelling(cell), [])
        found = [video for video in found if video.parent == path.parent] or found
        if len(found) == 1:
            places[found[0]].append(place)
        else:
            unmatched.append(place)
    if unmatched:
        log.warning(
            "%s, which is not the name of one video; left out %d such row(s)",
            table.cell(column, unmatched[0]),
            len(unmatched),
        )
    return {video: _listing(path, table.rows(rows), column) for video, rows in places.items()}


def _one_spelling(cells: Sequence[str]) -> list[str]:
    """`S1` and `s1` are one person, and must not fall on both sides of a split."""
    cells = [unicodedata.normalize("NFKC", cell) for cell in cells]
    plainest_last = sorted(cells, key=lambda cell: (-len(cell), cell))
    chosen = {cell.casefold().rstrip("."): cell for cell in plainest_last}
    return [chosen[cell.casefold().rstrip(".")] for cell in cells]


def _spelling(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().replace("\\", "/").removeprefix("./")


def _listing(path: Path, rows: Table, video_column: str) -> _Listing:
    pairs: list[tuple[str, Any]] = []
    try:
        for name, cells in rows.columns.items():
            values = {cell for cell in cells if not is_missing(cell)}
            if name in SENSOR_COLUMNS or name == video_column or len(values) != 1:
                continue
            text, reserved = values.pop(), _RESERVED.get(heading_key(name))
            if reserved in ("label_offset_s", "format_version"):
                pairs.append((name, rows.numbers([name])[name][cells.index(text)].item()))
            else:
                pairs.append((name, _TRUTH.get(text.lower(), text) if reserved == "has_pulse" else text))
        return _Listing(path, rows, _facts(pairs, f"{path.name} line {rows.lines[0]}"))
    except InputError as error:
        return _Listing(path, fault=str(error))


def _read_sidecar(sidecar: Path | None) -> dict[str, Any]:
    if sidecar is None:
        return {}
    try:
        stored = json.loads(sidecar.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{sidecar.name} is not readable JSON ({error}); correct it") from error
    if not isinstance(stored, dict):
        raise InputError(f'{sidecar.name} must be an object, such as {{"subject": "s07"}}; correct it')
    return _facts(stored.items(), sidecar.name)


def _facts(pairs: Iterable[tuple[str, Any]], where: str) -> dict[str, Any]:
    """Reserved keys count whatever their case and punctuation, as headings do."""
    facts: dict[str, Any] = {}
    for key, value in pairs:
        name = _RESERVED.get(heading_key(key), key)
        if name in facts:
            raise InputError(f"{where} gives {name} twice; keep one")
        facts[name] = value
    if not isinstance(facts.get("has_pulse", True), bool):
        raise InputError(f"{where}: has_pulse is {facts['has_pulse']!r}; write true or false")
    facts = {name: value for name, value in facts.items() if value is not None}
    if facts.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(f"{where} has format_version {facts['format_version']!r}, not 1; upgrade rppg-edge")
    offset_s = facts.get("label_offset_s", 0)
    if not (isinstance(offset_s, int | float) and math.isfinite(offset_s)):
        raise InputError(f"{where}: label_offset_s is {offset_s!r}; write a number of seconds")
    if "start_time" in facts:
        try:
            start = datetime.fromisoformat(str(facts["start_time"]).replace("Z", "+00:00"))
        except ValueError:
            raise InputError(
                f"{where}: start_time is {facts['start_time']!r}; write it like 2025-03-31 14:05:09"
            ) from None
        facts["start_time"] = start if start.tzinfo else start.astimezone()
    return facts
