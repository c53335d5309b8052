"""One benchmark run. Each camera has a new process, so that start-up time and memory are the pipeline's alone."""

import itertools
import multiprocessing
import random
import time
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass
from multiprocessing.synchronize import Barrier
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import BrokenBarrierError
from typing import Any

import numpy as np

from rppg_edge.bench import machine
from rppg_edge.bench.power import PowerLog
from rppg_edge.bench.report import FrameCosts, Played, summarise
from rppg_edge.bench.scene import FRAME_RATE_HZ, LOOP_S, Scene, as_camera_gives
from rppg_edge.bench.stages import StageClock
from rppg_edge.engines.backends import GPU_BACKENDS
from rppg_edge.engines.base import Engine
from rppg_edge.engines.manifest import StreamSpec
from rppg_edge.engines.select import open_engine
from rppg_edge.engines.sharing import EngineServer, RemoteEngine, is_worth_sharing
from rppg_edge.errors import BackendError
from rppg_edge.frames import Frame
from rppg_edge.monitor import Monitor
from rppg_edge.support.arrays import Floats, Pixels

H264 = "h264"
_SLOW_LIMIT_S = 30.0  # a phase ends early once it has taken this long, beyond the time that its pace takes
_MOST_FACES_IN_A_VIDEO = 8
_TRANSFERS = 100
_POWER_PERIOD_S = 0.4

_Inputs = Iterator[tuple[Pixels | Frame, float, FrameCosts]]  # frame, time, and what it cost to get

_together: Barrier  # in a camera's process: where the cameras wait for each other between phases


@dataclass(frozen=True)
class Settings:
    scene: Scene
    model: str = "lite"
    backend: str = "auto"
    detector: str = "auto"
    input_format: str = H264  # or a pixel format, for frames straight from a camera
    seconds: float = 30.0  # of video, pushed as fast as it will go
    warm_up_s: float = 8.0  # of video: by then the faces are found and readings have rates
    live_s: float = 3.0  # of video at the camera's own pace, for power, idle CPU and latency
    video: Path | None = None  # played again and again in place of the scene
    cameras: int | None = None  # streams at once, arranged as the service arranges them


@dataclass(frozen=True)
class _Setup:
    """What is made ready for the cameras."""

    clip: Path
    stored_frames: Path | None
    engine_address: Path | None
    launched: float


def run_bench(settings: Settings) -> dict[str, Any]:
    """The report, as `rppg-edge bench --json` prints it. A script must call this under its `__main__` guard."""
    count, processes, power = settings.cameras or 1, multiprocessing.get_context("spawn"), PowerLog()
    together = processes.Barrier(count)
    with ExitStack() as stack:
        setup = _prepare(settings, Path(stack.enter_context(TemporaryDirectory())), stack)
        pool = stack.enter_context(ProcessPoolExecutor(count, processes, _join, (together,)))
        jobs = [pool.submit(_measure, settings, setup, index) for index in range(count)]
        while wait(jobs, _POWER_PERIOD_S).not_done:
            power.sample()
        # The failure that broke the barrier comes first.
        jobs.sort(key=lambda job: isinstance(job.exception(), BrokenBarrierError | None))
        if isinstance(jobs[0].exception(), BrokenExecutor):
            raise BackendError("a camera's process was killed, most likely for lack of memory; try a lighter run")
        played = [job.result() for job in jobs]
    engine_mb = machine.peak_memory_mb() if setup.engine_address else None
    report = summarise(played, engine_mb, side_by_side=settings.cameras is not None)
    report["live"]["power_w"] = power.mean_w(*played[0].live_span)
    return report


def _prepare(settings: Settings, folder: Path, stack: ExitStack) -> _Setup:
    clip, stored_frames, address, launched = settings.video or folder / "scene.mp4", None, None, time.time()
    if settings.cameras:
        engine = stack.enter_context(open_engine(settings.model, settings.backend))
        if is_worth_sharing(engine):
            address = folder / "engine"
            stack.enter_context(EngineServer(engine, address))
    opening_s = time.time() - launched
    if settings.input_format == H264 and not settings.video:
        settings.scene.write(clip)
    elif settings.input_format != H264 and settings.cameras:  # making frames would take the other cameras' CPU
        stored_frames = folder / "frames.npy"
        frames = (np.asarray(frame) for frame, _, _ in _made(settings, clip))
        first = next(frames)
        stored = np.lib.format.open_memmap(stored_frames, "w+", first.dtype, (LOOP_S * FRAME_RATE_HZ, *first.shape))
        for place, frame in zip(stored, itertools.chain([first], frames), strict=False):
            place[:] = frame
    return _Setup(clip, stored_frames, address, time.time() - opening_s)


