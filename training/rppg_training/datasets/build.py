"""Filling the crop cache: in parallel, resumably, and never with a stale entry."""

import hashlib
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from rppg_edge import InputError
from rppg_edge.engines.manifest import StreamSpec
from rppg_edge.support import files
from rppg_training.datasets.cache import FORMAT_VERSION, CachedRecording, cropping_digest, read_entry, write_index
from rppg_training.datasets.parallel import run_each
from rppg_training.datasets.recording import NO_LABELS, Recording, UnusableRecordingError

log = logging.getLogger("rppg_edge")


def build_cache(
    recordings: Sequence[Recording],
    spec: StreamSpec,
    cache_dir: Path | None = None,
    *,
    detector: str = "auto",
    workers: int | None = None,
    skip_unusable: bool = False,
    need_labels: bool = False,
    min_seconds: float = 0.0,
) -> list[CachedRecording]:
    """Crop what is not cached yet, and return the usable recordings in their order."""
    usable = {}
    for place, outcome in fill_cache(recordings, spec, cache_dir, detector, workers):
        cause = outcome if isinstance(outcome, str) else why_unusable(outcome, need_labels, min_seconds)
        if cause:
            reject(recordings[place], cause, skip_unusable)
        elif isinstance(outcome, CachedRecording):
            usable[place] = outcome
    if not usable:
        raise InputError(f"none of the {len(recordings)} recordings is usable; fix the causes named above")
    return [usable[place] for place in sorted(usable)]


def fill_cache(
    recordings: Sequence[Recording], spec: StreamSpec, cache_dir: Path | None, detector: str, workers: int | None
) -> Iterator[tuple[int, CachedRecording | str]]:
    """Yield each recording's place, with its crops or the reason why it cannot be read, as they become ready."""
    root = (cache_dir or files.cache_dir("crops")).absolute()
    pending = {}
    for place, recording in enumerate(recordings):
        crops_path = _crops_path(root, recording, spec, detector)
        if (cached := _current_entry(recording, crops_path)) is None:
            pending[place] = (recording, spec, detector, crops_path)
        else:
            yield place, cached
    yield from run_each(_build_entry, pending, workers, "Cropping")


def why_unusable(cached: CachedRecording, need_labels: bool, min_seconds: float) -> str | None:
    need_labels = need_labels and cached.has_pulse
    if not cached.stretches:
        return "no face was found in it; try another --detector, or label the face boxes"
    if need_labels and cached.labels.reference is None:
        return NO_LABELS
    stretches = cached.labelled_stretches if need_labels else cached.stretches
    longest = max((stop - start for start, stop in stretches), default=0)
    if longest < max(1, round(min_seconds * cached.frame_rate_hz)):
        what = "a tracked face and labels" if need_labels else "a tracked face"
        longest_s = longest / cached.frame_rate_hz
        return f"its longest part with {what} is {longest_s:.2f} s, and {min_seconds:.2f} s are needed; record longer"
    return None


def reject(recording: Recording, cause: str, skip: bool) -> None:
    if not skip:
        raise InputError(f"cannot use {recording.path}: {cause}, or leave it out with --skip-unusable")
    log.warning("Skipped %s: %s", recording.path, cause)


def _crops_path(root: Path, recording: Recording, spec: StreamSpec, detector: str) -> Path:
    """The folder names the job and the file its inputs, so that a changed input replaces its old entry."""
    geometry = float(spec.frame_rate_hz), spec.crop_px, float(spec.crop_margin)
    job = (str(recording.path.resolve()), geometry, detector, recording.use_boxes)
    sources = sorted(recording.path.iterdir()) if recording.path.is_dir() else [recording.path]
    stamps = [_stamp(path) for path in (*sources, *recording.label_files, Path(detector)) if path.is_file()]
    try:
        release = version("rppg-edge")
    except PackageNotFoundError:  # run from a source tree
        release = ""
    title = re.sub(r"[^A-Za-z0-9]+", "-", f"{recording.path.parent.name}-{recording.path.stem}")[-48:].strip("-")
    inputs = FORMAT_VERSION, release, cropping_digest(), recording.dataset, stamps, recording.label_settings
    return root / f"{title}-{_digest(job)}" / f"{_digest(inputs)}.crops"


def _stamp(path: Path) -> tuple[str, int, int, int]:
    status = path.stat()
    return path.name, status.st_size, status.st_mtime_ns, status.st_ctime_ns  # ctime survives `cp -p` and `touch`


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def _current_entry(recording: Recording, crops_path: Path) -> CachedRecording | None:
    cached = read_entry(crops_path.parent)
    if cached is None or cached.crops_path != crops_path:
        return None
    return replace(cached, name=recording.name, subject=recording.subject)


def _build_entry(recording: Recording, spec: StreamSpec, detector: str, crops_path: Path) -> CachedRecording | str:
    from filelock import FileLock

    from rppg_training.datasets.cropping import crop_recording

    folder = crops_path.parent
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if (cached := _current_entry(recording, crops_path)) is not None:  # another process was faster
            return cached
        for leftover in folder.iterdir():
            leftover.unlink()
        try:
            cached = crop_recording(recording, spec, detector, crops_path)
        except BaseException as error:
            crops_path.unlink(missing_ok=True)
            if isinstance(error, UnusableRecordingError):
                return str(error)
            if isinstance(error, OSError):
                raise InputError(f"cannot write {folder}: {error.strerror}; choose another --cache-dir") from error
            raise
        write_index(cached)
        return cached
