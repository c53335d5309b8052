"""On `synth` videos: lite against POS by group, and confidence against error.

rppg-edge synth --portraits PORTRAITS --clips 200 --seconds 15 --split test --seed 1 -o DIR
python -m benchmarks.accuracy.synthetic DIR
"""

import json
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np

from rppg_edge import Monitor, open_source
from rppg_edge.vitals import policy
from rppg_edge.vitals.policy import TOLERANCE_BPM

SHOWN_FROM = policy.LEAST_CONFIDENCE
DUE_FROM_S = 6


def read_clip(video):
    """For each second that is due a rate: the clip's details, and each model's confidence and error."""
    details = json.loads(video.with_suffix(".json").read_text())
    labels = np.genfromtxt(video.with_suffix(".csv"), delimiter=",", names=True)
    rated = {"lite": {}, "pos": {}}
    with open_source(video) as source, Monitor() as lite, Monitor("pos") as pos:
        for frame, time_s in source:
            for model, monitor in (("lite", lite), ("pos", pos)):
                policy.LEAST_CONFIDENCE = SHOWN_FROM if model == "lite" else 0.0  # POS's withheld rates count too
                readings = monitor.push(frame, time_s)
                rated[model] |= {int(r.time_s + 0.01): r for r in readings if r.heart_rate_bpm is not None}

    def score(reading):
        if reading is None:
            return 0.0, np.nan
        if not details["has_pulse"]:
            return reading.confidence, np.inf
        window = (
            np.abs(labels["time_s"] - (reading.time_s - policy.LONGEST_WINDOW_S / 2)) <= policy.LONGEST_WINDOW_S / 2
        )
        return reading.confidence, abs(reading.heart_rate_bpm - labels["heart_rate_bpm"][window].mean())

    for second in range(DUE_FROM_S, int(labels["time_s"][-1]) + 1):
        yield details | {"clip": video.stem} | {model: score(rated[model].get(second)) for model in rated}


def print_group(name, rows):
    (lite_confidence, lite_bpm), (pos_confidence, pos_bpm) = (np.array([r[m] for r in rows]).T for m in ("lite", "pos"))
    shown, pos_shown = lite_confidence >= SHOWN_FROM, pos_confidence >= SHOWN_FROM
    print(
        f"| {name} | {len({row['clip'] for row in rows})} | {shown.mean():.0%} | {lite_bpm[shown].mean():.2f} |"
        f" {np.nanmean(pos_bpm[shown]):.2f} | {pos_shown.mean():.0%} | {pos_bpm[pos_shown].mean():.2f} |"
    )


def report(rows):
    alive = [row for row in rows if row["has_pulse"]]
    lit = [row for row in alive if row["light"] == "lit"]
    print("| Clips | Count | Coverage | MAE | POS's MAE there | POS's coverage | POS's MAE |")
    print_group("all lit", lit)
    for key in ("skin_tone", "motion", "codec"):
        for value in sorted({row[key] for row in lit}):
            print_group(value, [row for row in lit if row[key] == value])
    if dim := [row for row in alive if row["light"] != "lit"]:
        print_group("dim", dim)

    print("\n| Confidence | Readings | Mean confidence | Right | Over 5 bpm off, or no pulse |")
    confidence, error_bpm = np.array([row["lite"] for row in rows if not np.isnan(row["lite"][1])]).T
    for low, high in pairwise((0.8, 0.9, 0.97, 1.001)):
        inside = (confidence >= low) & (confidence < high)
        right, wrong = np.mean(error_bpm[inside] <= TOLERANCE_BPM), np.mean(error_bpm[inside] > 5)
        print(
            f"| {low}-{min(high, 1)} | {inside.sum()} | {confidence[inside].mean():.2f} | {right:.1%} | {wrong:.1%} |"
        )
    without = [row["lite"][0] >= SHOWN_FROM for row in rows if not row["has_pulse"]]
    print(f"\nWithout a pulse: {sum(without)} of {len(without)} seconds got a rate")


if __name__ == "__main__":
    videos = sorted(path for path in Path(sys.argv[1]).glob("clip-*") if path.suffix in (".mp4", ".mkv"))
    report([row for video in videos for row in read_clip(video)])