def _join(together: Barrier) -> None:
    global _together
    _together = together


def _measure(settings: Settings, setup: _Setup, index: int) -> Played:
    clock = StageClock()
    max_faces = _MOST_FACES_IN_A_VIDEO if settings.video else max(4, settings.scene.faces)
    with ExitStack() as stack:
        stack.push(lambda failure, *_: _together.abort() if failure else None)
        address = setup.engine_address
        engine = stack.enter_context(
            RemoteEngine(address) if address else open_engine(settings.model, settings.backend)
        )
        monitor = Monitor(engine=engine, detector=settings.detector, max_faces=max_faces, timer=clock.time)
        stack.enter_context(monitor)
        start_up_s = time.time() - setup.launched
        inputs = _inputs(settings, setup)
        _play(monitor, clock, inputs, settings, settings.warm_up_s)
        _together.wait()
        engine_cpu_s = [_shared_cpu_s(engine)]
        frames = _play(monitor, clock, inputs, settings, settings.seconds)
        _together.wait()
        engine_cpu_s.append(_shared_cpu_s(engine))
        time.sleep(random.Random(index).random() if index else 0)  # real cameras do not keep step
        live_start = time.time()
        live = _play(monitor, clock, inputs, settings, settings.live_s, paced=True)
        live_span, memory_mb = (live_start, time.time()), machine.peak_memory_mb()
        _together.wait()
        engine_cpu_s.append(_shared_cpu_s(engine))

        manifest, on_gpu = engine.manifest, engine.backend in GPU_BACKENDS
        transfers_s = _transfers_s(manifest.spec, len(monitor.faces) or 1) if on_gpu and not index else None
        about = {
            "model": manifest.model,
            "random_weights": bool(manifest.provenance.get("random_weights")),
            "backend": engine.backend,
            "precision": manifest.precision,
            "detector": monitor.detector_name,
            "input": settings.video.name if settings.video and settings.input_format == H264 else settings.input_format,
            **_seen(settings, monitor, setup.clip),
            "machine": None if index else machine.describe(on_gpu),
        }
    return Played(
        about, manifest.spec, frames, live, live_span, transfers_s, start_up_s, memory_mb, np.diff(engine_cpu_s)
    )


def _shared_cpu_s(engine: Engine) -> float:
    return engine.cpu_s() if isinstance(engine, RemoteEngine) else 0.0


def _inputs(settings: Settings, setup: _Setup) -> _Inputs:
    if setup.stored_frames:
        frames = np.load(setup.stored_frames, mmap_mode="r")
        return ((np.asarray(frames[index % len(frames)]), index / FRAME_RATE_HZ, {}) for index in itertools.count())
    return _decoded(setup.clip) if settings.input_format == H264 else _made(settings, setup.clip)


def _made(settings: Settings, clip: Path) -> _Inputs:
    pictures = (
        ((frame.to_bgr(), time_s) for frame, time_s in _looped(clip)) if settings.video else settings.scene.frames()
    )
    for bgr, time_s in pictures:
        yield as_camera_gives(bgr[: len(bgr) // 2 * 2, : bgr.shape[1] // 2 * 2], settings.input_format), time_s, {}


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
) -> list[FrameCosts]:
    """For each frame, the seconds spent in each stage that ran, and what came of it."""
    pixel_format = "bgr" if settings.input_format == H264 else settings.input_format
    frames: list[FrameCosts] = []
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
                "latency": end_s - began_s - len(frames) / FRAME_RATE_HZ,  # if paced: since the frame was due
                "cpu": end_cpu_s - start_cpu_s + costs.get("cpu", 0),
                "faces": sum(face.visible for face in monitor.faces),
                "readings": len(readings),
                "rates": sum(reading.heart_rate_bpm is not None for reading in readings),
            }
        )
        if ("engine" in clock.spent_s or paced) and end_s - began_s > _SLOW_LIMIT_S + paced * seconds:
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
