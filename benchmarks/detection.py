"""How many portraits a detector finds, by skin tone and roll, when they are played as video.

    python benchmarks/detection.py PORTRAITS YUNET.onnx [--detector cascade] [--frame 640x480]

YuNet, run on each upright portrait, says where the face is, whether it is roughly frontal and where to sample the
skin. Tone is the individual typology angle (ITA) of the cheeks and nose, which light affects as well as skin.
"""

import cmath
import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import click
import cv2
import numpy as np

from rppg_edge.arrays import Pixels
from rppg_edge.faces.face import Face
from rppg_edge.faces.tracker import FaceTracker
from rppg_edge.frames import Frame

ROLLS_DEG = (0, 10, 20)
TONES = {"light": 41, "intermediate": 28, "tan": 10, "brown": -30, "dark": -90}  # the least ITA of each
FRONTAL_NOSE_OFFSET = 0.25  # from between the eyes, in eye distances


@dataclass(frozen=True)
class Portrait:
    picture: Pixels
    face: Face
    tone: str


def frontal_portrait(path: Path, yunet: cv2.FaceDetectorYN) -> Portrait | None:
    picture = cv2.imread(str(path))
    scale = max(picture.shape) / 160
    small = cv2.resize(picture, None, fx=1 / scale, fy=1 / scale, interpolation=cv2.INTER_AREA)
    yunet.setInputSize(small.shape[1::-1])
    rows = yunet.detect(small)[1]
    if rows is None:
        return None
    x, y, width, height, *marks, _ = (scale * rows[rows[:, 2].argmax()]).tolist()
    left_eye, right_eye, nose, left_lip, right_lip = map(complex, marks[::2], marks[1::2])
    eyes = right_eye - left_eye
    if abs(((nose - (left_eye + right_eye) / 2) / eyes).real) > FRONTAL_NOSE_OFFSET:
        return None
    spots = (left_eye + left_lip) / 2 - eyes / 10, (right_eye + right_lip) / 2 + eyes / 10, nose - eyes * 0.3j
    skin = [cv2.getRectSubPix(picture, (math.ceil(abs(eyes) / 4),) * 2, (spot.real, spot.imag)) for spot in spots]
    colour = np.median(np.reshape(skin, (-1, 3)), axis=0).astype(np.float32) / 255
    lightness, _, yellow = cv2.cvtColor(colour[None, None], cv2.COLOR_BGR2Lab)[0, 0]
    angle_deg = math.degrees(math.atan2(lightness - 50, abs(yellow)))
    tone = next(name for name, least in TONES.items() if angle_deg >= least)
    return Portrait(picture, Face(0, x + width / 2, y + height / 2, height, cmath.phase(eyes)), tone)


def play(tracker: FaceTracker, portrait: Portrait, roll_deg: float, size: tuple[int, int]) -> tuple[float, int]:
    """When the face was first reported, if within 3 s, and how many other faces were by then."""
    face = portrait.face
    truth = Face(0, size[0] / 2, size[1] / 2, face.size_px)
    matrix = cv2.getRotationMatrix2D((face.x_px, face.y_px), math.degrees(face.roll_rad) - roll_deg, 1.0)
    matrix[:, 2] += truth.x_px - face.x_px, truth.y_px - face.y_px
    frame = Frame(cv2.warpAffine(portrait.picture, matrix, size, borderValue=(110, 110, 110)))
    tracker.reset()
    faces: list[Face] = []
    for index in range(90):
        faces = tracker.update(frame, index / 30)
        if any(found.separation(truth) < 0.25 and 0.7 < found.size_px / truth.size_px < 1.4 for found in faces):
            return index / 30, len(faces) - 1
    return math.inf, len(faces)


@click.command(help=__doc__)
@click.argument("portraits", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("yunet_file", type=click.Path(exists=True, dir_okay=False))
@click.option("--detector", default="auto")
@click.option("--frame", default="640x480", help="Each portrait is put, unscaled, in a frame of this size.")
def main(portraits: Path, yunet_file: str, detector: str, frame: str) -> None:
    width, height = map(int, frame.split("x"))
    yunet, tracker = cv2.FaceDetectorYN.create(yunet_file, "", (160, 160), 0.6), FaceTracker(detector)
    found_s, others = defaultdict(list), 0
    for number, path in enumerate(sorted(portraits.glob("*.jpg"))):
        if portrait := frontal_portrait(path, yunet):
            for roll_deg in ROLLS_DEG:
                time_s, extra = play(tracker, portrait, roll_deg * (-1) ** number, (width, height))
                found_s[portrait.tone, roll_deg].append(time_s)
                found_s["all", roll_deg].append(time_s)
                others += extra
    click.echo("| Tone | Portraits | " + " | ".join(f"{roll_deg}°" for roll_deg in ROLLS_DEG) + " |")
    for tone in [*TONES, "all"]:
        if count := len(found_s[tone, 0]):
            shares = (f"{np.isfinite(found_s[tone, roll_deg]).mean():.1%}" for roll_deg in ROLLS_DEG)
            click.echo(f"| {tone} | {count} | {' | '.join(shares)} |")
    times_s = np.concatenate([found_s["all", roll_deg] for roll_deg in ROLLS_DEG])
    median_s, late_s = np.percentile(times_s[np.isfinite(times_s)], [50, 95])
    click.echo(f"Found after {median_s:.2f} s (median) and {late_s:.2f} s (95th percentile); {others} other faces.")


if __name__ == "__main__":
    main()
