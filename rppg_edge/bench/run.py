"""One benchmark run. It happens in a new process, so that start-up time and memory are the pipeline's alone."""

import itertools
import multiprocessing
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from rppg_edge.bench import machine
from rppg_edge.bench.power import PowerLog
from rppg_edge.bench.scene import FRAME_RATE_HZ, Scene, as_camera_gives
from rppg_edge.bench.stages import StageClock
from rppg_edge.engines.backends import GPU_BACKENDS
from rppg_edge.engines.manifest import StreamSpec
from rppg_edge.faces.detectors.threads import opencv_on_this_thread
from rppg_edge.frames import Frame
from rppg_edge.monitor import Monitor
from rppg_edge.support.arrays import Floats, Pixels

FORMAT_VERSION = 1
H264 = "h264"
STAGES = ("decode", "detect", "track", "crop", "transfer", "engine", "vitals", "push", "end_to_end")
_SLOW_LIMIT_S = 30.0  # a phase ends early, at a step of the model, once it has taken this long
_MOST_FACES_IN_A_VIDEO = 8
_TRANSFERS = 100
_POWER_PERIOD_S = 0.4

_Inputs = Iterator[tuple[Pixels | Frame, float, dict[str, float]]]  # frame, time, and what it cost to get


@dataclass(frozen=True)
class Settings:
    scene: Scene
    model: str = "lite"
    backend: str = "auto"
    detector: str = "auto"
    input_format: str = H264  # or a pixel format, for frames straight from a camera
    seconds: float = 30.0  # of video, pushed as fast as it will go
    warm_up_s: float = 8.0  # of video: by then the faces are found and readings have rates
    live_s: float = 3.0  # of video at the camera's own pace, for power and idle CPU
    video: Path | None = None  # played again and again in place of the scene


def run_bench(settings: Settings) -> dict[str, Any]:
    """The report, as `rppg-edge bench --json` prints it. A script must call this under its `__main__` guard."""
    with TemporaryDirectory() as folder, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        clip = settings.video or Path(folder) / "scene.mp4"
        if settings.input_format == H264 and not settings.video:
            settings.scene.write(clip)
        power = PowerLog()
        job = pool.submit(_measure, settings, clip, time.time())
        while not wait([job], _POWER_PERIOD_S).done:
            power.sample()
        report, live_span = job.result()
    report["live"]["power_w"] = power.mean_w(*live_span)
    return report


