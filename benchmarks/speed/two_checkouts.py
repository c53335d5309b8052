"""`Monitor.push` in this checkout beside another, on the same decoded frames of your videos.

    git worktree add OTHER 0c54813
    python -m benchmarks.speed.two_checkouts OTHER VIDEO... [--seconds 60] [--model up-phys]

The two take turns of 45 frames, so that they meet the same machine. A video plays to and fro from memory, as BGR. A
large model's engine is left out, and a sine stands in for its pulse, so that only the host's work is timed.
"""

import json
import os
import subprocess
import sys
import time
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np

from rppg_edge import Monitor, open_engine, open_source

TURN_FRAMES, MOST_FRAMES, RATE_HZ = 45, 600, 30


def push_in_turns(frames_path: str, model: str) -> None:
    """For each line that comes in, print the CPU seconds of the next frames, and the faces then followed."""
    frames, indices = np.load(frames_path), count()
    engine = open_engine(model)
    if model != "lite":
        step_frames = engine.manifest.spec.step_frames
        engine.step = lambda rows: {row: np.sin(0.26 * (index + np.arange(step_frames))) for row in rows}
    monitor, last = Monitor(engine=engine, max_faces=8), len(frames) - 1
    for _ in sys.stdin:
        spent_s = []
        for index in islice(indices, TURN_FRAMES):
            frame = frames[abs((index + last) % (2 * last) - last)]
            start_s = time.process_time()
            monitor.push(frame, index / RATE_HZ)
            spent_s.append(time.process_time() - start_s)
        print(json.dumps([spent_s, len(monitor.faces)]), flush=True)


@click.command(help=__doc__)
@click.argument("other", type=click.Path(exists=True, file_okay=False, path_type=Path, resolve_path=True))
@click.argument("videos", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--seconds", default=60)
@click.option("--model", default="lite")
def main(other: Path, videos: tuple[Path, ...], seconds: int, model: str) -> None:
    print("| Video | Faces: other, this | Other, ms | This, ms | Ratio | This p99, over the other's mean |")
    for video in videos:
        with TemporaryDirectory() as folder, open_source(video) as source:
            np.save(path := Path(folder) / "frames.npy", [frame.to_bgr() for frame, _ in islice(source, MOST_FRAMES)])
            command = [
                sys.executable,
                "-c",
                f"import runpy, sys; runpy.run_path({__file__!r})['push_in_turns'](*sys.argv[1:])",
            ]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            workers = [
                subprocess.Popen([*command, path, model], cwd=tree, env=os.environ | {"PYTHONPATH": str(tree)}, **pipes)
                for tree in (other, Path(__file__).parents[2])
            ]
            spent_s, faces = [[], []], [0, 0]
            for _ in range(seconds * RATE_HZ // TURN_FRAMES):
                for side, worker in enumerate(workers):
                    print(file=worker.stdin, flush=True)
                    turn_s, faces[side] = json.loads(worker.stdout.readline())
                    spent_s[side] += turn_s
            for worker in workers:
                worker.communicate()
        theirs_ms, ours_ms = 1000 * np.array(spent_s)
        base_ms = theirs_ms.mean()
        figures = base_ms, ours_ms.mean(), ours_ms.mean() / base_ms, np.percentile(ours_ms, 99) / base_ms
        cells = " | ".join(f"{figure:.2f}" for figure in figures)
        print(f"| {video.name} | {faces[0]}, {faces[1]} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
