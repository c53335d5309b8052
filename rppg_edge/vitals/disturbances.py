"""Rhythms in the head's motion and in the light that could pass for a pulse, or for breathing."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rppg_edge.readings import Status
from rppg_edge.support.arrays import Flags, Floats, median
from rppg_edge.vitals import policy
from rppg_edge.vitals.lamps import lights_head, lights_most_cells
from rppg_edge.vitals.spectrum import BAND_BPM, Spectrum
from rppg_edge.vitals.tones import ToneMeter, tones_of


@dataclass(frozen=True)
class Disturbances:
    """What a window shows besides the model's output."""

    motion: Floats  # (4, N): x, y, size and roll, each as the face sizes by which it moves the face's edge
    background: Floats  # (cells, N, 3) RGB levels away from the head; there may be no cells
    skin_rgb: Floats  # (N, 3)
    rate_hz: float
    seen: Flags | None = None
    head: Floats | None = None  # (N, HEAD_PX ** 2, 3): the crops
    crop_margin: float = 1.0

    def explain(self, rate_bpm: float, removed_bpm: Sequence[float] = ()) -> tuple[Status, float] | None:
        """The cause and the exact rate of a disturbance that is at this rate and large enough to have made it."""
        reach_bpm = 0.55 * self._motion.resolution_bpm
        for order, size in ((1, policy.SWAY_FACE_SIZES), (2, policy.DOUBLING_SWAY_FACE_SIZES)):
            for sway_bpm in _tones_near(self._motion, rate_bpm / order, reach_bpm / order**2, size**2):
                return Status.TOO_MUCH_MOTION, sway_bpm * order
        # A model that cancels a flicker also cancels a pulse at that rate, and leaves only its second harmonic.
        for order in (1, 2) if rate_bpm > 2 * BAND_BPM[0] else (1,):
            least_power = policy.FLICKER_SHARE**2 * max(self.skin.at(rate_bpm), self.skin.at(rate_bpm / order))
            in_light = _tones_near(self._light, rate_bpm / order, reach_bpm, least_power)
            tones_bpm = in_light or _tones_near(self.skin, rate_bpm / order, reach_bpm, least_power)
            # Bands cancel in both means, so the rate itself is always tried.
            if tones_bpm or order == 1:
                tone_bpm = tones_bpm[0] if tones_bpm else rate_bpm
                if self._is_lamp(tone_bpm, least_power, removed_bpm, together=bool(in_light)):
                    return Status.UNSTABLE_LIGHT, tone_bpm * order
        return None

    def explains_breathing(self, breathing_bpm: float, heart_rate_bpm: float) -> bool:
        """Whether a disturbance, however small, drifts in and out of step with the pulse at this rate."""
        for spectrum in (self._motion, self._light):
            for tone_bpm in tones_of(spectrum, BAND_BPM[0], policy.FASTEST_RHYTHM_BPM):
                differences_bpm = np.abs(np.subtract.outer(np.arange(1, 4) * heart_rate_bpm, [tone_bpm, 2 * tone_bpm]))
                if np.abs(differences_bpm - breathing_bpm).min() < policy.DIFFERENCE_BPM:
                    return True
        # Bands, and a lamp on the head alone, are in neither spectrum.
        sidebands_bpm = (order * heart_rate_bpm + sign * breathing_bpm for order in (1, 2) for sign in (-1, 1))
        return any(self.explain(rate_bpm) for rate_bpm in sidebands_bpm)

    def blame(self) -> Status | None:
        """The likelier reason why no pulse could be read, if either is plainly there."""
        lag = max(1, round(self.rate_hz / 5))
        if np.abs(self.motion[:, lag:] - self.motion[:, :-lag]).max(0).mean() > policy.RESTLESS_FACE_SIZES:
            return Status.TOO_MUCH_MOTION
        if not len(self.background):
            return None
        green = self.background[:, : self.motion.shape[1] // lag * lag, 1]
        changes = np.diff(green.reshape(len(green), -1, lag).mean(2)) / (green.mean(1, keepdims=True) + 4)
        restless = np.abs(median(changes, axis=0)).mean() > policy.RESTLESS_LIGHT_SHARE
        return Status.UNSTABLE_LIGHT if restless else None

    @cached_property
    def skin(self) -> Spectrum:
        return self._relative(self.skin_rgb)

    @cached_property
    def _motion(self) -> Spectrum:
        return Spectrum(self.motion, self.rate_hz, self.seen)

    @cached_property
    def _light(self) -> Spectrum:
        return self._relative(self.background.sum(0) / max(len(self.background), 1))

    def _relative(self, rgb: Floats) -> Spectrum:
        return Spectrum((rgb / (np.abs(rgb.mean(0)) + 4)).T, self.rate_hz, self.seen)

    def _is_lamp(self, rate_bpm: float, least_power: float, removed_bpm: Sequence[float], together: bool) -> bool:
        seen = np.ones(len(self.skin_rgb), bool) if self.seen is None else self.seen
        meter = ToneMeter(rate_bpm, self.rate_hz, seen, removed_bpm)
        if len(self.background):
            amplitudes, _ = meter.measure(self.background.transpose(1, 0, 2))
            if lights_most_cells(amplitudes, least_power, together):
                return True
        return self.head is not None and lights_head(*meter.measure(self.head), self.crop_margin)


def _tones_near(spectrum: Spectrum, rate_bpm: float, reach_bpm: float, least_power: float) -> list[float]:
    return tones_of(spectrum, rate_bpm - reach_bpm, rate_bpm + reach_bpm, least_power)
