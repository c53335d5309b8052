"""The recipe's inputs: portraits, frames of footage and drawn heads, with their faces labelled by YuNet."""

import cmath
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import cv2
import numpy as np

from rppg_edge import Face, InputError
from rppg_edge.painting import draw_face
from rppg_edge.sampling.grids import warp
from rppg_edge.sources.folders import VIDEO_SUFFIXES
from rppg_edge.support.arrays import Pixels
from rppg_training.synthetic.portraits import pictures_in

CANVAS_FACES, CANVAS_PX = 3.0, 132
_LONGEST_SIDE_PX = 480
_FRAMES_PER_VIDEO, _LEAST_FRAME_STEP = 40, 3
_DRAWN_HEADS = 40
_LABEL_SIDE_PX = 128
_LABEL_FACE_PX = (56, 64, 72, 80)  # YuNet scatters, so a label is the mean of looks at these sizes, mirrored in turn


@dataclass(frozen=True)
class Picture:
    bgr: Pixels
    faces: list[Face]  # largest first

    def canvas(self) -> Pixels:
        """The largest face, upright, as (3, CANVAS_PX, CANVAS_PX) in blue, green and red."""
        return _cut(self.bgr, self.faces[0], CANVAS_PX / CANVAS_FACES, CANVAS_PX).transpose(2, 0, 1)


class Labeller:
    def __init__(self, yunet_path: Path) -> None:
        self._yunet = cv2.FaceDetectorYN.create(str(yunet_path), "", (_LABEL_SIDE_PX, _LABEL_SIDE_PX), 0.6)

    def label(self, bgr: Pixels) -> Picture:
        bgr = _shrink(bgr, _LONGEST_SIDE_PX)
        small = _shrink(bgr, _LONGEST_SIDE_PX // 2)
        scale = len(bgr) / len(small)
        rough = [Face.at(face.centre * scale, face.axis * scale) for face in self._detect(small)]
        return Picture(bgr, sorted((self._refine(bgr, face) for face in rough), key=lambda face: -face.size_px))

    def _refine(self, bgr: Pixels, face: Face) -> Face:
        looks = [face]
        for index, face_px in enumerate(_LABEL_FACE_PX):
            around, mirrored = looks[-1], index % 2
            picture, step = _cut(bgr, around, face_px, _LABEL_SIDE_PX), around.axis / face_px
            for found in self._detect(picture[:, ::-1].copy() if mirrored else picture):
                shift, axis = found.centre - _LABEL_SIDE_PX * (0.5 + 0.5j), found.axis
                if abs(shift) < 0.3 * face_px:
                    shift, axis = (-shift.conjugate(), axis.conjugate()) if mirrored else (shift, axis)
                    looks.append(Face.at(around.centre + step * shift, step * axis))
        return Face.at(*np.mean([(look.centre, look.axis) for look in looks[1:] or looks], axis=0).tolist())

    def _detect(self, bgr: Pixels) -> Iterator[Face]:
        self._yunet.setInputSize(bgr.shape[1::-1])
        rows = self._yunet.detect(bgr)[1]
        for x, y, width, height, *marks, _ in [] if rows is None else rows.tolist():
            left_eye, right_eye, _, left_lip, right_lip = map(complex, marks[::2], marks[1::2])
            # In a profile the eyes nearly coincide, and the line down to the mouth sets the roll.
            across = right_eye - left_eye - 0.5j * (left_lip + right_lip - left_eye - right_eye)
            yield Face.at(complex(x + width / 2, y + 0.49 * height), cmath.rect(0.98 * height, cmath.phase(across)))


def read_portraits(folder: Path, labeller: Labeller) -> list[Picture]:
    """The training split only."""
    pictures = (labeller.label(_read(path)) for path in pictures_in(folder, "train"))
    return [picture for picture in pictures if picture.faces]


def read_footage(folder: Path, labeller: Labeller) -> list[Picture]:
    pictures = []
    for path in sorted(path for path in folder.iterdir() if path.suffix.lower() in VIDEO_SUFFIXES):
        with av.open(str(path)) as container:
            count = sum(1 for _ in container.demux(video=0))
        with av.open(str(path)) as container:
            step = max(count // _FRAMES_PER_VIDEO, _LEAST_FRAME_STEP)
            frames = itertools.islice(container.decode(video=0), 0, None, step)
            pictures += [labeller.label(np.asarray(frame.to_ndarray(format="bgr24"), np.uint8)) for frame in frames]
    return [picture for picture in pictures if picture.faces]


def read_backgrounds(folder: Path) -> list[Picture]:
    """Pictures without people."""
    return [Picture(_shrink(_read(path), 2 * _LONGEST_SIDE_PX), []) for path in pictures_in(folder, "all")]


def drawn_heads() -> list[Picture]:
    """`demo`, `doctor` and `bench` show these, so they must count as faces."""
    tones = np.linspace(0, 1, _DRAWN_HEADS).tolist()
    return [Picture(draw_face(160, 100 + seed, tone), [Face(0, 80, 80, 80)]) for seed, tone in enumerate(tones)]


def _read(path: Path) -> Pixels:
    picture = cv2.imread(str(path))
    if picture is None:
        raise InputError(f"{path} is not a readable picture; remove or replace it")
    return np.asarray(picture, np.uint8)


def _shrink(bgr: Pixels, side_px: int) -> Pixels:
    scale = min(side_px / max(bgr.shape), 1.0)
    return np.asarray(cv2.resize(bgr, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), np.uint8)


def _cut(bgr: Pixels, face: Face, face_px: float, side_px: int) -> Pixels:
    fine = warp(bgr, face.x_px, face.y_px, face.axis / face_px / 3, 1, 1, 3 * side_px, 3 * side_px)
    return _shrink(fine, side_px)
