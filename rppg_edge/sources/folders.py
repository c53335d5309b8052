"""What a folder holds, by the names of its files."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

VIDEO_SUFFIXES = {
    *(".3gp", ".asf", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts"),
    *(".mxf", ".nut", ".ogv", ".ts", ".webm", ".wmv", ".y4m"),
}
PICTURE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
_FEWEST_FRAMES_PER_VIDEO = 100  # fewer frames give no rate, and are more likely photographs beside the videos


def natural_key(name: object) -> list[str | int]:
    """Sorts subject2 before subject10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", str(name)))]


def is_video(name: str) -> bool:
    return Path(name).suffix.lower() in VIDEO_SUFFIXES


def videos_in(folder: Path) -> list[Path]:
    """The videos at any depth, in natural order. None for a folder of frames, which may hold a video made of them."""
    folders = dict(walk(folder))
    videos = [top / name for top, names in folders.items() for name in names if is_video(name)]
    pictures = sum(Path(name).suffix.lower() in PICTURE_SUFFIXES for name in folders[folder])
    return [] if pictures > _FEWEST_FRAMES_PER_VIDEO * len(videos) else sorted(videos, key=natural_key)


def walk(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder once, from `root` down, with its files. Hidden ones, such as macOS's `._x.avi`, are left out."""
    visited = set()
    for top, folders, names in os.walk(root, onerror=_fail, followlinks=True):
        real = Path(top).resolve()
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__MACOSX")
        yield Path(top), sorted(name for name in names if not name.startswith("."))


def _fail(error: OSError) -> None:
    raise error
