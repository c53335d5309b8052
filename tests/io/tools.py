"""Making clips as users save them, and running the command as users do."""

import shutil
import subprocess
import sys
from fractions import Fraction
from itertools import groupby

import av
import cv2
import numpy as np
import pytest

from rppg_edge.painting import painted_frames
from rppg_edge.sources import open_source
from rppg_edge.sources.writer import VideoWriter

RATE_BPM = 84
COMMAND = [sys.executable, "-m", "rppg_edge"]

needs_gstreamer = pytest.mark.skipif(not shutil.which("gst-launch-1.0"), reason="gst-launch-1.0 is not installed")


def run(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "timeout": 300} | options
    return subprocess.run([*COMMAND, *map(str, arguments)], **options)


def start(*arguments):
    return subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def face_frames(seconds, rate_bpm=RATE_BPM, frame_rate_hz=30):
    return painted_frames(rate_bpm, seconds, 192, 160, frame_rate_hz, face_px=88)


def write(path, frames, codec="libx264", crf=8, **settings):
    if codec == "libx264":
        settings.setdefault("options", {"preset": "ultrafast"})
    with VideoWriter(path, codec, crf, **settings) as writer:
        for bgr, time_s in frames:
            writer.write(bgr, time_s)
    return path


def read(source, **options):
    with open_source(source, **options) as frames:
        return [(frame.to_bgr(), time_s) for frame, time_s in frames]


def remux(source, path, *, start_s=0, sound_first=False, turn=None, options=None):
    """Copy a clip's packets into another container, with the tags and tracks that cameras add."""
    with av.open(source) as old, av.open(path, "w", options=options) as new:
        sound = new.add_stream("aac", 8000, layout="mono") if sound_first else None
        video = new.add_stream_from_template(old.streams.video[0])
        if turn:
            video.set_display_rotation(*turn)
        if sound:
            write_silence(new, sound, old.duration / av.time_base + 1)
        for packet in old.demux(video=0):
            if packet.size:
                shift = int(start_s / packet.time_base)
                packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, video
                new.mux(packet)
    return path


def write_silence(container, stream, seconds):
    silence = av.AudioFrame.from_ndarray(np.zeros((1, round(8000 * seconds)), np.float32), "fltp", "mono")
    silence.sample_rate, silence.pts, silence.time_base = 8000, 0, Fraction(1, 8000)
    container.mux([*stream.encode(silence), *stream.encode(None)])


def cut(path, kept=0.92):
    data = path.read_bytes()
    path.write_bytes(data[: round(kept * len(data))])
    return path


def _changed(frames, change):
    return ((np.ascontiguousarray(change(bgr)), time_s) for bgr, time_s in frames)


def _with_black(frames, before_s, after_s):
    black = np.zeros_like(frames[0][0])
    yield from ((black, index / 30) for index in range(30 * before_s))
    yield from ((bgr, before_s + time_s) for bgr, time_s in frames)
    yield from ((black, before_s + frames[-1][1] + (index + 1) / 30) for index in range(30 * after_s))


def _squeezed(bgr):
    return cv2.resize(bgr, (bgr.shape[1] * 5 // 8, bgr.shape[0]), interpolation=cv2.INTER_AREA)


def adaptive(path, frames, scales, seconds=4):
    """An MPEG-TS stream that takes the next of `scales` every few seconds."""
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 30)
        for part, indices in groupby(range(len(frames)), lambda index: index // (30 * seconds)):
            height, width = (2 * round(side * scales[part % len(scales)] / 2) for side in frames[0][0].shape[:2])
            resized = (
                (cv2.resize(frames[i][0], (width, height), interpolation=cv2.INTER_AREA), i / 30) for i in indices
            )
            with av.open(write(path.with_name("part.ts"), resized)) as rendition:
                for packet in rendition.demux(video=0):
                    if packet.size:
                        shift = int(part * seconds / packet.time_base)
                        packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                        container.mux(packet)
    return path


# name: (frames, a plain H.264 clip of them, folder) -> file
VARIANTS = {
    "mjpeg-avi": lambda f, _, d: write(d / "a.avi", f, "mjpeg"),
    "hevc-10-bit": lambda f, _, d: write(d / "a.mp4", f, "libx265", 0, pixel_format="yuv420p10le"),
    "vp9": lambda f, _, d: write(d / "a.webm", f, "libvpx-vp9", 1),
    "late-mpeg-ts": lambda _, plain, d: remux(plain, d / "a.ts", start_s=90_000),
    "wrapping-mpeg-ts": lambda _, plain, d: remux(plain, d / "a.ts", start_s=2**33 // 90_000 - 5),
    "odd-size": lambda f, _, d: write(d / "a.mkv", _changed(f, lambda p: p[1:, 1:]), "ffv1", pixel_format="yuv420p"),
    "non-square-pixels": lambda f, _, d: write(
        d / "a.mp4", _changed(f, _squeezed), options={"preset": "ultrafast", "x264-params": "sar=8/5"}
    ),
    "rotation-tag": lambda f, _, d: remux(write(d / "a.mp4", _changed(f, np.rot90)), d / "b.mov", turn=(-90,)),
    "changing-size": lambda f, _, d: adaptive(d / "a.ts", f, (1, 1.5, 0.75)),
    "sound-first": lambda _, plain, d: remux(plain, d / "a.mp4", sound_first=True),
    "black-before": lambda f, _, d: write(d / "a.mp4", _with_black(f, 4, 0)),
    "black-after": lambda f, _, d: write(d / "a.mp4", _with_black(f, 0, 15)),
    "awkward-name": lambda _, plain, d: shutil.copy(plain, d / "José 50%d final.MOV"),
    "cut-off": lambda _, plain, d: cut(remux(plain, d / "a.mp4", options={"movflags": "faststart"}), 0.95),
}