def _measure(settings: Settings, clip: Path, launched: float) -> tuple[dict[str, Any], tuple[float, float]]:
    clock = StageClock()
    max_faces = _MOST_FACES_IN_A_VIDEO if settings.video else max(4, settings.scene.faces)
    with Monitor(settings.model, settings.backend, settings.detector, max_faces, timer=clock.time) as monitor:
        start_up_s = time.time() - launched
        inputs = _inputs(settings, clip)
        _play(monitor, clock, inputs, settings, settings.warm_up_s)
        frames = _play(monitor, clock, inputs, settings, settings.seconds)
        live_start = time.time()
        live = _play(monitor, clock, inputs, settings, settings.live_s, paced=True)
        live_span = live_start, time.time()
        memory_mb = machine.peak_memory_mb()

        manifest, backend = monitor.engine.manifest, monitor.engine.backend
        stages: dict[str, Any] = {stage: _stage(_column(frames, stage), len(frames)) for stage in STAGES}
        on_gpu = backend in GPU_BACKENDS
        if on_gpu and stages["engine"]:
            calls = np.resize(_transfers_s(manifest.spec, len(monitor.faces) or 1), stages["engine"]["calls"])
            stages["transfer"] = _stage(calls, len(frames))
        frames_per_s = len(frames) / _column(frames, "end_to_end").sum()
        report = {
            "format_version": FORMAT_VERSION,
            "model": manifest.model,
            "random_weights": bool(manifest.provenance.get("random_weights")),
            "backend": backend,
            "precision": manifest.precision,
            "detector": monitor.detector_name,
            "input": settings.video.name if settings.video and settings.input_format == H264 else settings.input_format,
            **_seen(settings, monitor, clip),
            "frames": len(frames),
            "faces_tracked": float(_column(frames, "faces").mean()),
            "readings": int(_column(frames, "readings").sum()),
            "readings_with_rate": int(_column(frames, "rates").sum()),
            "stages": stages,
            "pulse_delay": _pulse_delay(frames, manifest.spec),
            "cpu_ms_per_frame": _mean_ms(frames, "cpu"),
            "frames_per_s": float(frames_per_s),
            "streams_at_30_fps": int(frames_per_s // FRAME_RATE_HZ),
            "live": {"cpu_ms_per_frame": _mean_ms(live, "cpu"), "idle_cpu_ms_per_frame": _mean_ms(live, "idle_cpu")},
            "start_up_s": start_up_s,
            "peak_memory_mb": memory_mb,
            "machine": machine.describe(on_gpu),
        }
    return report, live_span


def _inputs(settings: Settings, clip: Path) -> _Inputs:
    if settings.input_format == H264:
        return _decoded(clip)
    pictures = (
        ((frame.to_bgr(), time_s) for frame, time_s in _looped(clip)) if settings.video else settings.scene.frames()
    )
    return _converted(pictures, settings.input_format)


def _converted(pictures: Iterator[tuple[Pixels, float]], pixel_format: str) -> _Inputs:
    while True:
        with opencv_on_this_thread():  # its workers would spin on into the timed part
            bgr, time_s = next(pictures)
            frame = as_camera_gives(bgr[: len(bgr) // 2 * 2, : bgr.shape[1] // 2 * 2], pixel_format)
        yield frame, time_s, {}


def _decoded(clip: Path) -> _Inputs:
    start_s, start_cpu_s = time.perf_counter(), time.process_time()
    for frame, time_s in _looped(clip):
        yield frame, time_s, {"decode": time.perf_counter() - start_s, "cpu": time.process_time() - start_cpu_s}
        start_s, start_cpu_s = time.perf_counter(), time.process_time()


def _looped(clip: Path) -> Iterator[tuple[Frame, float]]:
    from rppg_edge.sources.video import VideoFile

    offset_s = time_s = 0.0
    while True:
        with VideoFile(clip, read_ahead=False) as source:  # frame by frame, as from a camera
            for frame, time_s in source:
                yield frame, offset_s + time_s
        offset_s += time_s + 1 / FRAME_RATE_HZ


def _seen(settings: Settings, monitor: Monitor, clip: Path) -> dict[str, int]:
    """The frame's size, and the number and size of its faces."""
    scene = settings.scene
    if not settings.video:
        return {"width": scene.width, "height": scene.height, "faces": scene.faces, "face_px": scene.drawn_face_px}
    frame, _ = next(_looped(clip))
    face_px = round(max((face.size_px for face in monitor.faces), default=0))
    return {"width": frame.width, "height": frame.height, "faces": len(monitor.faces), "face_px": face_px}


def _play(
    monitor: Monitor, clock: StageClock, inputs: _Inputs, settings: Settings, seconds: float, paced: bool = False
) -> list[dict[str, float]]:
    """For each frame, the seconds spent in each stage that ran, and what came of it."""
    pixel_format = "bgr" if settings.input_format == H264 else settings.input_format
    frames: list[dict[str, float]] = []
    began_s = time.perf_counter()
    for frame, time_s, costs in itertools.islice(inputs, max(1, round(seconds * FRAME_RATE_HZ))):
        clock.spent_s.clear()
        start_cpu_s, start_s = time.process_time(), time.perf_counter()
        readings = monitor.push(frame, time_s, pixel_format)
        end_s, end_cpu_s = time.perf_counter(), time.process_time()
        if paced:
            time.sleep(max(0, began_s + (len(frames) + 1) / FRAME_RATE_HZ - end_s))
        frames.append(
            {
                "idle_cpu": time.process_time() - end_cpu_s,
                **costs,
                **clock.spent_s,
                "push": end_s - start_s,
                "end_to_end": end_s - start_s + costs.get("decode", 0),
                "cpu": end_cpu_s - start_cpu_s + costs.get("cpu", 0),
                "faces": sum(face.visible for face in monitor.faces),
                "readings": len(readings),
                "rates": sum(reading.heart_rate_bpm is not None for reading in readings),
            }
        )
        if "engine" in clock.spent_s and end_s - began_s > _SLOW_LIMIT_S:
            break
    return frames


def _transfers_s(spec: StreamSpec, faces: int) -> Floats:
    """Times one step's trip to the GPU and back alone, because an engine's own copies overlap its work."""
    from rppg_edge.engines.cuda.device import Gpu

    crops = np.ones((faces, *spec.step_shape), np.float32).view(np.uint8).ravel()
    gpu, times_s = Gpu(), []
    try:
        with gpu.current():
            pinned, address = gpu.allocate_pinned(crops.size), gpu.allocate(crops.size)
            for _ in range(2 * _TRANSFERS):
                start_s = time.perf_counter()
                pinned[:] = crops
                gpu.copy(address, pinned.ctypes.data, crops.size)
                gpu.copy(pinned.ctypes.data, address, 4 * faces * spec.step_frames)
                gpu.synchronize()
                times_s.append(time.perf_counter() - start_s)
    finally:
        gpu.close()
    return np.array(times_s[_TRANSFERS:])


def _pulse_delay(frames: list[dict[str, float]], spec: StreamSpec) -> dict[str, float] | None:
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


def _mean_ms(frames: list[dict[str, float]], key: str) -> float:
    return 1000 * float(_column(frames, key).mean())


def _column(frames: list[dict[str, float]], key: str) -> Floats:
    return np.array([frame[key] for frame in frames if key in frame], np.float64)
