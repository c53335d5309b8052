"""On `synth` videos: coverage and error by group, and confidence against error.

rppg-edge synth --portraits PORTRAITS --clips 200 --seconds 15 --split test --seed 1 -o DIR
python -m benchmarks.accuracy.synthetic DIR
"""

import json
import sys
from pathlib import Path

import numpy as np

from benchmarks.accuracy.real_people import FIRST_SECOND, WRONG_BPM, print_calibration
from rppg_edge import measure
from rppg_edge.vitals.policy import LONGEST_WINDOW_S


def read_clip(video):
    """For each second that is due a rate: the clip's details, the confidence, and the error if there is a rate."""
    details = json.loads(video.with_suffix(".json").read_text()) | {"clip": video.stem}
    labels = np.genfromtxt(video.with_suffix(".csv"), delimiter=",", names=True)
    rated = {int(r.time_s + 0.01): r for face in measure(video).faces for r in face.readings if r.heart_rate_bpm}
    for second in range(FIRST_SECOND, int(labels["time_s"][-1]) + 1):
        if not (reading := rated.get(second)):
            yield details | {"confidence": 0.0, "error_bpm": np.nan}
            continue
        window = (labels["time_s"] > reading.time_s - LONGEST_WINDOW_S) & (labels["time_s"] <= reading.time_s)
        true_bpm = labels["heart_rate_bpm"][window].mean() if details["has_pulse"] else np.inf
        yield details | {"confidence": reading.confidence, "error_bpm": abs(reading.heart_rate_bpm - true_bpm)}


def print_group(name, rows):
    errors_bpm = np.array([row["error_bpm"] for row in rows if row["confidence"]])
    print(
        f"| {name} | {len({row['clip'] for row in rows})} | {len(errors_bpm) / len(rows):.0%} |"
        f" {errors_bpm.mean():.2f} | {(errors_bpm > WRONG_BPM).sum()} of {len(errors_bpm)} |"
    )


def report(rows):
    alive = [row for row in rows if row["has_pulse"]]
    print("| Clips | Count | Seconds answered | MAE | Over 5 bpm off |")
    print_group("all", alive)
    for key in ("skin_tone", "light", "motion", "codec"):
        for value in sorted({row[key] for row in alive}):
            print_group(value, [row for row in alive if row[key] == value])
    print_calibration([(row["confidence"], row["error_bpm"]) for row in rows if row["confidence"]])
    without = [row["confidence"] > 0 for row in rows if not row["has_pulse"]]
    print(f"Without a pulse: {sum(without)} of {len(without)} seconds got a rate")


if __name__ == "__main__":
    videos = sorted(path for path in Path(sys.argv[1]).glob("clip-*") if path.suffix in (".mp4", ".mkv"))
    report([row for video in videos for row in read_clip(video)])
