"""A folder with one picture per frame."""

import re
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import cast

import cv2
import numpy as np

from rppg_edge.errors import InputError, SourceError
from rppg_edge.frames import Frame
from rppg_edge.sources.base import Source
from rppg_edge.sources.folders import PICTURE_SUFFIXES, natural_key
from rppg_edge.sources.stamps import mend_stray_times, unix_units_per_s
from rppg_edge.support.arrays import Pixels

_UNITS_PER_S = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_NUMBER = re.compile(r"(\d+(?:\.\d+)?)(?:_?([mun]?s)(?![a-z]))?")


class ImageFolder(Source):
    """Times come from `frame_rate_hz` if it is given, else from timestamps in the names."""

    def __init__(self, folder: Path, frame_rate_hz: float | None = None) -> None:
        super().__init__(str(folder))
        paths = [path for path in folder.iterdir() if path.suffix.lower() in PICTURE_SUFFIXES and path.name[0] != "."]
        if not paths:
            raise SourceError(f"cannot read {folder}: the folder holds no pictures; give a folder of frames or a video")
        paths.sort(key=natural_key)
        times_s = _counted_times_s(paths, frame_rate_hz) if frame_rate_hz else _named_times_s(paths)
        if times_s is None:
            raise SourceError(
                f"cannot read {folder}: names such as {paths[0].name} hold no timestamps; "
                "give the frame rate (--fps, or frame_rate_hz=)"
            )
        in_order = ((path, time_s) for time_s, path in sorted(zip(times_s, paths, strict=True)))
        mended = list(mend_stray_times(in_order, self.warn))
        self._pictures = [(time_s - mended[0][1], path) for path, time_s in mended]
        self.duration_s = self._pictures[-1][0]

    def _frames(self) -> Iterator[tuple[Frame, float]]:
        unreadable = []
        for time_s, path in self._pictures:
            try:
                data = np.fromfile(path, np.uint8)
                bgr = cv2.imdecode(data, cv2.IMREAD_COLOR) if data.size else None
                frame = None if bgr is None else Frame(cast(Pixels, bgr))
            except cv2.error:
                frame = None
            except InputError as error:
                raise SourceError(f"cannot read {path}: {error}") from error
            if frame is None:
                unreadable.append(path.name)
            else:
                yield frame, time_s
        if len(unreadable) == len(self._pictures):
            raise SourceError(f"cannot read {self.name}: none of its pictures can be decoded; save them again")
        if unreadable:
            self.warn(f"skipped {len(unreadable)} damaged picture(s), the first being {unreadable[0]}")


def _counted_times_s(paths: list[Path], frame_rate_hz: float) -> list[float]:
    """Frames that are missing from a numbered run leave a gap, so that they do not speed the pulse up."""
    numbers = [int(runs[-1]) for path in paths if (runs := re.findall(r"\d+", path.stem))]
    steps = np.diff(numbers).tolist() if len(numbers) == len(paths) else []
    if steps and min(steps) > 0 and 2 * steps.count(step := min(steps)) > len(steps):
        return [(number - numbers[0]) / step / frame_rate_hz for number in numbers]
    return [index / frame_rate_hz for index in range(len(paths))]


def _named_times_s(paths: list[Path]) -> list[float] | None:
    stamps_s = [stamp_s for path in paths if (stamp_s := _timestamp_s(path.stem)) is not None]
    # A stamp that most names share is the recording's start, or too coarse to time a pulse.
    if len(stamps_s) < len(paths) or 2 * len(set(stamps_s)) <= len(paths):
        return None
    first_s = min(stamps_s)
    return [float(stamp_s - first_s) for stamp_s in stamps_s]


def _timestamp_s(stem: str) -> Decimal | None:
    """The last number that has a unit, or that is a Unix time in seconds, ms, us or ns."""
    for digits, unit in reversed(_NUMBER.findall(stem)):
        if unit:
            return Decimal(digits) / _UNITS_PER_S[unit]
        if per_s := unix_units_per_s(float(digits)):
            return Decimal(digits) / per_s
    return None
