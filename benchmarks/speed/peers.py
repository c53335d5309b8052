"""rppg-edge beside open-rppg and vitallens, in one run: speed, memory and accuracy.

    python -m benchmarks.speed.peers DATA [--accuracy]

DATA holds clips/contact.mp4, clips/closeup.mp4 and footage/train/speech-2.mp4. The peers are installed from PyPI into
environments of their own (1.7 GB), once.
vitallens runs its local method only. Needs ffmpeg on the PATH, as vitallens does.
"""

import argparse
import json
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.accuracy.clips import REAL_BPM, degraded, photographs, read
from benchmarks.speed.process_cost import cost_of
from rppg_edge.bench.machine import describe
from rppg_edge.sources import open_source
from rppg_edge.support.files import cache_dir

OURS = "rppg-edge"
PEERS = {"open-rppg": ["open-rppg==0.1.1"], "vitallens": ["vitallens==0.6.2", "scipy", "psutil", "pillow"]}
RUNNER = Path(__file__).with_name("peer_runner.py")
LOOPS = 5
STARTS = {OURS: 5, "vitallens": 5, "open-rppg": 1}


def install(folder: Path, requirements: list[str]) -> Path:
    python, done = folder / "bin" / "python", folder / "installed"
    if not done.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
        done.touch()
    return python


def ffmpeg(*arguments) -> Path:
    subprocess.run(["ffmpeg", "-loglevel", "error", *arguments], check=True, stdin=subprocess.DEVNULL)
    return arguments[-1]


def looped(clip: Path, folder: Path) -> Path:
    return ffmpeg("-stream_loop", str(LOOPS - 1), "-i", clip, "-an", "-c", "copy", folder / f"long-{clip.name}")


def run(python: Path, tool: str, jobs: list) -> dict:
    return cost_of(python, RUNNER, tool, json.dumps(jobs, default=str))


def speed(pythons: dict[str, Path], data: Path, folder: Path) -> dict[str, dict[str, float]]:
    """Rows of the table: a figure for each tool."""
    contact = data / "clips" / "contact.mp4"
    encode = ("-an", "-c:v", "libx264", "-crf", "23", "-vf")
    typical = ffmpeg("-i", contact, *encode, "scale=768:480,setsar=1", folder / "typical.mp4")
    hd = looped(ffmpeg("-i", contact, *encode, "scale=1280:720,setsar=1", folder / "hd.mp4"), folder)
    speech = data / "footage" / "train" / "speech-2.mp4"
    talking = ffmpeg("-i", speech, "-t", "12", *encode, "scale=854:480,setsar=1", folder / "talking.mp4")
    clips = {"768x480 at CRF 23": typical, "a talking face": talking, "contact.mp4": contact}
    jobs = [["file", typical]]  # to warm up
    for clip in clips.values():
        jobs += [["file", clip], ["file", looped(clip, folder)]]

    rows: dict[str, dict[str, float]] = {}

    def note(row: str, value: float) -> None:
        rows.setdefault(row, {})[tool] = value

    for tool, python in pythons.items():
        print(f"Timing {tool}...", file=sys.stderr)
        pushes = [] if tool == "vitallens" else [["push", hd]]
        _, *results = json.loads(run(python, tool, jobs + pushes)["stdout"])
        for (name, clip), short, long in zip(clips.items(), results[::2], results[1::2], strict=False):
            start_s = time.process_time()
            with open_source(clip) as source:
                frames = sum(1 for _ in source)
            decoding_ms, further = 1000 * (time.process_time() - start_s) / frames, (LOOPS - 1) * frames
            note(f"Each further frame of {name}, ms of CPU", 1000 * (long["cpu_s"] - short["cpu_s"]) / further)
            if tool == OURS:
                note(f"... of which decoding {name}", decoding_ms)
        if pushes:
            note("Pushing a 720p frame, ms of CPU", 1000 * results[-1]["cpu_s"] / results[-1]["frames"])
            if "p99_ms" in results[-1]:
                note("Pushing a 720p frame, p99, ms", results[-1]["p99_ms"])
        start = partial(run, python, tool, [["file", typical]])
        if tool == OURS:
            start = partial(cost_of, python, "-m", "rppg_edge", "measure", typical, "--json")
        starts = [start() for _ in range(STARTS[tool])]
        note("Start to result, 12 s of 768x480 at CRF 23, s", median(cost["wall_s"] for cost in starts))
        note("Peak memory, the same, MB", median(cost["memory_mb"] for cost in starts))
    return rows


def accuracy(pythons: dict[str, Path], data: Path, folder: Path) -> dict[str, dict[str, int]]:
    cases = []
    for name, rate_bpm in REAL_BPM.items():
        clean = partial(read, data / "clips" / f"{name}.mp4")
        cases += [*degraded("real", name, rate_bpm, clean), *photographs(name, next(clean())[0])]
    jobs = [["file", case.write(folder)] for case in cases]
    real = sum(case.rate_bpm is not None for case in cases)
    names = (
        f"Of {real} degraded real clips, within 3 bpm",
        "... more than 5 bpm off",
        f"Of {len(cases) - real} photographs, given a rate",
    )
    rows: dict[str, dict[str, int]] = {name: {} for name in names}
    for tool, python in pythons.items():
        print(f"Scoring {tool}...", file=sys.stderr)
        answers = [result["rate_bpm"] for result in json.loads(run(python, tool, jobs)["stdout"])]
        given = [(answer, case.rate_bpm) for answer, case in zip(answers, cases, strict=True) if answer]
        errors = [abs(answer - truth) for answer, truth in given if truth]
        counts = sum(error <= 3 for error in errors), sum(error > 5 for error in errors), len(given) - len(errors)
        for name, count in zip(names, counts, strict=True):
            rows[name][tool] = count
    return rows


def cell(values: dict[str, float], tool: str) -> str:
    value = values.get(tool)
    if not isinstance(value, float):
        return "-" if value is None else str(value)
    return f"{float(f'{value:.3g}'):g}" + (f" ({value / values[OURS]:.1f}x)" if tool != OURS else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--accuracy", action="store_true", help="score them instead of timing them")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--environments", type=Path, help="by default in the user's cache folder")
    parser.add_argument("--clips", type=Path, help="keep the clips of --accuracy in this folder, and reuse them")
    options = parser.parse_args()

    environments = options.environments or cache_dir("peers")
    pythons = {OURS: Path(sys.executable)} | {name: install(environments / name, PEERS[name]) for name in options.peers}
    with TemporaryDirectory() as folder:
        if options.accuracy:
            rows = accuracy(pythons, options.data, options.clips or Path(folder))
        else:
            rows = speed(pythons, options.data, Path(folder))
    print(json.dumps(describe()), end="\n\n")
    print(f"| | {' | '.join(pythons)} |\n|{'---|' * (len(pythons) + 1)}")
    for name, values in rows.items():
        print(f"| {name} | {' | '.join(cell(values, tool) for tool in pythons)} |")


if __name__ == "__main__":
    main()
