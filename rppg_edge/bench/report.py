"""The benchmark's figures, from what each camera's frames cost."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rppg_edge.bench.scene import FRAME_RATE_HZ
from rppg_edge.engines.manifest import StreamSpec
from rppg_edge.support.arrays import Floats

FORMAT_VERSION = 1
STAGES = ("decode", "detect", "track", "crop", "transfer", "engine", "vitals", "push", "end_to_end")
_QUEUE_S = 1.0  # a live source holds this much video, and drops what is older
_CAUGHT_UP_S = 2 / FRAME_RATE_HZ

FrameCosts = dict[str, float]  # seconds by stage, and counts of what came of the frame


@dataclass(frozen=True)
class Played:
    """One camera's run."""

    about: dict[str, Any]
    spec: StreamSpec
    frames: list[FrameCosts]  # as fast as they would go
    live: list[FrameCosts]  # at the camera's pace
    live_span: tuple[float, float]
    transfers_s: Floats | None
    start_up_s: float
    memory_mb: float | None
    shared_cpu_s: Floats  # of a shared engine's process, for all cameras, during `frames` and during `live`


def summarise(cameras: list[Played], engine_mb: float | None, side_by_side: bool) -> dict[str, Any]:
    """`engine_mb` is the memory of a shared engine's process."""
    first = cameras[0]
    frames = [frame for camera in cameras for frame in camera.frames]
    live = [frame for camera in cameras for frame in camera.live]
    stages = {stage: _stage(_column(frames, stage), len(frames)) for stage in STAGES}
    if first.transfers_s is not None and stages["engine"]:
        stages["transfer"] = _stage(np.resize(first.transfers_s, int(stages["engine"]["calls"])), len(frames))
    frames_per_s = len(frames) / max(_column(camera.frames, "end_to_end").sum() for camera in cameras)
    report = {
        "format_version": FORMAT_VERSION,
        **first.about,
        "frames": len(frames),
        "faces_tracked": float(_column(frames, "faces").mean()),
        "readings": int(_column(frames, "readings").sum()),
        "readings_with_rate": int(_column(frames, "rates").sum()),
        "stages": stages,
        "pulse_delay": _pulse_delay(frames, first.spec),
        "cpu_ms_per_frame": _mean_ms(frames, "cpu", first.shared_cpu_s[0]),
        "frames_per_s": float(frames_per_s),
        "streams_at_30_fps": int(frames_per_s // FRAME_RATE_HZ),
        "live": {
            "cpu_ms_per_frame": _mean_ms(live, "cpu", first.shared_cpu_s[1]),
            "idle_cpu_ms_per_frame": _mean_ms(live, "idle_cpu"),
        },
        "start_up_s": max(camera.start_up_s for camera in cameras),
        "peak_memory_mb": sum(filter(None, (engine_mb, *(camera.memory_mb for camera in cameras)))) or None,
    }
    if side_by_side:
        latencies_s = _column([frame for frame in live if frame["readings"]], "latency")
        report |= {
            "cameras": len(cameras),
            "cameras_kept_up": sum(kept_up(_column(camera.live, "latency")) for camera in cameras),
            "frame_to_reading": _percentiles(latencies_s) if latencies_s.size else None,
            "shared_engine": engine_mb is not None,
        }
    return report


def kept_up(latencies_s: Floats) -> bool:
    """Whether a camera would have lost no frame, and was not left with a backlog."""
    return bool(latencies_s.max() < _QUEUE_S and latencies_s[-FRAME_RATE_HZ:].min() < _CAUGHT_UP_S)


def _pulse_delay(frames: list[FrameCosts], spec: StreamSpec) -> dict[str, float] | None:
    """A frame waits for its step to fill and for the model's look-ahead, then for that step to be computed."""
    computing_s = _column([frame for frame in frames if "engine" in frame], "end_to_end")
    waiting_s = (spec.delay_frames + np.arange(spec.step_frames)) / spec.frame_rate_hz
    return _percentiles(computing_s[:, None] + waiting_s) if computing_s.size else None


def _stage(calls_s: Floats, frame_count: int) -> dict[str, float] | None:
    if not calls_s.size:
        return None
    return {"calls": len(calls_s), "ms_per_frame": 1000 * float(calls_s.sum()) / frame_count} | _percentiles(calls_s)


def _percentiles(values_s: Floats) -> dict[str, float]:
    return {f"p{rank}_ms": 1000 * float(np.percentile(values_s, rank)) for rank in (50, 95, 99)}


def _mean_ms(frames: list[FrameCosts], key: str, shared_s: float = 0.0) -> float:
    return 1000 * float(_column(frames, key).sum() + shared_s) / len(frames)


def _column(frames: list[FrameCosts], key: str) -> Floats:
    return np.array([frame[key] for frame in frames if key in frame], np.float64)
