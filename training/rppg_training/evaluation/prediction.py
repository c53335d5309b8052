"""A pulse for a range of cached frames, from a network or from an engine."""

from typing import TYPE_CHECKING

import numpy as np

from rppg_edge import Engine
from rppg_edge.support.arrays import Floats
from rppg_training.datasets.cache import CachedRecording
from rppg_training.evaluation.offline import CLIP_S

if TYPE_CHECKING:
    from rppg_training.networks.streaming import Network

_CONTEXT_S = 4.0


def predict_pulse(network: "Network", cached: CachedRecording, start: int, stop: int) -> Floats:
    """One forward pass for up to 30 s. A longer range runs in pieces with context, so that memory stays flat."""
    import torch

    step = network.spec.step_frames
    piece, context = (step * -(-round(seconds * cached.frame_rate_hz) // step) for seconds in (CLIP_S, _CONTEXT_S))
    device = next(network.parameters()).device
    modes = {module: module.training for module in network.modules()}
    network.eval()
    try:
        parts = []
        for first in range(start, stop, piece):
            last = min(first + piece, stop)
            low, high = max(first - context, start), min(last + context, stop)
            frames = _frames_then_last(cached, low, low + step * -(-(high - low) // step), high)
            with torch.no_grad():
                pulse = network(torch.from_numpy(frames)[None].to(device))[0]
            parts.append(pulse[first - low : last - low].float().cpu().numpy())
    finally:
        for module, training in modes.items():
            module.training = training
    return np.concatenate(parts)


def stream_pulse(engine: Engine, cached: CachedRecording, start: int, stop: int) -> Floats:
    """Play the frames from a fresh state, flush by repeating the last, and take the delay out."""
    step, delay = engine.manifest.spec.step_frames, engine.manifest.spec.delay_frames
    row = engine.open_row()
    try:
        steps = (_frames_then_last(cached, first, first + step, stop) for first in range(start, stop + delay, step))
        return np.concatenate([engine.step({row: frames})[row] for frames in steps])[delay : delay + stop - start]
    finally:
        engine.close_row(row)


def _frames_then_last(cached: CachedRecording, start: int, stop: int, end: int) -> Floats:
    """Frames `start` to `stop`, in which the one before `end` stands in for all from `end` on."""
    frames = cached.frames(min(start, end - 1), min(stop, end))
    return frames if stop <= end else frames[np.minimum(np.arange(stop - start), len(frames) - 1)]
