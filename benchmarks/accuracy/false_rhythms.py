"""Rhythms that are no heart rate, and pulses that are easily misread, drawn at random on unseen portraits.

python -m benchmarks.accuracy.false_rhythms PORTRAITS [--people 60] [--scenes 4] [--model M] [--seed N]

Each portrait gets that many of the scenes, for 15 s. A rate is wrong if it is over 3 bpm off, or there is no pulse.
"""

from collections import Counter, defaultdict
from pathlib import Path

import click
import cv2
import numpy as np

from benchmarks.accuracy.clips import unseen_portraits
from rppg_edge import measure

SIDE_PX, TIMES_S = 176, np.arange(450) / 30
BLOOD_BGR, GREEN_BGR = np.float32([0.69, 1, 0.43]), np.float32([0, 1, 0])
DOWN, ACROSS = (np.indices((SIDE_PX, SIDE_PX), np.float32)[..., None] / SIDE_PX) - 0.5
SCENES = ("screen", "led", "lamp", "bands", "lamp over a pulse", "bands over a pulse", "slow pulse", "bigeminy")


def draw(scene, rng, photo, skin):
    """The picture at each time, and the true rate."""
    rows, columns = np.nonzero(skin[..., 0] > 0.5)
    size = np.sqrt(len(rows)) / SIDE_PX
    x, y = ((axis - axis[rows, columns].mean()) / size for axis in (ACROSS, DOWN))
    head = np.clip(8 * (1 - np.hypot(x, y / 1.25) / rng.uniform(0.85, 1.15)), 0, 1).astype(np.float32)
    pulse_bpm, lamp_bpm = rng.uniform(55, 125, 2)
    lamp_rad, beat_rad = (2 * np.pi * (bpm * TIMES_S / 60 + rng.random()) for bpm in (lamp_bpm, pulse_bpm))
    pulse, room = np.sin(beat_rad) + 0.35 * np.sin(2 * beat_rad), rng.choice([0, 70, 120, 300])
    picture = photo if rng.random() < 0.5 else photo * head + np.float32(room) * (1 - head)
    lit, tint, cycles, wave = np.ones_like(head), rng.uniform(0.008, 0.02) * np.float32([0.8, 1, 0.6]), 0, np.sin
    if scene == "screen":
        lit = np.float32((np.abs(x) < rng.uniform(0.9, 1.2)) & (np.abs(y) < rng.uniform(1.1, 1.4)))
        picture, tint, cycles = photo * lit + 70 * (1 - lit), np.float32([0.01] * 3), rng.choice([0, 0.3])
    elif scene == "led":
        lit, tint, wave = head, 0.0025 * GREEN_BGR, lambda rad: np.sign(np.sin(rad))
    elif scene.startswith("bands"):
        cycles = rng.uniform(1, 4)
    elif scene == "slow pulse":
        pulse_bpm, tint = rng.uniform(48, 56), 0 * tint
        beat_rad = 2 * np.pi * pulse_bpm * TIMES_S / 60
        pulse = np.sin(beat_rad) + 0.9 * np.sin(2 * beat_rad)
    elif scene == "bigeminy":
        pulse_bpm, tint = rng.uniform(64, 110), 0 * tint
        pair, early = pulse_bpm * TIMES_S / 120 % 1, (rng.uniform(0.52, 0.58), rng.uniform(0.35, 0.6))
        pulse = 2.5 * sum(height * np.exp(-np.square((pair - at) / 0.08)) for at, height in ((0.2, 1), early))
    has_pulse = "pulse" in scene or scene == "bigeminy"
    darkening, glow = picture * skin * BLOOD_BGR * np.float32(0.004 * has_pulse), picture * lit * np.float32(tint)
    place_rad = np.float32(2 * np.pi * cycles) * DOWN[:, :1]
    pictures = (
        picture - np.float32(p) * darkening + glow * wave(np.float32(r) + place_rad)
        for p, r in zip(pulse, lamp_rad, strict=True)
    )
    return pictures, pulse_bpm if has_pulse else np.inf


def filmed(rng, pictures):
    noise = 2 * rng.standard_normal((3 * SIDE_PX, SIDE_PX, 3), np.float32).ravel()
    for picture, time_s in zip(pictures, TIMES_S.tolist(), strict=True):
        grain = noise[(start := rng.integers(2 * picture.size)) : start + picture.size].reshape(picture.shape)
        yield cv2.add(picture, grain, dtype=cv2.CV_8U), time_s


def cases(portraits, people, scenes, seed):
    rng = np.random.default_rng(seed)
    for _, picture, skin in unseen_portraits(portraits, people):
        photo, mask = (
            cv2.resize(each.astype(np.float32), (SIDE_PX,) * 2, interpolation=cv2.INTER_AREA)
            for each in (picture, skin)
        )
        for scene in rng.choice(SCENES, scenes, replace=False):
            pictures, true_bpm = draw(scene, rng, photo, mask[..., None])
            yield str(scene), filmed(rng, pictures), true_bpm


@click.command(help=__doc__)
@click.argument("portraits", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--people", default=60)
@click.option("--scenes", default=4)
@click.option("--model", default="lite")
@click.option("--seed", default=0)
def main(portraits, people, scenes, model, seed):
    counts = defaultdict(Counter)
    for scene, frames, true_bpm in cases(portraits, people, scenes, seed):
        faces = measure(frames, model=model).faces
        readings = [reading for face in faces for reading in face.readings if reading.status != "warming_up"]
        summaries, answers = (
            [abs(x.heart_rate_bpm - true_bpm) > 3 for x in some if x.heart_rate_bpm] for some in (faces, readings)
        )
        counts[scene].update(
            clips=bool(faces),
            right=summaries.count(False),
            wrong=sum(summaries),
            readings=len(readings),
            misread=sum(answers),
        )
    print("| Scene | Clips | Right summaries | Wrong summaries | Wrong readings |")
    for scene in SCENES:
        print(f"| {scene} | " + "{clips} | {right} | {wrong} | {misread} of {readings} |".format_map(counts[scene]))


if __name__ == "__main__":
    main()
