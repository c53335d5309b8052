"""Breathing from the head and shoulders of real people, through Monitor.

    python -m benchmarks.accuracy.breathing VIDEO...          # a painted lift, on top of their own breathing
    python -m benchmarks.accuracy.breathing VIDEO... --own    # their own, against the rhythm in a finger's pulse

A lift is 8-30 a minute and 0.5-2% of the face's height from trough to crest. `--own` reads UBFC-rPPG's
ground_truth.txt beside each video. Every reading from the 30th second on is scored.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

from rppg_edge import Monitor, open_source
from rppg_edge.vitals.beats import find_beats
from rppg_edge.vitals.respiration import estimate_respiration_bpm
from rppg_edge.vitals.spectrum import estimate_rate_bpm

FIRST_S, WINDOW_S, FAR_OFF_BPM = 29.5, 60, 4


def first_face(path: Path):
    with open_source(path) as source, Monitor(max_faces=1) as monitor:
        for frame, time_s in source:
            monitor.push(frame, time_s)
            if monitor.faces and time_s > 1:
                return monitor.faces[0]
    raise SystemExit(f"no face in {path}")


def lifted(frames, face, rate_bpm: float, share: float):
    """The head and all that is below it rise and fall. The background beside the head stays still."""
    person = None
    for frame, time_s in frames:
        picture = frame.to_bgr()
        if person is None:
            rows, columns = np.indices(picture.shape[:2], np.float32)
            x, y = np.abs(columns - face.x_px) / face.size_px, (rows - face.y_px) / face.size_px
            inside = np.maximum(1 - np.hypot(x, y / 1.2), np.minimum(y - 0.3, 1.9 - x))
            person = np.clip(5 * inside, 0, 1).astype(np.float32)
        lift_px = share / 2 * face.size_px * np.sin(2 * np.pi * rate_bpm * time_s / 60)
        from_rows = cv2.scaleAdd(person, lift_px, rows)
        yield cv2.remap(picture, columns, from_rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), time_s


def finger_bpm(path: Path, ends_s: list[float]) -> list[float | None]:
    ppg, _, times_s = np.loadtxt(path.with_name("ground_truth.txt"))
    rates_bpm = []
    for end_s in ends_s:
        pulse = np.interp(np.arange(max(0, end_s - WINDOW_S), end_s, 1 / 30), times_s - times_s[0], ppg)
        rates_bpm.append(estimate_respiration_bpm(pulse, 30, find_beats(pulse, 30, estimate_rate_bpm(pulse, 30))))
    return rates_bpm


def report(name: str, answers, truths) -> None:
    answers = np.array(answers, float)
    errors = np.abs(answers - np.array(truths, float))
    errors = errors[np.isfinite(errors)]
    scores = f"{np.median(errors):.2f} | {np.mean(errors > FAR_OFF_BPM):.1%}" if errors.size else "- | -"
    print(f"| {name} | {answers.size} | {np.isfinite(answers).mean():.0%} | {errors.size} | {scores} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("videos", type=Path, nargs="+")
    parser.add_argument("--own", action="store_true")
    parser.add_argument("--model", default="lite")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    random, count = np.random.default_rng(options.seed), len(options.videos)
    rates_bpm, shares = (random.permutation(np.linspace(*ends, count)) for ends in ((8, 30), (0.005, 0.02)))
    all_answers, all_truths = [], []
    print("| Video | Readings | Answered | Compared | Median error | Far off |\n|---|---|---|---|---|---|")
    for path, rate_bpm, share in zip(options.videos, rates_bpm, shares, strict=True):
        with open_source(path) as source, Monitor(options.model, max_faces=1) as monitor:
            frames = source if options.own else lifted(source, first_face(path), rate_bpm, share)
            readings = [reading for frame, time_s in frames for reading in monitor.push(frame, time_s)]
            readings = [reading for reading in readings + monitor.flush() if reading.time_s >= FIRST_S]
        answers = [reading.respiration_bpm for reading in readings]
        truths = finger_bpm(path, [r.time_s for r in readings]) if options.own else [rate_bpm] * len(readings)
        lift = "" if options.own else f", {share:.1%} at {rate_bpm:.1f}"
        report(f"{path.parent.name}/{path.name}{lift}", answers, truths)
        all_answers += answers
        all_truths += truths
    report("all", all_answers, all_truths)


if __name__ == "__main__":
    main()
