"""What the runtime's tracker and sampler hand to the vitals, kept so that any model can read it many times."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rppg_edge import Face, Frame, Monitor, Reading, Status
from rppg_edge.engines.manifest import Manifest, StreamSpec
from rppg_edge.engines.rows import SeparateRowsEngine, Stream
from rppg_edge.support.arrays import Flags, Floats
from rppg_edge.support.files import atomic_path
from rppg_edge.vitals.reader import VitalsReader
from rppg_training.recipes.judge.happenings import Truth

_STEPS_PER_LEVEL = 250  # in 16 bits: far finer than a crop's noise
_SHORTEST_S = 5.0  # a first reading needs about this long


@dataclass(frozen=True)
class Tape:
    crops: Floats  # (T, pixels, 3)
    contexts: Floats
    seen: Flags
    end_s: float
    frame_size_px: tuple[int, int]
    crop_margin: float
    truth: Truth

    def save(self, path: Path) -> None:
        arrays = vars(self) | vars(self.truth) | {"crops": np.rint(self.crops * _STEPS_PER_LEVEL).astype(np.uint16)}
        del arrays["truth"]
        with atomic_path(path) as scratch, scratch.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)

    @classmethod
    def load(cls, path: Path) -> "Tape":
        with np.load(path) as file:
            truth = Truth(file["beats_s"], float(file["lamp_bpm"]), float(file["sway_bpm"]))
            crops, size_px = file["crops"] / np.float32(_STEPS_PER_LEVEL), tuple(file["frame_size_px"].tolist())
            return cls(
                crops, file["contexts"], file["seen"], float(file["end_s"]), size_px, float(file["crop_margin"]), truth
            )


def record(frames: Iterable[tuple[Frame, float]], truth: Truth, spec: StreamSpec) -> Tape | None:
    """Of the face that was followed longest. None if none was followed long enough to be read."""
    recorders: list[_Recorder] = []

    def make_reader(manifest: Manifest, frame_size_px: tuple[int, int]) -> VitalsReader:
        recorders.append(_Recorder(manifest, frame_size_px))
        return recorders[-1]

    with Monitor(engine=_SilentEngine(spec), max_faces=1) as monitor:
        monitor.make_reader = make_reader
        for frame, time_s in frames:
            monitor.push(frame, time_s)
    best = max(recorders, key=lambda recorder: len(recorder.steps), default=None)
    if best is None or len(best.steps) * spec.step_frames < _SHORTEST_S * spec.frame_rate_hz:
        return None
    crops, contexts, seen = (np.concatenate(parts) for parts in zip(*best.steps, strict=True))
    return Tape(crops, contexts, seen, best.end_s, best.frame_size_px, spec.crop_margin, truth)


class _Recorder(VitalsReader):
    def __init__(self, manifest: Manifest, frame_size_px: tuple[int, int]) -> None:
        self.steps: list[tuple[Floats, Floats, Flags]] = []
        self.frame_size_px, self.end_s = frame_size_px, 0.0

    def add_frames(self, crops: Floats, contexts: Floats, newest_s: float, seen: Flags) -> None:
        self.steps.append((crops.copy(), contexts.copy(), seen.copy()))
        self.end_s = newest_s

    def add_pulse(self, pulse: Floats) -> None:
        pass

    def prepare(self) -> None:
        pass

    def read(self, face: Face, time_s: float) -> Reading:
        return Reading(face.face_id, time_s, Status.WARMING_UP)


class _SilentEngine(SeparateRowsEngine):
    backend = "none"

    def __init__(self, spec: StreamSpec) -> None:
        super().__init__()
        self.manifest = Manifest("silent", spec)

    def _start_stream(self) -> Stream:
        return lambda frames: np.zeros(len(frames), np.float32)
