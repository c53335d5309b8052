"""The C++ example against the same loop in Python, on the same NV12 frames: readings, CPU time and memory.

python benchmarks/c_api.py FACE.mp4 BUILD/read_nv12 [--frames 100000]     # Linux

Both run at once and are fed in turns, so that they meet the same machine. The clip plays to and fro.
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2

from rppg_edge import open_source
from rppg_edge.bench.scene import as_camera_gives

RATE_HZ = 30
TURN_FRAMES = 100
WARM_FRAMES = 3000  # until the longest history is full

PYTHON_LOOP = """
import sys, numpy as np, rppg_edge
width, height, rate_hz = map(int, sys.argv[1:])
frame, count = np.empty((height * 3 // 2, width), np.uint8), 0
def show(readings):
    for r in readings:
        text = f"{r.heart_rate_bpm:.2f} bpm, confidence {r.confidence:.3f}" if r.heart_rate_bpm else r.status
        print(f"{r.time_s:.2f} s, face {r.face_id}: {text}", flush=True)
with rppg_edge.Monitor() as monitor:
    while sys.stdin.buffer.readinto(frame):
        show(monitor.push(frame, count / rate_hz, "nv12"))
        count += 1
    show(monitor.flush())
"""


def usage(process):
    """CPU seconds, and megabytes that are not mapped files."""
    cpu_s = (
        sum(int(task.read_text().split()[0]) for task in Path(f"/proc/{process.pid}/task").glob("*/schedstat")) / 1e9
    )
    return cpu_s, int(Path(f"/proc/{process.pid}/status").read_text().split("RssAnon:")[1].split()[0]) * 1024 / 1e6


def compare(source, example, count):
    with open_source(source) as video:
        pictures = (cv2.resize(frame.to_bgr(), (640, 480)) for frame, _ in itertools.islice(video, 30 * RATE_HZ))
        frames = [as_camera_gives(picture, "nv12") for picture in pictures]
    frames += frames[-2:0:-1]
    layout = ["640", "480", str(RATE_HZ)]
    with tempfile.TemporaryFile("w+") as ours, tempfile.TemporaryFile("w+") as pythons:
        processes = [
            subprocess.Popen([*command, *layout], stdin=subprocess.PIPE, stdout=output, pipesize=1 << 20)
            for command, output in (([example], ours), ([sys.executable, "-c", PYTHON_LOOP], pythons))
        ]
        print("frames   C++ (MB)  Python (MB)")
        for start in range(0, count, TURN_FRAMES):
            for process in processes:
                process.stdin.writelines(frames[index % len(frames)] for index in range(start, start + TURN_FRAMES))
            done, now = start + TURN_FRAMES, [usage(process) for process in processes]
            if done == WARM_FRAMES:
                warm = now
            if done == WARM_FRAMES or done % (count // 10) == 0:
                print(f"{done:6}  {now[0][1]:9.1f}  {now[1][1]:11.1f}", flush=True)
        for process, output in zip(processes, (ours, pythons), strict=True):
            process.communicate()
            output.seek(0)
        lines, expected = ours.readlines(), pythons.readlines()
    cpp_ms, python_ms = (
        (end[0] - begin[0]) / (count - WARM_FRAMES) * 1e3 for begin, end in zip(warm, now, strict=True)
    )
    print(f"CPU a frame, with reading the pipe: C++ {cpp_ms:.3f} ms, Python {python_ms:.3f} ms")
    print(f"C++ over Python: {cpp_ms / python_ms:.3f}; with start-up {now[0][0] / now[1][0]:.3f}")
    print(f"{len(lines)} readings, {sum('bpm' in line for line in lines)} with a rate; the same: {lines == expected}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("example")
    parser.add_argument("--frames", type=int, default=100_000)
    arguments = parser.parse_args()
    compare(arguments.source, arguments.example, arguments.frames)
