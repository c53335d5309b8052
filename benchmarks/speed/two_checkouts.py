"""`Monitor.push` in this checkout beside another, on the same BGR frames of real people.

    git worktree add OTHER 14d3f7d
    python -m benchmarks.speed.two_checkouts OTHER VIDEO... [--seconds 60]

Each video shows one person, about in its middle. The first fills the height of a 720p frame, and eight, repeated if
need be, stand in two rows in a 1080p frame. The checkouts take short turns, so that they meet the same machine. For
UP-Phys a copy into a float buffer and a sine stand in for the engine, so that only the host's work is timed.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import count, cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import cv2
import numpy as np

from rppg_edge import Monitor, open_engine, open_source

TURN_FRAMES, RATE_HZ = 45, 30
CASES = {  # the model, the frame's size, and the columns and rows of people
    "One face, 720p": ("lite", (1280, 720), (1, 1)),
    "Eight faces, 1080p": ("lite", (1920, 1080), (4, 2)),
    "Host work for UP-Phys, 720p": ("up-phys", (1280, 720), (1, 1)),
}


def push_in_turns(frames_path: str, model: str) -> None:
    """For each line that comes in, print the CPU seconds of the file's frames, and the faces then followed."""
    frames, indices = np.asarray(np.load(frames_path, mmap_mode="r")), count()
    frames.max()  # so that no page is first mapped while it is timed
    engine = open_engine(model)
    buffer = np.zeros(engine.manifest.spec.step_shape, np.float32)

    def stand_in(rows):
        for crops in rows.values():
            buffer[:] = crops
        return {row: np.sin(0.26 * (index + np.arange(len(buffer)))) for row in rows}

    if model != "lite":
        engine.step = stand_in
    monitor = Monitor(engine=engine, max_faces=8)
    for _ in sys.stdin:
        spent_s = []
        for frame, index in zip(frames, indices, strict=False):
            start_s = time.process_time()
            monitor.push(frame, index / RATE_HZ)
            spent_s.append(time.process_time() - start_s)
        print(json.dumps([spent_s, len(monitor.faces)]), flush=True)


def tiles(video: Path, width: int, height: int) -> Iterator[np.ndarray]:
    """The video over and over, scaled to the height, and cut or padded to the width."""
    while True:
        with open_source(video) as source:
            for frame, _ in source:
                picture = cv2.resize(frame.to_bgr(), (2 * round(frame.width * height / frame.height / 2), height))
                spare = (picture.shape[1] - width) // 2
                pad = max(-spare, 0)
                yield cv2.copyMakeBorder(picture[:, max(spare, 0) :][:, :width], 0, 0, pad, pad, cv2.BORDER_REPLICATE)


def scene(videos: tuple[Path, ...], size: tuple[int, int], grid: tuple[int, int]) -> Iterator[np.ndarray]:
    columns, rows = grid
    people = [tiles(video, size[0] // columns, size[1] // rows) for video in islice(cycle(videos), columns * rows)]
    for pictures in zip(*people, strict=True):
        yield cv2.vconcat([cv2.hconcat(pictures[row * columns :][:columns]) for row in range(rows)])


def time_both(
    trees: tuple[Path, Path], model: str, frames: Iterator[np.ndarray], turns: int
) -> tuple[np.ndarray, list]:
    """Each tree's milliseconds for each frame, and its faces at the end."""
    with TemporaryDirectory() as folder:
        path = Path(folder) / "frames.npy"
        shared = np.lib.format.open_memmap(path, "w+", np.uint8, (TURN_FRAMES, *next(frames).shape))
        code = f"import runpy, sys; runpy.run_path({__file__!r})['push_in_turns'](*sys.argv[1:])"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        workers = [
            subprocess.Popen(
                [sys.executable, "-c", code, path, model], cwd=tree, env=os.environ | {"PYTHONPATH": str(tree)}, **pipes
            )
            for tree in trees
        ]
        spent_s, faces = [[], []], [0, 0]
        for turn in range(turns):
            for slot, frame in zip(shared, frames, strict=False):
                slot[:] = frame
            for side in (turn % 2, 1 - turn % 2):  # whoever goes second may find the frames in a cache
                print(file=workers[side].stdin, flush=True)
                turn_s, faces[side] = json.loads(workers[side].stdout.readline())
                spent_s[side] += turn_s
        for worker in workers:
            worker.communicate()
    return 1000 * np.array(spent_s), faces


@click.command(help=__doc__)
@click.argument("other", type=click.Path(exists=True, file_okay=False, path_type=Path, resolve_path=True))
@click.argument("videos", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--seconds", default=60)
def main(other: Path, videos: tuple[Path, ...], seconds: int) -> None:
    cv2.setNumThreads(0)  # its workers would spin on into the timed turns
    trees, turns = (other, Path(__file__).parents[2]), seconds * RATE_HZ // TURN_FRAMES
    print("| Case | Faces: other, this | Other, ms | This, ms | Ratio | Other's p99, ms | This p99, ms | Ratio |")
    for name, (model, size, grid) in CASES.items():
        spent_ms, faces = time_both(trees, model, scene(videos, size, grid), turns)
        pairs = spent_ms.mean(1), np.percentile(spent_ms, 99, axis=1)
        cells = " | ".join(f"{theirs:.2f} | {ours:.2f} | {ours / theirs:.2f}" for theirs, ours in pairs)
        print(f"| {name} | {faces[0]}, {faces[1]} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
