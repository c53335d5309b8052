"""Reads one face's vitals: the plain limits first, then the judge, and then what needs more than one window."""

from dataclasses import replace

import numpy as np

from rppg_edge.engines.manifest import Manifest
from rppg_edge.faces.face import Face
from rppg_edge.readings import Reading, Status
from rppg_edge.support.arrays import Flags, Floats
from rppg_edge.vitals import policy
from rppg_edge.vitals.gaps import parts_of
from rppg_edge.vitals.history import PulseHistory
from rppg_edge.vitals.judge import Verdict, judge
from rppg_edge.vitals.recent import Recent
from rppg_edge.vitals.slow import SlowVitals
from rppg_edge.vitals.window import Window

PREPARATIONS = 2


class VitalsReader:
    def __init__(self, manifest: Manifest, frame_size_px: tuple[int, int]) -> None:
        self._rate_hz = manifest.spec.frame_rate_hz
        self._recent, self._history = Recent(manifest, frame_size_px), PulseHistory(self._rate_hz)
        self._slow = SlowVitals(self._history, self._rate_hz)
        self._window: Window | None = None  # these two hold until another step comes
        self._verdict: Verdict | None = None

    def add_frames(self, crops: Floats, contexts: Floats, newest_s: float, seen: Flags) -> None:
        """Copies of the model's crops at HEAD_PX, (T, pixels, 3), and their contexts.

        `seen` (T,) is False for a sample that only stands in for a face out of sight. It counts as missing.
        """
        self._window = self._verdict = None
        self._recent.add_frames(crops, contexts, newest_s, seen)
        self._slow.add_motion(contexts, seen)

    def add_pulse(self, pulse: Floats) -> None:
        """The model's output."""
        self._window = self._verdict = None
        self._recent.add_pulse(pulse)

    def prepare(self) -> None:
        """Do the next of the `PREPARATIONS` for a reading, so that no one frame takes long. The first is lighter."""
        if self._window:
            self._verdict = self._verdict or judge(self._window)
        elif window := self._recent.window():
            self._window = window.worked_out()

    def read(self, face: Face, time_s: float) -> Reading:
        left_px, top_px = face.x_px - face.size_px / 2, face.y_px - face.size_px / 2
        box = round(left_px, 1), round(top_px, 1), round(face.size_px, 1), round(face.size_px, 1)
        picture = self._recent.picture(face.size_px)
        reading = Reading(face.face_id, time_s, picture.fault(policy.READABLE) or Status.WARMING_UP, box=box)
        if reading.status is not Status.WARMING_UP:
            return reading
        for _ in range(PREPARATIONS):
            self.prepare()
        if self._window and self._verdict:
            reading = self._with_verdict(reading, picture, self._window, self._verdict)
        elif self._recent.answered >= policy.LONGEST_WINDOW_S * self._rate_hz:  # the face is mostly out of sight
            reading = replace(reading, status=Status.TOO_MUCH_MOTION)
        return self._slow.added_to(reading, self._recent.newest_s)

    def _with_verdict(self, reading: Reading, picture: policy.Picture, window: Window, verdict: Verdict) -> Reading:
        status = picture.fault(policy.GOOD) if verdict.status is Status.NO_PULSE else None
        reading = replace(reading, status=status or verdict.status, confidence=round(verdict.confidence, 3))
        if not (rhythm := verdict.rhythm):
            return reading
        stop = parts_of(window.seen)[-1].stop  # what has been seen since a loss may yet grow long enough to count
        trusted = np.where(window.seen, rhythm.pulse, np.nan)[:stop]
        end_s = window.end_s - (len(window.seen) - stop) / self._rate_hz
        waveform = self._history.extend(trusted, end_s, rhythm.rate_bpm)
        self._slow.read_beats(window, rhythm)
        return replace(reading, heart_rate_bpm=round(rhythm.rate_bpm, 2), **vars(waveform))
