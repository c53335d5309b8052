"""The C++ example against the same loop in Python, on the same NV12 frames: readings, CPU time and memory.

python -m benchmarks.systems.c_api FACE.mp4 BUILD/read_nv12 [--frames 100000]     # Linux

Both run at once and are fed in turns, so that they meet the same machine. Then the example goes on alone, to show its
memory. The clip plays to and fro.
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

from rppg_edge import open_source
from rppg_edge.bench.scene import as_camera_gives

RATE_HZ = 30
TURN_FRAMES = 100
WARM_FRAMES = 3000  # until the longest history is full
COMPARED_FRAMES = 10_000
SIZE_PX = 320, 240  # small, so that the work on the pixels does not hide the cost of the calls

PYTHON_LOOP = """
import sys, numpy as np, rppg_edge
width, height, rate_hz = map(int, sys.argv[1:])
frame, count = np.empty((height * 3 // 2, width), np.uint8), 0
def show(readings):
    for r in readings:
        text = f"{r.heart_rate_bpm:.2f} bpm, confidence {r.confidence:.3f}" if r.heart_rate_bpm else r.status
        print(f"{r.time_s:.2f} s, face {r.face_id}: {text}", flush=True)
guide = rppg_edge.Guide()  # the library gives each frame's guidance too
with rppg_edge.Monitor() as monitor:
    while sys.stdin.buffer.readinto(frame):
        picture = rppg_edge.Frame(frame, "nv12")
        show(readings := monitor.push(picture, count / rate_hz))
        guide.update(picture, count / rate_hz, monitor.faces, readings, monitor.left_out)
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
        pictures = (frame.to_bgr() for frame, _ in itertools.islice(video, 30 * RATE_HZ))
        frames = [as_camera_gives(cv2.resize(bgr, SIZE_PX, interpolation=cv2.INTER_AREA), "nv12") for bgr in pictures]
    frames += frames[-2:0:-1]
    layout = [*map(str, SIZE_PX), str(RATE_HZ)]
    with tempfile.TemporaryFile("w+") as cpp_output, tempfile.TemporaryFile("w+") as python_output:
        cpp, python = (
            subprocess.Popen([*command, *layout], stdin=subprocess.PIPE, stdout=output, pipesize=1 << 20)
            for command, output in (([example], cpp_output), ([sys.executable, "-c", PYTHON_LOOP], python_output))
        )
        cpu_s = {}
        for done in range(TURN_FRAMES, count + 1, TURN_FRAMES):
            for process in (cpp, python) if done <= COMPARED_FRAMES else (cpp,):
                process.stdin.writelines(frames[index % len(frames)] for index in range(done - TURN_FRAMES, done))
            if done in (WARM_FRAMES, COMPARED_FRAMES):
                cpu_s[done] = np.array([usage(cpp)[0], usage(python)[0]])
            if done == WARM_FRAMES or done % 10_000 == 0:
                print(f"{done:6} frames: C++ holds {usage(cpp)[1]:.1f} MB", flush=True)
        for process, output in ((cpp, cpp_output), (python, python_output)):
            process.communicate()
            output.seek(0)
        lines, expected = cpp_output.readlines(), python_output.readlines()[:-1]  # less the flush's
    warm_s, whole_s = cpu_s.values()
    cpp_ms, python_ms = (whole_s - warm_s) / (COMPARED_FRAMES - WARM_FRAMES) * 1e3
    print(f"CPU a frame, with reading the pipe: C++ {cpp_ms:.3f} ms, Python {python_ms:.3f} ms")
    print(f"C++ over Python: {cpp_ms / python_ms:.3f}; with start-up {whole_s[0] / whole_s[1]:.3f}")
    rates = sum("bpm" in line for line in expected)
    print(f"{len(expected)} readings, {rates} with a rate; the same: {lines[: len(expected)] == expected}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("example")
    parser.add_argument("--frames", type=int, default=100_000)
    arguments = parser.parse_args()
    compare(arguments.source, arguments.example, max(arguments.frames, COMPARED_FRAMES))
