"""What the benchmark looks at: drawn faces that talk, nod and have a pulse, as a camera's frames or an H.264 file."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from rppg_edge.errors import InputError
from rppg_edge.frames import MAX_SIDE_PX
from rppg_edge.painting import Person, painted_scene
from rppg_edge.support.arrays import Pixels

FRAME_RATE_HZ = 30
LOOP_S = 4  # every rate and the sway repeat after this, so a short file can be played again and again
_RATES_BPM = (75, 60, 90, 105)
# Of the face's size. With the talking and the default size, set so that a frame costs what a real speaker's does.
_SWAY, _NOD = 0.12, 0.05
_FACE_SHARE = 0.5  # of the shorter side
_SMALLEST_FACE_PX = 48


@dataclass(frozen=True)
class Scene:
    width: int = 1280
    height: int = 720
    faces: int = 1
    face_px: int | None = None  # by default as large as fits, up to half of the shorter side

    def __post_init__(self) -> None:
        if not all(16 <= side <= MAX_SIDE_PX and side % 2 == 0 for side in (self.width, self.height)):
            raise InputError(f"cannot draw {self.width}x{self.height}; give even sides of 16 to {MAX_SIDE_PX} pixels")
        if self.faces and not _SMALLEST_FACE_PX <= self.drawn_face_px <= self._room_px(self._columns):
            raise InputError(
                f"{self.faces} faces of {max(self.drawn_face_px, _SMALLEST_FACE_PX)} pixels do not fit in "
                f"{self.width}x{self.height}; give a larger frame or fewer faces, of {_SMALLEST_FACE_PX} pixels or more"
            )

    @property
    def drawn_face_px(self) -> int:
        if not self.faces:
            return 0
        return self.face_px or min(self._room_px(self._columns), round(_FACE_SHARE * min(self.width, self.height)))

    def frames(self) -> Iterator[tuple[Pixels, float]]:
        """BGR frames and their times, without end."""
        people = [
            Person(
                _RATES_BPM[index % len(_RATES_BPM)],
                self._path(index),
                self.drawn_face_px,
                index,
                index % 4 / 5 + 0.2,
                _talking,
            )
            for index in range(self.faces)
        ]
        return painted_scene(people, (index / FRAME_RATE_HZ for index in itertools.count()), self.width, self.height)

    def write(self, path: Path, seconds: float = LOOP_S) -> None:
        from rppg_edge.sources.writer import VideoWriter

        with VideoWriter(path, crf=18) as writer:
            for bgr, time_s in itertools.islice(self.frames(), round(seconds * FRAME_RATE_HZ)):
                writer.write(bgr, time_s)

    @property
    def _columns(self) -> int:
        return max(range(1, self.faces + 1), key=self._room_px)

    def _room_px(self, columns: int) -> int:
        return min(self.width // columns, self.height // math.ceil(self.faces / columns)) // 2

    def _path(self, index: int) -> Callable[[float], tuple[float, float]]:
        row, column = divmod(index, self._columns)
        x_px = (column + 0.5) * self.width / self._columns
        y_px = (row + 0.5) * self.height / math.ceil(self.faces / self._columns)
        sway_px, nod_px = _SWAY * self.drawn_face_px, _NOD * self.drawn_face_px
        return lambda time_s: (x_px + sway_px * _wave(time_s, 1), y_px + nod_px * _wave(time_s, 2))


def _wave(time_s: float, cycles_a_loop: int) -> float:
    return math.sin(2 * math.pi * cycles_a_loop * time_s / LOOP_S)


def _talking(time_s: float) -> float:
    """Syllables, in phrases."""
    return _wave(time_s, 9) ** 2 * min(max(2 * _wave(time_s, 2) + 1, 0), 1)


def as_camera_gives(bgr: Pixels, pixel_format: str) -> Pixels:
    """The frame in one of `Monitor.push`'s pixel formats."""
    if pixel_format == "bgr":
        return bgr
    if pixel_format not in ("nv12", "nv21"):
        code = {"i420": "YUV_I420", "yuyv": "YUV_YUY2", "uyvy": "YUV_UYVY"}.get(pixel_format, pixel_format.upper())
        return np.asarray(cv2.cvtColor(bgr, getattr(cv2, f"COLOR_BGR2{code}")))
    frame = as_camera_gives(bgr, "i420")
    chroma = frame[len(bgr) :]
    planes = list(chroma.reshape(2, len(bgr) // 2, -1))
    chroma[:] = cv2.merge(planes if pixel_format == "nv12" else planes[::-1]).reshape(chroma.shape)
    return frame
