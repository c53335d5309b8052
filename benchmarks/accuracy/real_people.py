"""Real people, second by second, beside open-rppg.

    python -m benchmarks.accuracy.real_people FOLDER... [--model M] [--alone]

Each folder holds videos and `expected.json`. That gives a steady rate, as {"clip.mkv": {"heart_rate_bpm": 72}}, or a
finger's rate over the 10 s before each second, as {"subject3": {"by_second": {"6": 97.5}}}. A name that is a folder
stands for its `vid.mp4`. open-rppg is installed into an environment of its own, once.
"""

import json
import subprocess
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import click
import numpy as np

from benchmarks.speed.peers import PEERS, RUNNER, install
from rppg_edge import measure
from rppg_edge.support.files import cache_dir

FIRST_SECOND = 6
RIGHT_BPM, WRONG_BPM = 3, 5
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@dataclass
class Clip:
    path: Path
    mean_bpm: float
    by_second: dict[int, float] | None = None  # None for a steady rate


@dataclass
class Answers:
    by_second: dict[int, float]
    summary_bpm: float | None
    ids: int | None = None
    readings: dict | None = None


def ours(clip, model):
    result = measure(clip.path, model=model)
    if clip.by_second is None:
        clip.by_second = dict.fromkeys(range(FIRST_SECOND, int(result.duration_s + 0.001) + 1), clip.mean_bpm)
    readings = sorted(
        (r for face in result.faces for r in face.readings), key=lambda r: -abs(r.time_s - round(r.time_s))
    )
    # Of two readings about one second, the nearer comes last and stands.
    nearest = {round(r.time_s): r for r in readings}
    rates_bpm = {second: reading.heart_rate_bpm for second, reading in nearest.items()}
    return Answers(rates_bpm, result.heart_rate_bpm, len(result.faces), nearest)


def open_rppg(python, clips):
    """Its answers where its own quality figure is 0.5 or more, and all its answers."""
    jobs = json.dumps([["seconds", str(clip.path)] for clip in clips])
    results = json.loads(subprocess.run([python, RUNNER, "open-rppg", jobs], check=True, stdout=subprocess.PIPE).stdout)

    def answers(result, least_quality):
        *rates, summary = [bpm if quality >= least_quality else None for bpm, quality in result["answers"]]
        return Answers(dict(enumerate(rates, 1)), summary)

    return [[answers(result, least_quality) for result in results] for least_quality in (0.5, 0)]


def print_row(name, clips, answers):
    pairs = list(zip(clips, answers, strict=True))
    seconds = [(given.by_second.get(second), bpm) for clip, given in pairs for second, bpm in clip.by_second.items()]
    errors_bpm = np.array([abs(answer - bpm) for answer, bpm in seconds if answer])
    mae_bpm = errors_bpm.mean() if len(errors_bpm) else np.nan
    summaries = [abs(given.summary_bpm - clip.mean_bpm) for clip, given in pairs if given.summary_bpm]
    one_id = "-" if answers[0].ids is None else f"{sum(given.ids == 1 for given in answers)} of {len(clips)}"
    print(
        f"| {name} | {(errors_bpm <= RIGHT_BPM).sum() / len(seconds):.1%} of {len(seconds)} |"
        f" {(errors_bpm > WRONG_BPM).sum()} of {len(errors_bpm)} | {mae_bpm:.2f} |"
        f" {sum(error <= RIGHT_BPM for error in summaries)} of {len(clips)} | {one_id} |"
    )


def print_calibration(scored):
    """Of (confidence, error in bpm) pairs."""
    confidence, error_bpm = np.array(scored).reshape(-1, 2).T
    for low, high in pairwise((0.8, 0.9, 0.97, 1.001)):
        right = error_bpm[(confidence >= low) & (confidence < high)] <= RIGHT_BPM
        print(f"    confidence {low}-{min(high, 1)}: {right.sum()} of {len(right)} right")


def print_details(clips, answers):
    pairs = [
        (given.readings[s], bpm)
        for clip, given in zip(clips, answers, strict=True)
        for s, bpm in clip.by_second.items()
        if s in given.readings
    ]
    print(f"    irregular_rhythm: {sum(reading.status == 'irregular_rhythm' for reading, _ in pairs)} of {len(pairs)}")
    print_calibration([(r.confidence, abs(r.heart_rate_bpm - bpm)) for r, bpm in pairs if r.heart_rate_bpm])


def clips_in(folder):
    for name, truth in json.loads((folder / "expected.json").read_text()).items():
        path = folder / name / "vid.mp4" if (folder / name).is_dir() else folder / name
        if "heart_rate_bpm" in truth:
            yield Clip(path, truth["heart_rate_bpm"])
        elif by_second := {int(second): bpm for second, bpm in truth["by_second"].items()}:
            yield Clip(path, truth.get("mean_bpm") or np.mean(list(by_second.values())), by_second)


@click.command(help=__doc__)
@click.argument("folders", type=FOLDER, nargs=-1, required=True)
@click.option("--model", default="lite")
@click.option("--alone", is_flag=True, help="Leave open-rppg out.")
@click.option("--each", is_flag=True, help="A row for each clip, too.")
@click.option("--environments", type=FOLDER, help="Where open-rppg is kept.  [default: the user's cache folder]")
def main(folders, model, alone, each, environments):
    sets = {folder.name: list(clips_in(folder)) for folder in folders}
    python = None if alone else install((environments or cache_dir("peers")) / "open-rppg", PEERS["open-rppg"])
    print("| | Seconds within 3 bpm | Answers over 5 bpm off | MAE | Summaries within 3 bpm | One id |")
    for name, clips in sets.items():
        answers = [ours(clip, model) for clip in clips]
        print_row(f"{name}: rppg-edge", clips, answers)
        print_details(clips, answers)
        for clip, given in zip(clips, answers, strict=True) if each else ():
            print_row(f"... {clip.path.parent.name}/{clip.path.name}", [clip], [given])
        if python:
            sure, every = open_rppg(python, clips)
            print_row(f"{name}: open-rppg, quality 0.5 or more", clips, sure)
            print_row(f"{name}: open-rppg, every answer", clips, every)


if __name__ == "__main__":
    main()
