"""Synthetic clips as real video files, with their labels, in the plain folder format."""

import csv
import json
import math
import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from rppg_edge.sources.writer import VideoWriter
from rppg_edge.support.files import atomic_path
from rppg_training.synthetic import ranges
from rppg_training.synthetic.camera import draw_frame_times_s
from rppg_training.synthetic.dice import TIMELINE_HZ, Dice, sample_at
from rppg_training.synthetic.portraits import Portraits
from rppg_training.synthetic.render import Shot, View
from rppg_training.synthetic.scene import Conditions, Scene, draw_scene

_FRAME_FACES = 2.0
_FRAME_RATE_HZ = 30.0
_FRAMES_AT_ONCE = 8
# name: (suffix, encoder, constant rate factor)
CODECS = {
    "lossless": (".mp4", "libx264rgb", 0),
    "h264-high": (".mp4", "libx264", 12),
    "h264-medium": (".mp4", "libx264", 18),
    "h264-low": (".mp4", "libx264", 23),
    "h265": (".mp4", "libx265", 14),
    "mjpeg": (".mkv", "mjpeg", 18),
}
_STILL_FACES_HZ, _RESTLESS_FACES_HZ, _LIT_EXPOSURE = 0.02, 0.1, 0.6  # where the groups of a clip's facts divide
# Each group's upper limit of the skin's green level, before exposure.
_SKIN_TONES = {"1-darkest": 70, "2-dark": 100, "3-medium": 130, "4-light": 160, "5-lightest": math.inf}


@dataclass(frozen=True)
class VideoOptions:
    seconds: float
    side_px: int
    codec: str  # a key of CODECS, or "mixed"
    conditions: Conditions
    seed: int


def write_videos(portraits: Portraits, folder: Path, count: int, options: VideoOptions) -> Iterator[Path]:
    """Yield each video as it is finished. A clip depends only on the portraits, the options and its number."""
    view = View(portraits, options.side_px, _FRAME_FACES)
    for number in range(count):
        yield _write_clip(portraits, view, folder / f"clip-{options.seed}-{number:05d}", number, options)


def _write_clip(portraits: Portraits, view: View, stem: Path, number: int, options: VideoOptions) -> Path:
    seed, severity = options.seed * 1_000_003 + number, options.conditions.severity
    dice = Dice(1, seed, view.grid.device)
    scene = draw_scene(dice, math.ceil(options.seconds * TIMELINE_HZ) + 2, options.conditions)
    times_s = draw_frame_times_s(dice, math.ceil(options.seconds * _FRAME_RATE_HZ), _FRAME_RATE_HZ, severity)
    times_s = times_s[times_s < options.seconds][None]
    shot = Shot(dice, view, scene, view.grid[None], torch.zeros_like(scene.head), options.conditions)
    noise_levels = dice.log_uniform(ranges.VIDEO_NOISE_LEVELS.at(severity))
    codec = random.Random(seed).choice(list(CODECS)) if options.codec == "mixed" else options.codec
    suffix, encoder, crf = CODECS[codec]

    # The video comes last, so that a killed run leaves none without its labels.
    _write_labels(stem.with_suffix(".csv"), scene, times_s, options.side_px)
    speed = float(scene.head[0, :, :2].diff(dim=0).norm(dim=1).mean()) * TIMELINE_HZ
    details = {
        "format_version": 1,
        "has_pulse": bool(scene.has_pulse),
        "subject": portraits.names[int(shot.portrait)],
        "skin_tone": next(name for name, limit in _SKIN_TONES.items() if shot.skin_rgb[0, 1] < limit),
        "motion": "still" if speed < _STILL_FACES_HZ else "moving" if speed < _RESTLESS_FACES_HZ else "restless",
        "light": "lit" if shot.exposure > _LIT_EXPOSURE else "dim",
        "flicker": "yes" if scene.flicker.any() else "no",
        "codec": codec,
    }
    with atomic_path(stem.with_suffix(".json")) as scratch:
        scratch.write_text(json.dumps(details, indent=1), encoding="utf-8")
    with VideoWriter(stem.with_suffix(suffix), encoder, crf) as writer:
        for part_s in times_s.split(_FRAMES_AT_ONCE, 1):
            frames = shot.frames(part_s, noise_levels)[0].add_(0.5).to(torch.uint8).flip(-1).cpu().numpy()
            for frame, time_s in zip(frames, part_s[0].tolist(), strict=True):
                writer.write(np.ascontiguousarray(frame), time_s)
    return stem.with_suffix(suffix)


def _write_labels(path: Path, scene: Scene, times_s: Tensor, side_px: int) -> None:
    def at_frames(signal: Tensor) -> Tensor:
        return sample_at(signal, times_s * TIMELINE_HZ)[0]

    x, y, zoom, _ = at_frames(scene.head).unbind(1)
    face_px = side_px / _FRAME_FACES
    size_px = face_px * (1 + zoom)
    columns = {"time_s": times_s[0]}
    if scene.has_pulse:
        body = scene.body
        columns["ppg"] = at_frames(body.pulse)
        columns["heart_rate_bpm"] = at_frames(body.heart_rate_bpm)
        columns["respiration_bpm"] = at_frames(body.respiration_bpm)
    columns["x"] = (side_px - size_px) / 2 + x * face_px
    columns["y"] = (side_px - size_px) / 2 + y * face_px
    columns["width"] = columns["height"] = size_px
    with atomic_path(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        rows = torch.stack(list(columns.values()), 1).double().round(decimals=5).tolist()
        csv.writer(file).writerows([list(columns), *rows])
