"""Clips whose right answer is known: real faces made worse, painted portraits, and photographs."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from rppg_edge.faces.detectors import open_detector
from rppg_edge.frames import Frame
from rppg_edge.painting import paint_pulse, pulse_wave, skin_mask
from rppg_edge.sources import open_source
from rppg_edge.sources.writer import VideoWriter
from rppg_training.synthetic.portraits import pictures_in

REAL_BPM = {"contact": 75.4, "closeup": 53.0}
JUMP_S = 12
SWAYS_HZ = (0.8, 1.02, 1.12, 1.4, 1.75, 2.1, 2.5)
WHITE, WARM, BLOOD_LIKE = (1, 1, 1), (0.2, 0.6, 1), (0.65, 1, 0.4)  # BGR


@dataclass(frozen=True)
class Case:
    group: str
    name: str
    rate_bpm: float | None
    frames: Callable[[], Iterable]  # of (BGR, time in seconds)
    crf: int = 8

    def write(self, folder: Path) -> Path:
        path = folder / f"{self.group}-{self.name}.mp4"
        if not path.exists():
            preset = "medium" if self.crf > 8 else "ultrafast"
            with VideoWriter(path, crf=self.crf, options={"preset": preset}) as writer:
                for frame, time_s in self.frames():
                    writer.write(frame, time_s)
        return path


def sway(frames, rate_hz):
    for frame, time_s in frames:
        height, width = frame.shape[:2]
        shift_px = 0.015 * width * np.sin(2 * np.pi * rate_hz * time_s)
        matrix = np.array([[1, 0, shift_px], [0, 1, shift_px / 2]])
        yield cv2.warpAffine(frame, matrix, (width, height), borderMode=cv2.BORDER_REFLECT), time_s


def expose(frames, gain=1.0, noise_levels=1.5, flicker_hz=0.0, tint=WHITE):
    cv2.setRNGSeed(0)
    for frame, time_s in frames:
        lamp = gain * (1 + 0.02 * np.sin(2 * np.pi * flicker_hz * time_s) * np.array(tint))
        noise = cv2.randn(np.empty(frame.shape, np.float32), (0,) * 3, (noise_levels,) * 3)
        yield cv2.add(cv2.transform(frame.astype(np.float32), np.diag(lamp)), noise, dtype=cv2.CV_8U), time_s


def halve(frames):
    return ((cv2.resize(frame, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), t) for frame, t in frames)


def drop_alternate(frames, after_s=0.0):
    return (item for index, item in enumerate(frames) if index % 2 == 0 or item[1] < after_s)


def retime(frames, speed):
    return ((frame, time_s / speed) for frame, time_s in frames)


def degraded(group: str, name: str, rate_bpm: float, clean: Callable[[], Iterable]) -> Iterator[Case]:
    def case(kind, change, speed=1.0, crf=8):
        return Case(group, f"{name}-{kind}", rate_bpm * speed, lambda: change(clean()), crf)

    yield case("crf23", iter, crf=23)
    yield case("half", halve)
    yield case("15fps", drop_alternate)
    yield case("30to15fps", partial(drop_alternate, after_s=5))
    for speed in (0.8, 1.25):
        yield case(f"speed{speed}", partial(retime, speed=speed), speed)
    yield case("dark", partial(expose, gain=0.3, noise_levels=3))
    for rate_hz in SWAYS_HZ:
        if abs(60 * rate_hz - rate_bpm) > 6:
            yield case(f"sway{rate_hz}", partial(sway, rate_hz=rate_hz))
    for rate_hz, tint in ((1.05, WHITE), (1.7, WHITE), (2.2, WARM)):
        yield case(f"flicker{rate_hz}", partial(expose, flicker_hz=rate_hz, tint=tint))


def photographs(name: str, picture) -> Iterator[Case]:
    def case(kind, move=iter, crf=8, **light):
        still = [(picture, index / 30) for index in range(600)]
        return Case("photograph", f"{name}-{kind}", None, lambda: expose(move(still), noise_levels=2.5, **light), crf)

    yield case("still")
    yield case("crf23", crf=23)
    yield case("sway0.7", partial(sway, rate_hz=0.7))
    yield case("sway1.3", partial(sway, rate_hz=1.3))
    yield case("white", flicker_hz=1.2)
    yield case("warm", flicker_hz=1.6, tint=WARM)
    yield case("blood-like", flicker_hz=1.3, tint=BLOOD_LIKE)


def read(path: Path):
    with open_source(path) as source:
        yield from ((frame.to_bgr(), time_s) for frame, time_s in source)


def painted(picture, skin, seconds, wave):
    times_s = np.arange(30 * seconds) / 30
    return zip(paint_pulse(picture, skin, wave(times_s)), times_s.tolist(), strict=True)


def unseen_portraits(folder: Path, count: int):
    """The first portraits of the test split whose face is large enough, with their skin."""
    detector, found = open_detector(), []
    for path in pictures_in(folder, "test"):
        picture = cv2.resize(cv2.imread(str(path)), (384, 384), interpolation=cv2.INTER_CUBIC)
        faces = detector.detect(Frame(picture))
        if faces and (side_px := faces[0].size_px) >= 130:
            box = (faces[0].x_px - side_px / 2, faces[0].y_px - side_px / 2, side_px, side_px)
            found.append((path.stem[-7:], picture, skin_mask(picture, box)))
        if len(found) == count:
            break
    return found


def all_cases(data: Path, people: int) -> Iterator[Case]:
    for name, rate_bpm in REAL_BPM.items():
        clean = partial(read, data / "clips" / f"{name}.mp4")
        yield from degraded("real", name, rate_bpm, clean)
        yield from photographs(name, next(clean())[0])
    for index, (name, picture, skin) in enumerate(unseen_portraits(data / "portraits", people)):
        paint = partial(painted, picture, skin)
        waves = {rate: lambda t, rate=rate: pulse_wave(t * rate / 60) for rate in (43, 71, 72.5, 118, 172)}
        waves[52] = lambda t: 0.4 * (np.sin(2 * np.pi * t * 52 / 60) + 0.9 * np.sin(4 * np.pi * t * 52 / 60 + 1))
        for rate_bpm, wave in waves.items():
            yield Case("rate", f"{name}-{rate_bpm}", rate_bpm, partial(paint, 12, wave))
        jump = partial(paint, 27, lambda t: pulse_wave((70 * t + 40 * np.maximum(t - JUMP_S, 0)) / 60))
        yield Case("jump", name, 110, jump)
        rate_bpm = (66, 93, 58, 121)[index % 4]
        yield from degraded("painted", name, rate_bpm, partial(paint, 12, lambda t, r=rate_bpm: pulse_wave(t * r / 60)))
        yield from photographs(name, picture)
