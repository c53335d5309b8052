"""Reading cached crops. Each recording has a folder with `index.npz` and a flat file of crops."""

import hashlib
import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import rppg_edge
from rppg_edge import InputError
from rppg_edge.engines.manifest import StreamSpec
from rppg_edge.support.arrays import Floats
from rppg_edge.support.files import atomic_path
from rppg_training.datasets.labels import Labels, Signal

FORMAT_VERSION = 1
INDEX_NAME = "index.npz"
# Fixed point. Rounding adds 0.001 levels of noise per pixel; float16 would add up to 0.04, and 8 bits 0.3.
CROP_TYPE = np.dtype("<u2")
STEPS_PER_LEVEL = 256

_DESCRIPTION = ("dataset", "name", "subject", "has_pulse", "groups", "frame_rate_hz", "crop_px", "crop_margin")
_SIGNALS = ("ppg", "heart_rate_bpm")


@dataclass(frozen=True, eq=False)
class CachedRecording:
    """Face crops on an even time grid. Frames are numbered from 0 without holes; `time_s` says when each was."""

    dataset: str
    name: str
    subject: str
    has_pulse: bool
    groups: Mapping[str, str]
    frame_rate_hz: float
    crop_px: int
    crop_margin: float
    crops_path: Path
    span_s: tuple[float, float]  # of the video, with or without a face
    time_s: Floats
    track: NDArray[np.int32]  # the face's id; -1 where a straight line stands in for a face out of sight
    labels: Labels
    first_frame: int = 0  # within the file

    def __len__(self) -> int:
        return len(self.time_s)

    def frames(self, start: int, stop: int) -> Floats:
        """Float32 RGB, 0-255, (stop - start, H, W, 3)."""
        self._check_range(start, stop)
        shape = (stop - start, self.crop_px, self.crop_px, 3)
        offset = (self.first_frame + start) * self.crop_px**2 * 3 * CROP_TYPE.itemsize
        # Mapped for this call only: a large dataset has more recordings than a process may keep files open.
        crops = np.memmap(self.crops_path, CROP_TYPE, "r", offset, shape)
        levels: Floats = np.multiply(np.asarray(crops), np.float32(1 / STEPS_PER_LEVEL), dtype=np.float32)
        return levels

    def section(self, start: int, stop: int) -> "CachedRecording":
        self._check_range(start, stop)
        time_s, track = self.time_s[start:stop], self.track[start:stop]
        span_s = (float(time_s[0]), float(time_s[-1]) + 1 / self.frame_rate_hz)
        return replace(self, span_s=span_s, time_s=time_s, track=track, first_frame=self.first_frame + start)

    @cached_property
    def ppg(self) -> Floats | None:
        return self._at_frames(self.labels.ppg)

    @cached_property
    def heart_rate_bpm(self) -> Floats | None:
        return self._at_frames(self.labels.heart_rate_bpm)

    @cached_property
    def runs(self) -> list[tuple[int, int]]:
        """Frame ranges with no gap in time. They bridge a short loss of the face, as `Monitor` does."""
        return self._ranges(np.zeros_like(self.track))

    @cached_property
    def stretches(self) -> list[tuple[int, int]]:
        """Frame ranges with no gap in time and one face tracked throughout."""
        return self._ranges(self.track)

    @cached_property
    def labelled_stretches(self) -> list[tuple[int, int]]:
        label = self._at_frames(self.labels.reference)
        return [] if label is None else self._ranges(np.where(np.isfinite(label), self.track, -1))

    def _at_frames(self, signal: Signal | None) -> Floats | None:
        return None if signal is None else signal.at(self.time_s).astype(np.float32)

    def _ranges(self, track: NDArray[np.int32]) -> list[tuple[int, int]]:
        breaks = (np.diff(track) != 0) | (np.abs(np.diff(self.time_s) * self.frame_rate_hz - 1) > 0.01)
        edges = [0, *(np.flatnonzero(breaks) + 1).tolist(), len(self)]
        return [(start, stop) for start, stop in pairwise(edges) if stop > start and track[start] >= 0]

    def _check_range(self, start: int, stop: int) -> None:
        if not 0 <= start < stop <= len(self):
            raise IndexError(f"frames {start} to {stop} are not among the {len(self)} of {self.name}")


@cache
def cropping_digest() -> str:
    """Of the code and weights that decide a crop, so that a cache is rebuilt when they change."""
    runtime = Path(rppg_edge.__file__).parent
    paths = (
        *sorted(runtime.glob("faces/**/*.py")),
        *sorted(runtime.glob("sampling/*.py")),
        runtime / "frames.py",
        runtime / "streaming/resampling.py",
        Path(__file__).with_name("cropping.py"),
    )
    return hashlib.sha256(b"".join(path.read_bytes() for path in (*paths, runtime / "weights/faces.npz"))).hexdigest()


def write_index(cached: CachedRecording) -> None:
    """Written last and atomically, so an entry with an index is whole."""
    header = {name: getattr(cached, name) for name in _DESCRIPTION}
    header |= {"format_version": FORMAT_VERSION, "crops": cached.crops_path.name, "span_s": cached.span_s}
    arrays: dict[str, Any] = {"time_s": cached.time_s, "track": cached.track}
    for name in _SIGNALS:
        if signal := getattr(cached.labels, name):
            arrays[name] = np.stack([signal.time_s, signal.values])
            header[f"{name}_max_gap_s"] = signal.max_gap_s
    with atomic_path(cached.crops_path.with_name(INDEX_NAME)) as scratch:
        np.savez(scratch, header=json.dumps(header), **arrays)


def read_entry(folder: Path) -> CachedRecording | None:
    """None unless the folder holds a whole entry of this format."""
    try:
        with (folder / INDEX_NAME).open("rb") as file, np.load(file, allow_pickle=False) as index:
            header = json.loads(str(index["header"]))
            if header["format_version"] != FORMAT_VERSION:
                return None
            ppg, heart_rate_bpm = (
                Signal(index[name][0], index[name][1], header[f"{name}_max_gap_s"]) if name in index else None
                for name in _SIGNALS
            )
            cached = CachedRecording(
                **{name: header[name] for name in _DESCRIPTION},
                crops_path=folder / header["crops"],
                span_s=tuple(header["span_s"]),
                time_s=index["time_s"],
                track=index["track"],
                labels=Labels(ppg, heart_rate_bpm),
            )
        whole = cached.crops_path.stat().st_size == len(cached) * cached.crop_px**2 * 3 * CROP_TYPE.itemsize
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
        return None
    return cached if whole else None


def open_cache(cache_dir: Path | str, spec: StreamSpec) -> list[CachedRecording]:
    """Every recording with a face that a cache holds for `spec`. Needs neither the videos nor a decoder."""
    entries = (read_entry(index.parent) for index in sorted(Path(cache_dir).glob(f"*/{INDEX_NAME}")))
    wanted = (spec.frame_rate_hz, spec.crop_px, spec.crop_margin)
    found = [entry for entry in entries if entry and (entry.frame_rate_hz, entry.crop_px, entry.crop_margin) == wanted]
    if not found:
        raise InputError(f"{cache_dir} holds no {spec.crop_px} px crops at {spec.frame_rate_hz:g} fps; build it first")
    return found
