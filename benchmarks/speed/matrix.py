"""CPU time a frame, by frame size, number of faces and pixel format, through the SDK and through the command line.

    python -m benchmarks.speed.matrix [--model M] [--seconds S]

Faces keep their size in pixels as the frame grows, to show that their cost does not follow the frame's.
"""

import argparse
import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.speed.process_cost import cost_of
from rppg_edge.bench.machine import describe
from rppg_edge.bench.run import Settings, run_bench
from rppg_edge.bench.scene import FRAME_RATE_HZ, LOOP_S, Scene
from rppg_edge.sources import open_source

SIZES = {"480p": (640, 480), "1080p": (1920, 1080), "4K": (3840, 2160)}
SCENES = [
    ("480p", 0, None),
    ("480p", 1, 192),
    ("480p", 8, 80),
    ("1080p", 0, None),
    ("1080p", 1, 192),
    ("1080p", 1, 432),
    ("1080p", 8, 192),
    ("4K", 0, None),
    ("4K", 1, 192),
    ("4K", 1, 864),
    ("4K", 8, 192),
]


def through_sdk(scene: Scene, pixel_format: str, options) -> str:
    report = run_bench(Settings(scene, options.model, input_format=pixel_format, seconds=options.seconds, live_s=0))
    missing = "" if report["faces_tracked"] == scene.faces else f", {report['faces_tracked']:.1f} tracked"
    return f"{report['cpu_ms_per_frame']:.2f} ({report['stages']['push']['p99_ms']:.1f}){missing}"


def through_cli(scene: Scene, options) -> str:
    """The cost of the frames after the first few seconds, what decoding alone costs, and memory."""
    with TemporaryDirectory() as folder:
        loop, clip = Path(folder) / "loop.mp4", Path(folder) / "clip.mp4"
        scene.write(loop)
        cost_of(
            "ffmpeg", "-loglevel", "error", "-stream_loop", options.seconds // LOOP_S, "-i", loop, "-c", "copy", clip
        )
        measure = sys.executable, "-m", "rppg_edge", "measure", "--json", "--max-faces", max(4, scene.faces)
        short, long = (cost_of(*measure, "--model", options.model, path, allowed=(0, 3)) for path in (loop, clip))
        start_s = time.process_time()
        with open_source(clip) as source:
            frames = sum(1 for _ in source)
        decode_ms = 1000 * (time.process_time() - start_s) / frames
    further_ms = 1000 * (long["cpu_s"] - short["cpu_s"]) / (frames - LOOP_S * FRAME_RATE_HZ)
    return f"{further_ms:.2f} | {decode_ms:.2f} | {long['memory_mb']:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="lite")
    parser.add_argument("--seconds", type=int, default=20, help="of video for each figure")
    options = parser.parse_args()
    print(json.dumps(describe()), end="\n\n")
    print("| Frame | Faces | `push`, BGR (p99) | `push`, NV12 (p99) | `measure`, H.264 | Decoding alone | Memory, MB |")
    print("|---|---|---|---|---|---|---|")
    for size, faces, face_px in SCENES:
        scene = Scene(*SIZES[size], faces, face_px)
        cells = [through_sdk(scene, "bgr", options), through_sdk(scene, "nv12", options), through_cli(scene, options)]
        print(f"| {size} | {f'{faces} of {face_px} px' if faces else 'none'} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
