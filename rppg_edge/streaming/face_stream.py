"""One tracked face on its way through an engine."""

import math
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rppg_edge.engines.base import Engine
from rppg_edge.faces.face import Face
from rppg_edge.readings import Reading, Status
from rppg_edge.sampling.base import Crop
from rppg_edge.streaming.crops import mixed, small_copies, stacked
from rppg_edge.streaming.resampling import Bridge
from rppg_edge.support.arrays import Floats
from rppg_edge.vitals import policy
from rppg_edge.vitals.reader import PREPARATIONS, VitalsReader

READING_PERIOD_S = 1.0
_READING_WORK_S = 0.08  # a reading is prepared on the two frames before its own, at 30 fps
_APART_S, _TURNS = 2 / 30, 8  # between the readings of faces that come together
EARLY_S = 0.002  # timestamps are rounded, so work may fall due a hair after the frame that should carry it
_BLANKING = (Status.TOO_DARK, Status.OVEREXPOSED)  # a face that is all black or white does not change either

PulseListener = Callable[[int, Floats, Floats], None]  # takes a face's id, times in seconds, and the model's output


class Look(NamedTuple):
    """What one frame shows of a face."""

    crop: Crop
    context: Floats

    def towards(self, other: "Look", share: float) -> "Look":
        return Look(mixed(self.crop, other.crop, share), mixed(self.context, other.context, share))


def first_due_s(time_s: float, others: Collection["FaceStream"]) -> float:
    """When a new face is first read: a little later if the others are read then, so that no frame carries them all."""

    def clashes(due_s: float) -> int:
        return sum(abs(math.remainder(due_s - other.due_s, READING_PERIOD_S)) < _APART_S - EARLY_S for other in others)

    return min((time_s + READING_PERIOD_S + turn * _APART_S for turn in range(_TURNS)), key=clashes)


class FaceStream:
    def __init__(
        self,
        engine: Engine,
        face: Face,
        time_s: float,
        due_s: float,
        origin_s: float,
        make_reader: Callable[[], VitalsReader],
    ) -> None:
        """Streams that share `origin_s` fill their steps together, so that one engine call serves them all."""
        self.face = face
        self.is_stalled = False  # its picture has stopped changing, which is a gap in its frames
        self.first_s = self.read_s = time_s
        self.due_s = due_s
        self.gives_way_s = time_s + policy.PATIENCE_S  # from when another face may have its place
        self._engine, self._spec, self._origin_s = engine, engine.manifest.spec, origin_s
        self._make_reader = make_reader
        self._preparations = 0
        self._step_s = time_s  # when the next step will have its frames
        self._bridge: Bridge[Look] = Bridge(self._spec.frame_rate_hz, origin_s, Look.towards)
        self._start()

    def _start(self) -> None:
        self.row = self._engine.open_row()
        self.reader = self._make_reader()
        self._waiting: list[tuple[float, Look, bool]] = []  # as the bridge gives them
        self._newest: Look | None = None
        self._unanswered_s = [math.inf] * self._spec.delay_frames  # the times of the model's next outputs

    def add(self, look: Look, time_s: float) -> None:
        """Take a frame that shows the face."""
        if self._newest is not None and not self._bridge.reaches(time_s):
            self.close()
            self._start()
        step_frames, rate_hz = self._spec.step_frames, self._spec.frame_rate_hz
        for sample in self._bridge.push(look, time_s):
            if self._newest is not None or self._begins_step(sample[0]):
                self._waiting.append(sample)
                sample_s, self._newest, _ = sample
                self._step_s = sample_s + (-len(self._waiting) % step_frames or step_frames) / rate_hz

    def _begins_step(self, time_s: float) -> bool:
        return round((time_s - self._origin_s) * self._spec.frame_rate_hz) % self._spec.step_frames == 0

    @property
    def has_step(self) -> bool:
        return len(self._waiting) >= self._spec.step_frames

    def is_busy_at(self, time_s: float) -> bool:
        """Whether a frame at this time is likely to run the model, or to work on a reading."""
        return len(self._waiting) + 1 >= self._spec.step_frames or time_s >= self.due_s - _READING_WORK_S

    def wants_preparing(self, time_s: float, interval_s: float) -> bool:
        """Whether the model has taken its last step before the next reading, if frames keep their interval."""
        if self._preparations >= PREPARATIONS or self._step_s <= self.due_s - EARLY_S:
            return False
        reading_s = time_s + interval_s * math.ceil((self.due_s - EARLY_S - time_s) / interval_s)
        return self.face.visible and not self.is_stalled and self._step_s > reading_s + EARLY_S

    def prepare(self) -> None:
        """Do this frame's share of the next reading's work, so that no one frame takes long."""
        self._preparations += 1
        self.reader.prepare()

    def take_step(self) -> Crop:
        step_frames = self._spec.step_frames
        times_s, looks, seen = zip(*self._waiting[:step_frames], strict=True)
        del self._waiting[:step_frames]
        self._unanswered_s += times_s
        crops = stacked([look.crop for look in looks])
        if real := step_frames - times_s.count(math.inf):
            contexts = np.array([look.context for look in looks[:real]])
            self.reader.add_frames(small_copies(crops)[:real], contexts, times_s[real - 1], np.array(seen[:real]))
        return crops

    def add_pulse(self, pulse: Floats, listener: PulseListener | None) -> None:
        """Take the model's answer to a step."""
        self.reader.add_pulse(pulse)
        if listener:
            times_s = np.array(self._unanswered_s[: len(pulse)])
            if (real := np.isfinite(times_s)).any():
                listener(self.face.face_id, times_s[real], pulse[real])
        del self._unanswered_s[: len(pulse)]

    def pad(self) -> None:
        """Repeat the last frame until the model has answered for it."""
        if self._newest is not None:
            delay = self._spec.delay_frames
            count = delay + -(len(self._waiting) + delay) % self._spec.step_frames
            self._waiting += [(math.inf, self._newest, False)] * count

    def read(self, time_s: float, fault: Status | None) -> Reading:
        self.read_s = time_s
        self.due_s += READING_PERIOD_S * max(1, (time_s - self.due_s) // READING_PERIOD_S + 1)
        self._preparations = 0
        return replace(self._read(time_s, fault), box_id=self.face.box_id)

    def _read(self, time_s: float, fault: Status | None) -> Reading:
        if not self.face.visible:
            return Reading(self.face.face_id, time_s, Status.NO_FACE)
        if fault and fault is not Status.FROZEN_PICTURE:
            return Reading(self.face.face_id, time_s, fault)
        reading = self.reader.read(self.face, time_s)
        if self.is_stalled and reading.status not in _BLANKING:
            return Reading(self.face.face_id, time_s, fault or Status.NO_PULSE, box=reading.box)
        if reading.status is Status.OK:
            self.gives_way_s = time_s + policy.PATIENCE_ONCE_READ_S
        return reading

    def close(self) -> None:
        self._engine.close_row(self.row)
