"""Films one trial, pixel by pixel. A bare one has no pulse or codec, so that many pulses can be painted on its tape."""

import random
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from numpy.random import Generator

from rppg_edge import Frame
from rppg_edge.support.arrays import Floats, Pixels
from rppg_training.recipes.judge.happenings import (
    Happenings,
    Truth,
    draw_happenings,
    draw_nod,
    draw_rate_bpm,
    rhythm_rad,
)
from rppg_training.recipes.judge.hearts import log_uniform, wander
from rppg_training.recipes.judge.sitters import Sitter, draw_sitter
from rppg_training.synthetic.codecs import draw_camera_codec, draw_codec, through_codec
from rppg_training.synthetic.portraits import Portraits
from rppg_training.synthetic.recorded import Record
from rppg_training.synthetic.takes import Take

# Shares of the bare trials, and of those that go through a codec.
_FOOTAGE_CHANCES, _PLAIN_ROOM_CHANCES = (0.33, 0.66), (0.25, 0.08)
_SWAY_CHANCE, _LOSS_CHANCE, _GREY_CHANCE = 0.16, 0.08, 0.03
_CAMERA_CODEC_CHANCE, _AT_KEYFRAME_RATE_CHANCE = 0.42, 0.14
_DEPTHS = (0.0006, 0.005)


def film(
    rng: Generator, portraits: Portraits, takes: Sequence[Take], records: Sequence[Record], is_bare: bool
) -> tuple[Iterator[tuple[Frame, float]], Truth]:
    seconds = rng.uniform(11, 16) if rng.random() < 0.65 else rng.uniform(26, 36)
    rate_hz = float(rng.choice([30, 25, rng.uniform(10, 22)], p=[0.65, 0.2, 0.15]))
    times_s = np.arange(round(seconds * rate_hz)) / rate_hz
    is_footage = bool(takes) and rng.random() < _FOOTAGE_CHANCES[not is_bare]
    sitter = draw_sitter(rng, portraits, takes if is_footage else (), len(times_s))
    often = 0.35 if is_footage else 1.0 if is_bare else 0.6  # footage has motion and noise of its own
    sway_bpm, is_plain = draw_rate_bpm(rng, _SWAY_CHANCE * often), rng.random() < _PLAIN_ROOM_CHANCES[not is_bare]
    shifts = _motion(rng, times_s, often, sway_bpm)
    if is_bare:
        pictures, truth = _exposed(rng, sitter, None, shifts, is_plain), Truth(np.empty(0), sway_bpm=sway_bpm)
        frames = (Frame(picture, "rgb") for picture in pictures)
    else:
        chooser = random.Random(int(rng.integers(1 << 30)))
        codec = draw_camera_codec(chooser) if rng.random() < _CAMERA_CODEC_CHANCE else draw_codec(chooser)
        keyframes_bpm = 60 * rate_hz / int(codec[2]["g"]) * rng.choice([1, 1, 2])
        rate_bpm = keyframes_bpm if 42 < keyframes_bpm < 190 and rng.random() < _AT_KEYFRAME_RATE_CHANCE else None
        happenings = draw_happenings(
            rng, sitter.surface, records, times_s, often=often, depths=_DEPTHS, sway_bpm=sway_bpm, rate_bpm=rate_bpm
        )
        shifts[:, 1] += draw_nod(rng, happenings.pulse) * (shifts.any() or rng.random() < 0.2)
        pictures, truth = _exposed(rng, sitter, happenings, shifts, is_plain), happenings.truth
        frames = (Frame(each.to_ndarray(format="yuv420p"), "i420") for each in through_codec(pictures, codec))
    lost_s, lost_for_s = rng.uniform(3, seconds), rng.uniform(0.6, 3) * (rng.random() < _LOSS_CHANCE)
    return (
        pair for pair in zip(frames, times_s.tolist(), strict=True) if not 0 <= pair[1] - lost_s < lost_for_s
    ), truth


def _motion(rng: Generator, times_s: Floats, often: float, sway_bpm: float) -> Floats:
    """(T, 2), in face sizes."""
    shifts = np.zeros((len(times_s), 2))
    if rng.random() < 0.4 * often:
        size, corner_hz = log_uniform(rng, 0.001, 0.05), log_uniform(rng, 0.08, 0.8)
        shifts += size * np.stack([wander(rng, times_s, corner_hz) for _ in range(2)], 1)
    if sway_bpm:
        shifts += np.outer(np.sin(rhythm_rad(rng, times_s, sway_bpm)), rng.normal(0, log_uniform(rng, 0.003, 0.05), 2))
    return shifts


def _exposed(
    rng: Generator, sitter: Sitter, happenings: Happenings | None, shifts: Floats, is_plain: bool
) -> Iterator[Pixels]:
    head, (height, width) = sitter.surface.head, sitter.surface.head.shape
    kept = np.repeat(head[..., None], 3, 2)
    room = (1 - kept) * np.float32(max(rng.uniform(-80, 340), 0))  # a black or clipped one shows no lamp
    is_grey, camera_moves = rng.random() < _GREY_CHANCE, rng.random() < 0.45
    person = np.maximum(head, np.clip(4 * sitter.surface.at[..., 1] - 2.4, 0, 1))
    size = 3 * height * width
    noise = rng.standard_normal(3 * size, np.float32) * np.float32(log_uniform(rng, 0.45, 2.5))
    for number, (shift, (picture, darkening)) in enumerate(zip(shifts, sitter.pictures, strict=False)):
        if is_plain:
            picture = picture * kept + room
        if happenings:
            picture = np.asarray(cv2.scaleAdd(darkening, -float(happenings.blood[number]), picture), np.float32)
            if happenings.reaches.shape[1] > 1:
                picture *= (happenings.reaches @ happenings.changes[number]).reshape(picture.shape)
        if shift.any():
            matrix = np.hstack([np.eye(2), shift[:, None] * sitter.face_px])
            moved = cv2.warpAffine(picture, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)
            picture = np.asarray(
                moved if camera_moves else cv2.blendLinear(moved, picture, person, 1 - person), np.float32
            )
        start = rng.integers(2 * size)
        exposed = cv2.add(picture, noise[start : start + size].reshape(picture.shape), dtype=cv2.CV_8U)
        yield np.asarray(
            cv2.cvtColor(cv2.cvtColor(exposed, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB) if is_grey else exposed
        )
