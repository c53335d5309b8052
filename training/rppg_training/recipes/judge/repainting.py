"""Paints a pulse and light on a bare tape. Crops are linear in a picture, so this equals filming them, and is quick."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
import torch
from numpy.random import Generator

from rppg_edge.support.arrays import Floats
from rppg_edge.vitals.context import CELLS, CHANGED, FRAME_INTERVAL, GRID, POSE
from rppg_edge.vitals.window import HEAD_PX
from rppg_training.recipes.judge.happenings import Surface, draw_happenings, draw_nod
from rppg_training.recipes.judge.hearts import log_uniform
from rppg_training.recipes.judge.sitters import draw_blood, draw_outline, draw_skin
from rppg_training.recipes.judge.tapes import Tape
from rppg_training.synthetic.dice import TIMELINE_HZ
from rppg_training.synthetic.portraits import find_skin, square_grid
from rppg_training.synthetic.recorded import Record

# For a tape without a codec, and for one with: the pulse's depth, and the chances of hazards and of more keyframes.
_DEPTHS, _OFTEN, _KEYFRAME_CHANCES = ((0.0004, 0.005), (0.00025, 0.002)), (1.0, 0.25), (0.12, 0.45)
_QUIET_CHANCE, _GREY_BEAT_CHANCE = 0.45, 0.25
_LENGTHENED_CHANCE, _LONG_FRAMES = 0.35, 904  # so that many windows have a past
_FINE_PX = 4 * HEAD_PX


def repaint(rng: Generator, tape: Tape, records: Sequence[Record], is_compressed: bool) -> Tape:
    if rng.random() < _LENGTHENED_CHANCE and not tape.truth.sway_bpm and (length := len(tape.crops)) < _LONG_FRAMES:
        there_and_back = np.abs(np.arange(-length + 1, _LONG_FRAMES - length + 1) % (2 * length - 2) - length + 1)
        parts = {name: getattr(tape, name)[there_and_back] for name in ("crops", "contexts", "seen")}
        tape = replace(tape, **parts, end_s=_LONG_FRAMES / TIMELINE_HZ)
    count, pixels = tape.crops.shape[:2]
    usual = np.asarray(
        cv2.resize(tape.crops[::8].mean(0).reshape(HEAD_PX, HEAD_PX, 3), (_FINE_PX, _FINE_PX)), np.float32
    )
    found, skin_rgb = find_skin(torch.from_numpy(usual).permute(2, 0, 1)[None], tape.crop_margin)
    fine_at, crop_at = (square_grid(side_px, tape.crop_margin, found.device) for side_px in (_FINE_PX, HEAD_PX))
    skin = draw_skin(rng, usual, found[0].numpy(), fine_at, _FINE_PX / tape.crop_margin)
    skin = np.asarray(cv2.resize(skin, (HEAD_PX, HEAD_PX), interpolation=cv2.INTER_AREA), np.float32).ravel()

    x_px, y_px, size_px, _ = tape.contexts[:, POSE].mean(0)
    cells_px = (np.indices(GRID).reshape(2, -1).T + 0.5)[:, ::-1] * tape.frame_size_px / GRID[::-1]
    at = np.vstack([crop_at.flatten(0, 1).numpy(), (cells_px - (x_px, y_px)) / size_px], dtype=np.float32)
    surface = Surface(at, draw_outline(rng, torch.from_numpy(at)), np.pad(skin, (0, len(cells_px))))
    # What happens is seen only at the camera's frames, and is interpolated between them.
    interval_s = float(np.median(tape.contexts[:, FRAME_INTERVAL]))
    frames_s = np.arange(0, tape.end_s + 2 * interval_s, interval_s)
    happenings = draw_happenings(
        rng,
        surface,
        records,
        frames_s,
        often=_OFTEN[is_compressed],
        depths=_DEPTHS[is_compressed],
        sway_bpm=tape.truth.sway_bpm,
    )
    places = (tape.end_s - np.arange(count)[::-1] / TIMELINE_HZ) / interval_s
    before, share = places.astype(int), (places % 1).astype(np.float32)
    changes = happenings.changes[before] + np.diff(happenings.changes, axis=0)[before] * share[:, None, None]
    blood = np.interp(places, np.arange(len(frames_s)), happenings.blood).astype(np.float32)

    levels = np.hstack([tape.crops, tape.contexts[:, CELLS].reshape(count, -1, 3)])
    contexts, means = tape.contexts.copy(), levels[::8].mean(0)
    if rng.random() < _QUIET_CHANCE:  # as from a larger face, or a stiller one
        gain = np.float32(log_uniform(rng, 0.12, 0.7))
        levels = levels * gain + means * (1 - gain)
        contexts[:, POSE] = contexts[:, POSE] * gain**0.5 + contexts[:, POSE].mean(0) * (1 - gain**0.5)
    levels[:, means > 254.5] = 300
    levels *= happenings.reaches @ changes
    darkening = skin[:, None] * draw_blood(rng, skin_rgb[0].numpy(), HEAD_PX).reshape(pixels, 3)
    if rng.random() < _GREY_BEAT_CHANCE:  # a real beat also moves the skin, which changes its shading
        darkening += np.float32(rng.uniform(-0.2, 0.9)) * darkening[:, 1:2]
    levels[:, :pixels] *= 1 - blood[:, None, None] * darkening
    if rng.random() < _KEYFRAME_CHANCES[is_compressed]:
        _add_keyframes(rng, levels, contexts[:, CHANGED], surface)
    levels.clip(0, 255, out=levels)
    contexts[:, CELLS] = levels[:, pixels:].reshape(count, -1)
    nod = np.interp(places, np.arange(len(frames_s)), draw_nod(rng, happenings.pulse))
    contexts[:, POSE.start + 1] += nod * size_px * (rng.random() < 0.4)
    return replace(tape, crops=np.ascontiguousarray(levels[:, :pixels]), contexts=contexts, truth=happenings.truth)


def _add_keyframes(rng: Generator, levels: Floats, changed: Floats, surface: Surface) -> None:
    """In place. Short of bits, a codec holds part of each change until its next keyframe, and drifts in colour."""
    places = np.arange(len(levels))
    gap = round(log_uniform(rng, 9, 62))
    since = (places + rng.integers(gap)) % gap
    levels += (levels[(places - since).clip(0)] - levels) * np.float32(max(rng.uniform(-0.3, 0.7), 0))
    sizes = rng.normal(1, rng.uniform(0, 0.7), len(places) + gap)[places - since]
    drift = np.exp(-since / gap * log_uniform(rng, 0.3, 6)) * sizes
    where = (surface.skin, surface.head)[rng.integers(2)] * rng.normal(1, rng.uniform(0, 2), len(surface.head))
    tint = rng.normal(rng.normal(), 0.35, 3) * log_uniform(rng, 5e-4, 8e-3)
    levels *= 1 + drift.astype(np.float32)[:, None, None] * np.outer(where, tint).astype(np.float32)
    changed *= min(log_uniform(rng, 0.04, 0.35) / float(changed.mean() + 1e-3), 1) * rng.lognormal(0, 0.12, len(places))
    changed[since == 0] += log_uniform(rng, 0.1, 0.55)
