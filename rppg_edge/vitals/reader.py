"""Keeps what one face's stream has shown lately, and reads vitals from it."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from rppg_edge.engines.manifest import Manifest
from rppg_edge.faces.face import Face
from rppg_edge.readings import Reading, Status
from rppg_edge.support.arrays import Flags, Floats, median
from rppg_edge.vitals import policy
from rppg_edge.vitals.beats import find_beats
from rppg_edge.vitals.context import CELLS, CONTEXT_SIZE, FRAME_INTERVAL, GRID, POSE, SHOULDERS
from rppg_edge.vitals.disturbances import Disturbances
from rppg_edge.vitals.evidence import skin_weights
from rppg_edge.vitals.gaps import parts_of, usable
from rppg_edge.vitals.history import PulseHistory
from rppg_edge.vitals.hrv import Hrv, estimate_hrv
from rppg_edge.vitals.known_rate import KnownRate
from rppg_edge.vitals.lamps import HEAD_PX, follows_light
from rppg_edge.vitals.lift import estimate_lift_bpm
from rppg_edge.vitals.respiration import estimate_respiration_bpm, is_alias
from rppg_edge.vitals.rhythm import Rhythm
from rppg_edge.vitals.trace import Trace
from rppg_edge.vitals.trust import Verdict, clear_rate_bpm, judge

_FEWEST_BACKGROUND_CELLS = 6
_SLOW_PERIOD_S = 3.5  # vitals that span a minute need no new estimate each second


class _Window(NamedTuple):
    pulse: Floats
    seen: Flags
    end_s: float
    disturbances: Disturbances


class VitalsReader:
    def __init__(self, manifest: Manifest, frame_size_px: tuple[int, int]) -> None:
        self._spec = spec = manifest.spec
        self._rate_hz = spec.frame_rate_hz
        self._calibration = manifest.calibration
        self._window = round(policy.LONGEST_WINDOW_S * self._rate_hz)
        kept = self._window + spec.delay_frames + 2 * spec.step_frames
        self._context, self._skin_rgb, self._pulse = Trace(kept, CONTEXT_SIZE), Trace(kept, 3), Trace(kept)
        self._head = Trace(kept, HEAD_PX**2, 3)
        self._minute = round(policy.BREATHING_LONGEST_S * self._rate_hz)
        self._motion, self._seen = Trace(self._minute, SHOULDERS.stop), Trace(self._minute)
        self._weights = skin_weights(spec.crop_px, spec.crop_margin)
        self._crop: Floats | None = None
        self._newest_s = 0.0
        self._history, self._rhythm = PulseHistory(self._rate_hz), Rhythm(self._rate_hz)
        self._cleared_bpm: float | None = None
        self._prepared_bpm: float | None = None
        self._cleared_s = self._prepared_s = self._barren_s = -np.inf
        self._known = KnownRate()
        self._hrv: Hrv | None = None
        self._beats_breathing_bpm: float | None = None
        self._lift_bpm: float | None = None
        self._beats_s = self._lift_s = -np.inf  # when those were estimated
        rows, columns = np.indices(GRID).reshape(2, -1) + 0.5
        self._cells_px = np.stack([columns * frame_size_px[0] / GRID[1], rows * frame_size_px[1] / GRID[0]], 1)

    def add_frames(self, crops: Floats, contexts: Floats, newest_s: float, seen: Flags | None = None) -> None:
        """Crops (T, pixels, 3) and their contexts, as they go to the model.

        `seen` (T,) is False for a sample that only stands in for a face out of sight. It counts as missing.
        """
        self._seen.extend(np.ones(len(crops)) if seen is None else seen.astype(np.float32))
        self._context.extend(contexts)
        self._motion.extend(contexts[:, : SHOULDERS.stop])
        self._skin_rgb.extend(self._weights @ crops)
        self._head.extend(_shrunk(crops, self._spec.crop_px))
        self._crop, self._newest_s = crops[-1], newest_s

    def add_pulse(self, pulse: Floats) -> None:
        """The model's output. What lies past the last frame, when a stream is flushed, is dropped."""
        self._pulse.extend(pulse[: self._context.total + self._spec.delay_frames - self._pulse.total])

    def read(self, face: Face, time_s: float) -> Reading:
        left_px, top_px = face.x_px - face.size_px / 2, face.y_px - face.size_px / 2
        box = round(left_px, 1), round(top_px, 1), round(face.size_px, 1), round(face.size_px, 1)
        reading = Reading(face.face_id, time_s, Status.WARMING_UP, box=box)
        if face.size_px < policy.SMALLEST_FACE_PX:
            return replace(reading, status=Status.FACE_TOO_SMALL)
        if status := self._exposure_fault(policy.DARK_LEVEL, policy.CLIPPED_SHARE):
            return replace(reading, status=status)
        if self._pulse.total - self._spec.delay_frames < policy.SHORTEST_WINDOW_S * self._rate_hz:
            return reading
        return self._with_lift(self._with_pulse(reading))

    def prepare(self) -> None:
        """Run the guards just ahead of a reading, which then has half the work. What they refuse, it judges afresh."""
        if not self._is_barren and (window := self._latest_window()):
            self._prepared_bpm = clear_rate_bpm(window.pulse, window.disturbances, self._cleared_at(window.end_s))
            self._prepared_s = window.end_s

    def _latest_window(self) -> _Window | None:
        known = self._pulse.total - self._spec.delay_frames
        if known < policy.SHORTEST_WINDOW_S * self._rate_hz:
            return None
        count, behind = min(known, self._window), self._context.total - known
        seen = usable(self._seen.latest(count + behind) > 0, self._rate_hz)[:count]
        if seen.sum() < policy.SHORTEST_WINDOW_S * self._rate_hz:
            return None
        pulse, end_s = self._pulse.latest(count).astype(np.float64), self._newest_s - behind / self._rate_hz
        return _Window(pulse, seen, end_s, self._disturbances(count, behind, seen))

    @property
    def _is_barren(self) -> bool:
        """Whether the guards have just found nothing, in a window that had no pulse either."""
        return self._newest_s - self._barren_s < policy.CLEARED_S

    def _judge(self, window: _Window) -> Verdict:
        """Spares the guards, which are most of the work, where they have just been run."""
        pulse, seen, end_s, disturbances = window
        prepared_bpm = self._prepared_bpm if end_s - self._prepared_s < policy.PREPARED_S else None
        cleared_bpm = prepared_bpm or self._cleared_at(end_s)
        arguments = pulse, disturbances, self._calibration, cleared_bpm, self._known.at(end_s)
        if self._is_barren and (glance := judge(*arguments, guards=False)).confidence < policy.BARREN_CONFIDENCE:
            return glance
        verdict = judge(*arguments)
        if (verdict.guarded or prepared_bpm) and seen.sum() == self._window:
            if verdict.status is Status.OK:
                self._cleared_bpm, self._cleared_s = verdict.peak_bpm, end_s
            elif verdict.status is Status.NO_PULSE and 0 < verdict.confidence < policy.BARREN_CONFIDENCE:
                self._barren_s = self._newest_s
        return verdict

    def _cleared_at(self, end_s: float) -> float | None:
        return self._cleared_bpm if end_s - self._cleared_s < policy.CLEARED_S else None

    def _with_pulse(self, reading: Reading) -> Reading:
        if not (window := self._latest_window()):
            warming_up = self._pulse.total - self._spec.delay_frames < self._window
            return reading if warming_up else replace(reading, status=Status.TOO_MUCH_MOTION)
        pulse, seen, end_s, disturbances = window
        count, verdict = len(pulse), self._judge(window)
        self._known.note(end_s, verdict.heart_rate_bpm, verdict.stands_alone)
        status = verdict.status
        if verdict.pulse is not None and verdict.skin_rgb is not None:
            part = max(parts_of(seen), key=lambda part: part.stop - part.start)
            part_end_s = end_s - (count - part.stop) / self._rate_hz
            if self._rhythm.is_irregular(verdict.pulse[part], verdict.skin_rgb[part], verdict.peak_bpm, part_end_s):
                return replace(reading, status=Status.IRREGULAR_RHYTHM)
        reading = replace(reading, status=status, confidence=round(verdict.confidence, 3))
        if verdict.pulse is None or status is not Status.OK:
            if status in (Status.OUT_OF_RANGE, Status.IRREGULAR_RHYTHM):
                return reading
            status = disturbances.blame() or status
            if status is Status.NO_PULSE:
                status = self._exposure_fault(policy.DIM_LEVEL, policy.GLARE_SHARE) or status
            return replace(reading, status=status)

        stop = parts_of(seen)[-1].stop  # what has been seen since a loss may yet grow long enough to count
        trusted = np.where(seen, verdict.pulse, np.nan)[:stop]
        waveform = self._history.extend(trusted, end_s - (count - stop) / self._rate_hz, verdict.heart_rate_bpm)
        if end_s - self._beats_s >= _SLOW_PERIOD_S:
            self._beats_s = end_s
            self._read_beats(verdict.heart_rate_bpm, disturbances)
        return replace(
            reading,
            heart_rate_bpm=round(verdict.heart_rate_bpm, 2),
            respiration_bpm=_tenths(self._beats_breathing_bpm),
            rmssd_ms=_tenths(self._hrv.rmssd_ms if self._hrv else None),
            sdnn_ms=_tenths(self._hrv.sdnn_ms if self._hrv else None),
            **vars(waveform),
        )

    def _read_beats(self, heart_rate_bpm: float, disturbances: Disturbances) -> None:
        pulse = self._history.pulse
        self._hrv = self._beats_breathing_bpm = None
        if np.isfinite(pulse).sum() < min(policy.HRV_SHORTEST_S, policy.BREATHING_SHORTEST_S) * self._rate_hz:
            self._beats_s = -np.inf  # so that the first estimate comes as soon as it can
            return
        beats_s = find_beats(pulse, self._rate_hz, heart_rate_bpm)
        breathing_bpm = estimate_respiration_bpm(pulse, self._rate_hz, beats_s)
        if breathing_bpm:
            mean_bpm = 60 / _typical(np.diff(beats_s))
            frame_rate_hz = 1 / max(_typical(self._context.latest(self._window)[:, FRAME_INTERVAL]), 1e-3)
            if is_alias(breathing_bpm, mean_bpm, frame_rate_hz):
                breathing_bpm = None
            elif disturbances.explains_breathing(breathing_bpm, mean_bpm):
                return  # what moves the beats in rhythm swells HRV too
        self._hrv, self._beats_breathing_bpm = estimate_hrv(pulse, self._rate_hz, beats_s), breathing_bpm

    def _with_lift(self, reading: Reading) -> Reading:
        """Motion shows breathing more directly than the beats do, and goes on showing it while the pulse is lost."""
        too_soon = self._motion.total < policy.BREATHING_SHORTEST_S * self._rate_hz
        if too_soon or self._newest_s - self._history.end_s > policy.LAST_PULSE_S:
            return reading
        if self._newest_s - self._lift_s >= _SLOW_PERIOD_S:
            motion = self._motion.latest(self._minute).T
            head = motion[:2, None] / motion[POSE][2].mean()
            positions = np.concatenate([head, motion[SHOULDERS].reshape(2, -1, motion.shape[1])], axis=1)
            self._lift_s = self._newest_s
            self._lift_bpm = estimate_lift_bpm(positions, self._seen.latest(self._minute) > 0, self._rate_hz)
        return replace(reading, respiration_bpm=_tenths(self._lift_bpm)) if self._lift_bpm else reading

    def _exposure_fault(self, least_level: float, most_clipped_share: float) -> Status | None:
        if self._crop is None:
            return None
        green = self._crop[:, 1]
        if self._weights @ green < least_level:
            return Status.TOO_DARK
        return Status.OVEREXPOSED if self._weights @ (green > policy.CLIPPED_LEVEL) > most_clipped_share else None

    def _disturbances(self, count: int, behind: int, seen: Flags) -> Disturbances:
        context = self._context.latest(count, behind)
        pose = context[:, POSE].T.astype(np.float64)
        x_px, y_px, size_px, _ = pose.mean(1)
        motion = pose * np.array([[1 / size_px], [1 / size_px], [0.5 / size_px], [0.5]])
        # The head is taller than the face's box, and the neck is below it.
        distance = np.hypot(*((self._cells_px - (x_px, y_px + 0.1 * size_px)) / (size_px, 1.4 * size_px)).T)
        far = distance >= min(0.9, np.sort(distance)[-_FEWEST_BACKGROUND_CELLS])
        cells = context[:, CELLS].reshape(count, -1, 3)
        background = cells.take(np.flatnonzero(far & follows_light(cells[::8].mean(0))), axis=1).transpose(1, 0, 2)
        skin_rgb, head = self._skin_rgb.latest(count, behind).astype(np.float64), self._head.latest(count, behind)
        return Disturbances(motion, background, skin_rgb, self._rate_hz, seen, head, self._spec.crop_margin)


def _shrunk(crops: Floats, crop_px: int) -> Floats:
    """(T, HEAD_PX ** 2, 3). Area means are quick only by a whole factor."""
    if crop_px == HEAD_PX:
        return crops
    doubled = (cv2.resize(crop.reshape(crop_px, crop_px, 3), (2 * HEAD_PX, 2 * HEAD_PX)) for crop in crops)
    small = [cv2.resize(picture, (HEAD_PX, HEAD_PX), interpolation=cv2.INTER_AREA) for picture in doubled]
    return np.array(small, np.float32).reshape(len(crops), -1, 3)


def _typical(intervals_s: Floats) -> float:
    """The mean of those that span no gap: a median alone would be off wherever times are rounded."""
    return float(intervals_s[intervals_s <= 1.6 * median(intervals_s)].mean())


def _tenths(value: float | None) -> float | None:
    return None if value is None else round(value, 1)
