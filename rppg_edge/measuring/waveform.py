"""Every sample of the model's output, with whether a reading came to trust it."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rppg_edge.faces.face import Face
from rppg_edge.frames import Frame
from rppg_edge.measuring.measurement import Observer
from rppg_edge.monitor import Monitor
from rppg_edge.readings import Reading
from rppg_edge.support.arrays import Floats
from rppg_edge.vitals import policy

_SPARE_S = 2.0  # a reading comes each second, and covers whole steps


@dataclass(slots=True)
class Sample:
    time_s: float
    face_id: int
    pulse: float
    trusted: bool = False


class Waveform(Observer):
    """Holds each sample until no reading can reach back to it, then gives it to `write`."""

    def __init__(self, monitor: Monitor, write: Callable[[Sample], object]) -> None:
        spec = monitor.engine.manifest.spec
        self._interval_s = 1 / spec.frame_rate_hz
        self._hold_s = policy.LONGEST_WINDOW_S + (spec.delay_frames + spec.step_frames) * self._interval_s + _SPARE_S
        self._held: deque[Sample] = deque()
        self._write = write
        monitor.on_pulse = self._add

    def _add(self, face_id: int, times_s: Floats, values: Floats) -> None:
        self._held.extend(
            Sample(time_s, face_id, value) for time_s, value in zip(times_s.tolist(), values.tolist(), strict=True)
        )

    def on_reading(self, reading: Reading) -> None:
        if reading.pulse_times_s:
            first_s = reading.pulse_times_s[0]
            trusted = {round((time_s - first_s) / self._interval_s) for time_s in reading.pulse_times_s}
            for sample in self._held:
                if sample.face_id == reading.face_id and round((sample.time_s - first_s) / self._interval_s) in trusted:
                    sample.trusted = True

    def on_frame(self, frame: Frame, time_s: float, faces: Sequence[Face]) -> None:
        while self._held and abs(time_s - self._held[0].time_s) > self._hold_s:
            self._write(self._held.popleft())

    def close(self) -> None:
        while self._held:
            self._write(self._held.popleft())
