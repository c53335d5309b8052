"""Cached crops of drawn faces, made without a video or a tracker."""

import cv2
import numpy as np

from rppg_edge.painting import pulse_wave, skin_mask
from rppg_edge.painting.heads import draw_face
from rppg_training.datasets import CachedRecording
from rppg_training.datasets.cache import CROP_TYPE, STEPS_PER_LEVEL
from rppg_training.datasets.labels import Labels, Signal

BLOOD_RGB = np.array([0.004, 0.01, 0.006])  # from trough to peak


def cache_frames(path, frames, labels=None, has_pulse=True, track=None, subject=None):
    (frames.clip(0, 255) * STEPS_PER_LEVEL).round().astype(CROP_TYPE).tofile(path)
    count, crop_px = frames.shape[:2]
    track = np.zeros(count, np.int32) if track is None else track
    about = ("plain", path.name, subject or path.name, has_pulse, {}, 30.0, crop_px, 1.35, path)
    return CachedRecording(*about, (0, count / 30), np.arange(count) / 30, track, labels or Labels())


def face_video(folder, seed, rate_bpm, seconds, crop_px, camera=None, **facts):
    """`camera` takes the frames and a random generator, and returns what another sensor would give."""
    rng = np.random.default_rng(seed)
    portrait = draw_face(128, seed, rng.uniform(0.1, 0.6))
    face, skin = (
        cv2.resize(picture[21:107, 21:107].astype(np.float32), (crop_px, crop_px), interpolation=cv2.INTER_AREA)
        for picture in (portrait[..., ::-1], skin_mask(portrait, (32, 32, 64, 64)))
    )
    time_s = np.arange(round(30 * seconds)) / 30
    ppg = pulse_wave(time_s * (rate_bpm or 0) / 60 + rng.uniform())
    frames = face * (1 - ppg[:, None, None, None] * skin.reshape(crop_px, crop_px, 1) * BLOOD_RGB)
    frames += 0.3 * rng.standard_normal(frames.shape, np.float32)
    labels = Labels(Signal(time_s, ppg, 1.0)) if rate_bpm else None
    path = folder / f"{seed}-{rate_bpm}-{seconds}-{crop_px}"
    return cache_frames(path, camera(frames, rng) if camera else frames, labels, bool(rate_bpm), **facts)


def face_videos(folder, rates_bpm, seconds, crop_px, first_seed=0, **options):
    return [
        face_video(folder, seed, bpm, seconds, crop_px, **options) for seed, bpm in enumerate(rates_bpm, first_seed)
    ]
