"""Holds an engine to the answers that its model gave in PyTorch."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from rppg_edge.engines.base import Engine
from rppg_edge.engines.manifest import StreamSpec
from rppg_edge.errors import ModelError
from rppg_edge.support.arrays import Floats

# Of `pulse_error`. FP32's leaves room for the TF32 arithmetic that GPUs use for it by default.
TOLERANCES = {"fp32": 5e-3, "fp16": 5e-2}

_BEAT_FRAMES = 24


def check_stream(spec: StreamSpec, frame_count: int) -> Iterator[Floats]:
    """Steps of a noisy, face-like oval with a pulse.

    Stored models hold their answers to this stream, so it must NEVER change. It uses only integer arithmetic,
    which is the same in every NumPy and on every platform, and a last division that is exact.
    """
    side = spec.crop_px
    y, x = (np.indices((side, side, 1), dtype=np.int64)[:2] * 2 + 1) * 100 // side - 100
    skin = (x * x * 3 + y * y * 2 < 18_000) & ((np.abs(x) - 32) ** 2 + (y + 25) ** 2 * 3 > 250)
    still = np.where(skin, [190, 140, 115], [60, 70, 85]) * (512 - (x * x + y * y) // 160 + x // 4) // 2
    still += _noise(side, 0) * 8
    darkening = skin * still * np.array([3, 7, 5])
    for first in range(0, frame_count, spec.step_frames):
        levels = []
        for frame in range(first, first + spec.step_frames):
            phase = frame % _BEAT_FRAMES
            blood = min(phase * 2, _BEAT_FRAMES - phase) - 8  # rises quickly and falls slowly
            levels.append(still - darkening * blood // 12_000 + _noise(side, frame + 1))
        yield np.stack(levels).astype(np.float32) / np.float32(256)


def _noise(side: int, seed: int) -> NDArray[np.int64]:
    """Hashed integers from -128 to 127, (side, side, 3)."""
    size = side * side * 3
    mixed = np.arange(seed * size, (seed + 1) * size, dtype=np.uint64)
    for _ in range(3):
        mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed >> np.uint64(56)).astype(np.int64).reshape(side, side, 3) - 128


def play_check_stream(engine: Engine, frame_count: int) -> Floats:
    row = engine.open_row()
    try:
        return np.concatenate([engine.step({row: x})[row] for x in check_stream(engine.manifest.spec, frame_count)])
    finally:
        engine.close_row(row)


def pulse_error(pulse: Floats, expected: Floats | Sequence[float]) -> float:
    """The RMS difference over the expected pulse's standard deviation; infinite if either is not finite.

    A barely trained network answers with little but an offset, so a tenth of that is the least it is measured by.
    """
    truth = np.asarray(expected, np.float64)
    if not (np.isfinite(pulse).all() and np.isfinite(truth).all()):
        return np.inf
    return float(np.sqrt(np.mean(np.square(pulse - truth))) / max(truth.std(), abs(truth.mean()) / 10, 1e-12))


def check_engine(engine: Engine, tolerance: float | None = None) -> float:
    """Return the engine's `pulse_error` on the check stream, or raise ModelError if it is past the tolerance."""
    manifest = engine.manifest
    if not manifest.known_pulse:
        raise ModelError(f"{manifest.model} has no known answers to check; make the model with `rppg-edge export`")
    tolerance = TOLERANCES[manifest.precision] if tolerance is None else tolerance
    count = len(manifest.known_pulse)
    error = pulse_error(play_check_stream(engine, count)[:count], manifest.known_pulse)
    if error > tolerance:
        raise ModelError(
            f"{manifest.model} gives wrong answers on {engine.backend} (error {error:.2g}, limit {tolerance:.2g}); "
            "use another backend, or export it again in fp32"
        )
    return error
