"""How many faces a detector finds within a second of video, by skin tone, roll and light, and how many false ones.

    python -m benchmarks.accuracy.detection YUNET.onnx --portraits DIR --real PATH... --empty PATH... [--detector auto]

A PATH is a picture, a video, of which a few frames are taken, or a folder of either. Of the portraits, only the fifth
that training leaves out is used. YuNet says where each face is, whether it is roughly frontal and where to sample the
skin. Tone is the individual typology angle (ITA) of the cheeks and nose, which light affects as well as skin.
"""

import cmath
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import click
import cv2
import numpy as np

from rppg_edge.faces.face import Face
from rppg_edge.faces.tracker import FaceTracker
from rppg_edge.frames import Frame
from rppg_edge.support.arrays import Floats, Pixels

WIDTH, HEIGHT, FACE_PX = 640, 480, (90, 130, 190)
TONES = {"light": 41, "intermediate": 28, "tan": 10, "brown": -30, "dark": -90}  # the least ITA of each
FRONTAL_NOSE_OFFSET = 0.25  # from between the eyes, in eye distances
NOISE = np.random.default_rng(0).standard_normal((HEIGHT, WIDTH, 3), np.float32)
ACROSS = np.linspace(-1, 1, WIDTH, dtype=np.float32)[:, None]
CONDITIONS: dict[str, tuple[float, Callable[[Floats], Floats]]] = {  # roll in degrees, and light
    "upright": (0, lambda bgr: bgr),
    "30°": (30, lambda bgr: bgr),
    "45°": (45, lambda bgr: bgr),
    "90°": (90, lambda bgr: bgr),
    "150°": (150, lambda bgr: bgr),
    "dim": (0, lambda bgr: 0.2 * bgr + 2 * NOISE),
    "side light": (0, lambda bgr: bgr * (0.6 + 0.4 * np.tanh(12 * ACROSS))),
    "grey": (0, lambda bgr: 0 * bgr + bgr[..., 1:2]),
}


@dataclass(frozen=True)
class Portrait:
    picture: Pixels
    face: Face
    tone: str


def pictures(paths: Iterable[Path]) -> Iterator[Pixels]:
    """Of a video, four frames, 60 apart."""
    for path in paths:
        if path.is_dir():
            yield from pictures(sorted(path.glob("[!.]*")))
        elif path.suffix.lower() in (".jpg", ".png", ".gif", ".mp4", ".avi", ".mkv", ".webm"):
            with av.open(str(path)) as container:
                for frame in itertools.islice(container.decode(video=0), 0, 181, 60):
                    scale = min(960 / frame.width, 1)
                    size = {"width": round(frame.width * scale), "height": round(frame.height * scale)}
                    yield frame.to_ndarray(format="bgr24", interpolation="AREA", **size)


def frontal_portrait(picture: Pixels, yunet: cv2.FaceDetectorYN) -> Portrait | None:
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


def play(tracker: FaceTracker, portrait: Portrait, condition: str, number: int) -> float:
    """When the face was first reported, if within a second. Its size and its side of the roll go by `number`."""
    face, (roll_deg, light) = portrait.face, CONDITIONS[condition]
    truth = Face(0, WIDTH / 2 + number % 7 * 5, HEIGHT / 2 + number % 5 * 5, FACE_PX[number % len(FACE_PX)])
    scale = truth.size_px / face.size_px
    turn_deg = math.degrees(face.roll_rad) - roll_deg * (-1) ** number
    matrix = cv2.getRotationMatrix2D((face.x_px, face.y_px), turn_deg, scale)
    matrix[:, 2] += truth.x_px - face.x_px, truth.y_px - face.y_px
    source = cv2.GaussianBlur(portrait.picture, (0, 0), 0.3 / scale) if scale < 0.7 else portrait.picture
    placed = cv2.warpAffine(source, matrix, (WIDTH, HEIGHT), borderValue=(110, 110, 110))
    frame = Frame(light(placed.astype(np.float32)).clip(0, 255).astype(np.uint8))
    tracker.reset()
    for index in range(30):
        faces = tracker.update(frame, index / 30)
        if any(found.separation(truth) < 0.25 and 0.7 < found.size_px / truth.size_px < 1.4 for found in faces):
            return index / 30
    return math.inf


def report(title: str, tracker: FaceTracker, portraits: list[Portrait]) -> None:
    rows = defaultdict(list)
    for number, portrait in enumerate(portraits):
        times_s = [play(tracker, portrait, condition, number) for condition in CONDITIONS]
        rows[portrait.tone].append(times_s)
        rows["all"].append(times_s)
    click.echo(f"| {title} | Faces | {' | '.join(CONDITIONS)} |")
    for tone in (tone for tone in (*TONES, "all") if rows[tone]):
        click.echo(f"| {tone} | {len(rows[tone])} | {' | '.join(map(str, np.isfinite(rows[tone]).sum(axis=0)))} |")
    median_s, late_s = np.percentile(np.array(rows["all"])[np.isfinite(rows["all"])], [50, 95])
    click.echo(f"Found after {median_s:.2f} s (median) and {late_s:.2f} s (95th percentile).")


def false_faces(tracker: FaceTracker, picture: Pixels) -> int:
    """In 5 s of a still picture."""
    tracker.reset()
    frame = Frame(picture)
    return len({face.face_id for index in range(50) for face in tracker.update(frame, index / 10)})


PATH = click.Path(exists=True, path_type=Path)


@click.command(help=__doc__)
@click.argument("yunet_file", type=click.Path(exists=True, dir_okay=False))
@click.option("--portraits", type=PATH, help="The folder that the networks were trained on.")
@click.option("--real", type=PATH, multiple=True, help="People who were not trained on.")
@click.option("--empty", type=PATH, multiple=True, help="Scenes without people.")
@click.option("--detector", default="auto")
def main(yunet_file: str, portraits: Path | None, real: list[Path], empty: list[Path], detector: str) -> None:
    yunet, tracker = cv2.FaceDetectorYN.create(yunet_file, "", (160, 160), 0.6), FaceTracker(detector)
    sets = {"Real": real}
    if portraits:
        from rppg_training.synthetic.portraits import pictures_in

        sets["Generated"] = pictures_in(portraits, "test")
    for title, paths in sets.items():
        if found := [portrait for picture in pictures(paths) if (portrait := frontal_portrait(picture, yunet))]:
            report(title, tracker, found)
    if counts := [false_faces(tracker, picture) for picture in pictures(empty)]:
        click.echo(f"{sum(counts)} false faces in {len(counts)} pictures without people.")


if __name__ == "__main__":
    main()
