"""Rhythms in the head's motion and the background's light that could pass for a pulse."""

from dataclasses import dataclass

import numpy as np

from rppg_edge.arrays import Flags, Floats
from rppg_edge.readings import Status
from rppg_edge.vitals.spectrum import SLOWEST_BPM, Spectrum, tapered

# In face sizes. A still head bobs with each beat by about a third of this, or less.
_SWAY_AMPLITUDE = 0.004
# From here on, what a sway does to the picture is no longer linear, and shows at twice its rate.
_DOUBLING_AMPLITUDE = 0.015
# The background's change over the skin's, at the same rate.
_FLICKER_SHARE = 0.3
_PROMINENCE = 12.0


@dataclass(frozen=True)
class Disturbances:
    motion: Floats  # (4, N): x, y, size and roll, each as the face sizes by which it moves the face's edge
    background: Floats  # (cells, N, 3) RGB levels away from the head
    skin_rgb: Floats  # (N, 3)
    rate_hz: float
    seen: Flags | None = None

    def explain(self, rate_bpm: float) -> tuple[Status, float] | None:
        """The cause and the exact rate of a disturbance that is at this rate and large enough to have made it."""
        motion = Spectrum(self.motion, self.rate_hz, self.seen)
        reach_bpm = 0.55 * motion.resolution_bpm
        for order, amplitude in ((1, _SWAY_AMPLITUDE), (2, _DOUBLING_AMPLITUDE)):
            if sway_bpm := _tone_bpm(motion, rate_bpm / order, reach_bpm / order**2, amplitude**2):
                return Status.TOO_MUCH_MOTION, sway_bpm * order
        # A model that cancels a flicker also cancels a pulse at that rate, and leaves only its second harmonic.
        total = self.background.mean(0)
        light, skin = (Spectrum((rgb / (rgb.mean(0) + 4)).T, self.rate_hz, self.seen) for rgb in (total, self.skin_rgb))
        for order in (1, 2) if rate_bpm > 2 * SLOWEST_BPM - 2 else (1,):
            least_power = _FLICKER_SHARE**2 * max(skin.at(rate_bpm), skin.at(rate_bpm / order))
            light_bpm = _tone_bpm(light, rate_bpm / order, reach_bpm, least_power)
            if light_bpm and self._typical_light_power(light_bpm) > 0.5 * least_power:
                return Status.UNSTABLE_LIGHT, light_bpm * order
        return None

    def blame(self) -> Status | None:
        """The likelier reason why no pulse could be read, if either is plainly there."""
        lag = max(1, round(self.rate_hz / 5))
        if np.abs(self.motion[:, lag:] - self.motion[:, :-lag]).max(0).mean() > 0.012:
            return Status.TOO_MUCH_MOTION
        green = self._light()[:, : self.motion.shape[1] // lag * lag, 1]
        changes = np.diff(green.reshape(len(green), -1, lag).mean(2))
        return Status.UNSTABLE_LIGHT if np.abs(np.median(changes, axis=0)).mean() > 0.004 else None

    def _light(self) -> Floats:
        light: Floats = self.background / (self.background.mean(1, keepdims=True) + 4)
        return light

    def _typical_light_power(self, rate_bpm: float) -> float:
        """A lamp moves most of the background together; an arm with the same pulse, or a screen, moves a part."""
        wave = np.exp(-2j * np.pi * rate_bpm / 60 / self.rate_hz * np.arange(len(self.skin_rgb)))
        cells = tapered(self._light().transpose(0, 2, 1)) @ wave
        return float((np.median(cells.real, axis=0) ** 2 + np.median(cells.imag, axis=0) ** 2).sum())


def _tone_bpm(spectrum: Spectrum, rate_bpm: float, reach_bpm: float, least_power: float) -> float | None:
    for tone_bpm, power in spectrum.peaks(rate_bpm - reach_bpm, rate_bpm + reach_bpm):
        # A side lobe of a stronger tone nearby is no tone.
        near_bpm = 4 * spectrum.resolution_bpm
        strongest = spectrum.between(max(tone_bpm - near_bpm, 0.6 * tone_bpm), tone_bpm + near_bpm).max()
        if power > max(least_power, _PROMINENCE * spectrum.floor(tone_bpm), 0.03 * strongest):
            return tone_bpm
    return None


def remove_tone(signal: Floats, rate_hz: float, tone_bpm: float) -> Floats:
    """A signal along its first axis, less its best fit by a tone and that tone's second harmonic."""
    phase_rad = np.outer(np.arange(len(signal)), [1, 2]) * (2 * np.pi * tone_bpm / 60 / rate_hz)
    waves = np.hstack([np.sin(phase_rad), np.cos(phase_rad)])
    rest: Floats = signal - waves @ np.linalg.lstsq(waves, signal - signal.mean(0), rcond=None)[0]
    return rest
