"""CPU time to fill and to read the crop cache, for 640x480 video stored as the datasets store it."""

import tempfile
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2

from rppg_edge.engines.manifest import StreamSpec
from rppg_edge.painting import painted_frames
from rppg_edge.sources.writer import VideoWriter
from rppg_training.datasets import Recording, build_cache
from rppg_training.datasets.footage import video_frames

SECONDS = 10
FRAMES = 30 * SECONDS
CROPS_PX = (24, 128, 224)


def write_footage(folder: Path) -> dict[str, Path]:
    paths = {"raw AVI": folder / "raw.avi", "H.264": folder / "h264.mp4", "PNG frames": folder / "frames"}
    paths["PNG frames"].mkdir()
    with VideoWriter(paths["raw AVI"], "rawvideo") as raw, VideoWriter(paths["H.264"], crf=23) as h264:
        for frame, time_s in painted_frames(72, SECONDS):
            raw.write(frame, time_s)
            h264.write(frame, time_s)
            cv2.imwrite(str(paths["PNG frames"] / f"{round(1000 * time_s)}ms.png"), frame)
    return paths


def ms_per_frame(job: Callable[[], object]) -> float:
    start_s = time.process_time()
    job()
    return 1000 * (time.process_time() - start_s) / FRAMES


def main() -> None:
    print("CPU ms per frame:  decode alone | at each crop size: fill, find again, read")
    with tempfile.TemporaryDirectory() as scratch:
        for name, path in write_footage(Path(scratch)).items():
            build = partial(build_cache, [Recording("plain", name, name, path)], cache_dir=Path(scratch) / "cache")
            if name == "raw AVI":
                build(StreamSpec(30.0, 8, 1.5, 4, 0))  # pays for the imports
            line = f"{name:12} {ms_per_frame(partial(deque, video_frames(path), 0)):5.2f}"
            for crop_px in CROPS_PX:
                job = partial(build, StreamSpec(30.0, crop_px, 1.5, 4, 0))
                fill_ms, again_ms, (cached,) = ms_per_frame(job), ms_per_frame(job), job()
                read_ms = ms_per_frame(partial(cached.frames, 0, len(cached)))
                line += f" | {crop_px} px {fill_ms:5.2f} {again_ms:5.3f} {read_ms:5.3f}"
            print(line)


if __name__ == "__main__":
    main()
