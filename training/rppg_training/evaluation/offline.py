"""The two published protocols, which take a rate from every clip or video whatever its quality."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rppg_edge.support.arrays import Floats
from rppg_training.datasets.cache import CachedRecording
from rppg_training.evaluation import windows
from rppg_training.evaluation.estimators import clip_rate_bpm, whole_video_rate_bpm
from rppg_training.evaluation.scores import VideoResult, Window

Predict = Callable[[CachedRecording, int, int], Floats]

CLIP_S = 30.0
_MIN_RUN_FRAMES = 32


def score_cached(predict: Predict, cached: CachedRecording, protocol: str) -> VideoResult:
    """`protocol` is "clips" or "whole-video"."""
    rate_hz = cached.frame_rate_hz

    def rates_bpm(pulse: Floats) -> tuple[float, float | None]:
        return clip_rate_bpm(pulse, rate_hz) if protocol == "clips" else (whole_video_rate_bpm(pulse, rate_hz), None)

    results, trace = [], None
    for time_s in _window_times(cached, protocol):
        reference = windows.reference_waveform(cached.labels, time_s)
        if reference is not None:
            reference_bpm, padded_bpm = rates_bpm(reference)
        elif (sensor_bpm := windows.sensor_rate_bpm(cached.labels, time_s)) is not None:
            reference_bpm = padded_bpm = sensor_bpm
        else:
            continue
        window = Window(float(time_s[0]), float(time_s[-1]) + 1 / rate_hz, reference_bpm)
        if (pulse := windows.predicted_waveform(_pulse_at(predict, cached, time_s))) is not None:
            ours_bpm, ours_padded_bpm = rates_bpm(pulse)
            window = replace(window, heart_rate_bpm=ours_bpm)
            if ours_padded_bpm is not None:
                window = replace(window, padded_heart_rate_bpm=ours_padded_bpm, padded_reference_bpm=padded_bpm)
            compared = windows.compare(window, pulse, reference, rate_hz)
            window, trace = compared.window, trace or compared
        results.append(window)
    return VideoResult(cached.dataset, cached.name, cached.subject, cached.groups, results, trace=trace)


def _window_times(cached: CachedRecording, protocol: str) -> list[Floats]:
    """Disjoint windows over the part of the video that has labels. Less than one clip counts as one."""
    reference, rate_hz = cached.labels.reference, cached.frame_rate_hz
    if reference is None:
        return []
    start_s = max(cached.span_s[0], float(reference.time_s[0]) - reference.max_gap_s / 2)
    stop_s = min(cached.span_s[1], float(reference.time_s[-1]) + reference.max_gap_s / 2)
    count = round((stop_s - start_s) * rate_hz)
    if count < windows.MIN_WINDOW_S * rate_hz:
        return []
    size = min(count, round(CLIP_S * rate_hz)) if protocol == "clips" else count
    return [start_s + np.arange(first, first + size) / rate_hz for first in range(0, count - size + 1, size)]


def _pulse_at(predict: Predict, cached: CachedRecording, time_s: Floats) -> Floats:
    """NaN where there was no face. Each unbroken run of frames is played from a fresh state."""
    pulse = np.full(len(time_s), np.nan)
    for start, stop in cached.runs:
        shift = round((cached.time_s[start] - time_s[0]) * cached.frame_rate_hz) - start
        first, last = max(start, -shift), min(stop, len(time_s) - shift)
        if last - first >= _MIN_RUN_FRAMES:
            part = predict(cached, first, last).astype(np.float64)
            pulse[first + shift : last + shift] = part - part.mean()
    return pulse
