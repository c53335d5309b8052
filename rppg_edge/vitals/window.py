"""The last seconds of one face: the model's output, and all that could have made it besides a pulse."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from rppg_edge.support.arrays import Flags, Floats
from rppg_edge.vitals.places import HEAD_PX as HEAD_PX
from rppg_edge.vitals.places import Patches, Places
from rppg_edge.vitals.spectrum import Spectrum, powers, smoothed
from rppg_edge.vitals.tones import solved

_BLOOD_RGB = np.array([0.43, 1.0, 0.69])  # what each colour loses to a pulse
# The rows of `Window.traces`. The spectrum has one row for the four of the pose.
OUTPUT, GREEN, COLOUR, ROOM, KEYFRAMES, UNREST, POSE = range(7)


@dataclass(frozen=True)
class Window:
    """N samples at `rate_hz`, of which the last is at `end_s`."""

    pulse: Floats  # the model's output
    earlier: Floats  # the output before that, and 0 where the face was not seen
    is_sized: bool  # whether the output has unit variance with a pulse, and shrinks without one
    seen: Flags
    rate_hz: float
    end_s: float
    patches: Patches
    crop_margin: float
    skin_rgb: Floats  # (N, 3)
    unrest: Floats  # the crop's mean change since the sample before, in levels
    motion: Floats  # (4, N): x, y, size and roll, each as the face sizes by which it moves the face's edge
    room: Floats  # the sum of the green levels away from the head
    changed: Floats  # the share of the scene's points that differ from the frame before
    frame_intervals_s: Floats

    def worked_out(self) -> "Window":
        """Computes now what all its rhythms share, which is nearly half of what judging costs."""
        _ = self.spectra, self.past, self.places, self.restlessness
        return self

    @cached_property
    def skin(self) -> Floats:
        """(3, N): the share of each colour that the skin has lost."""
        levels = np.abs(self.skin_rgb.T) + 1
        lost: Floats = 1 - levels / levels.mean(1, keepdims=True)
        return lost

    @cached_property
    def traces(self) -> Floats:
        colour = _in_quietest_colour(self.skin, self.rate_hz)
        # Nothing tells an unsupervised network which way is up.
        upright = self.is_sized or np.diff(self.pulse) @ np.diff(colour) >= 0
        room = self.room / (self.room.mean() + 4)
        changed = self.changed.astype(np.float32)
        keyframes = changed - cv2.medianBlur(changed[None], 5)[0]
        output = self.pulse if upright else -self.pulse
        return np.vstack([output, self.skin[1], colour, room, keyframes, self.unrest, self.motion])

    @cached_property
    def spectra(self) -> Spectrum:
        """Of every trace."""
        power = powers(self.traces, self.seen)
        power[POSE] = power[POSE:].sum(0)
        return Spectrum.of(power[: POSE + 1], self.rate_hz, self.seen)

    @cached_property
    def past(self) -> Spectrum | None:
        """Of the earlier output, once there is a second of it."""
        return Spectrum(self.earlier, self.rate_hz) if len(self.earlier) > self.rate_hz else None

    @cached_property
    def places(self) -> Places:
        return Places(self.patches, self.crop_margin)

    @cached_property
    def restlessness(self) -> float:
        """How far the head moves in a fifth of a second, in face sizes."""
        lag = max(1, round(self.rate_hz / 5))
        return float(np.abs(self.motion[:, lag:] - self.motion[:, :-lag]).max(0).mean())


def _in_quietest_colour(skin: Floats, rate_hz: float) -> Floats:
    """The mix of colours that keeps all of a pulse and least of whatever else changes as fast."""
    quick = smoothed(skin, rate_hz / 20) - smoothed(skin, rate_hz / 4)
    spread = quick @ quick.T
    mix = solved(spread, _BLOOD_RGB, 0.002 * spread.trace() + 1e-20)
    colour: Floats = mix / (mix @ _BLOOD_RGB) @ skin
    return colour
