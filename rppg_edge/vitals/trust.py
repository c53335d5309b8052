"""From one window of a face to a heart rate, or to the reason why there is none. The same for every model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from rppg_edge.readings import Status
from rppg_edge.support.arrays import Flags, Floats
from rppg_edge.vitals import policy
from rppg_edge.vitals.disturbances import Disturbances
from rppg_edge.vitals.evidence import assess, confidence
from rppg_edge.vitals.rhythm import beats_per_cycle, shows_in_skin
from rppg_edge.vitals.spectrum import BAND_BPM, Spectrum, divides, fundamental, may_be_harmonic
from rppg_edge.vitals.tones import remove_tone


@dataclass(frozen=True)
class Verdict:
    status: Status
    heart_rate_bpm: float = 0.0  # only with OK
    confidence: float = 0.0
    # With any status, if the window has a rhythm that no disturbance explains: its rate, and the window less them.
    peak_bpm: float = 0.0
    pulse: Floats | None = None
    skin_rgb: Floats | None = None
    guarded: bool = False  # this window itself passed the guards
    stands_alone: bool = False  # it is OK without the help of a known rate


def judge(
    pulse: Floats,
    disturbances: Disturbances,
    calibration: Mapping[str, float],
    cleared_bpm: float | None = None,
    known_bpm: float | None = None,
    guards: bool = True,
) -> Verdict:
    """Take out each rhythm that a disturbance explains, and judge the strongest that is left.

    `cleared_bpm` is a rate that has just passed the guards, if there is one, and `known_bpm` the face's known rate.
    Without `guards` a verdict can refuse a window, but its rate must not be given.
    """
    rate_hz, skin_rgb = disturbances.rate_hz, disturbances.skin_rgb
    seen = np.ones(len(pulse), bool) if disturbances.seen is None else disturbances.seen
    status = Status.NO_PULSE
    if pulse[seen][-round(policy.RECENT_S * rate_hz) :].std() <= policy.RECENT_SHARE * pulse[seen].std():
        return Verdict(status)

    least_power = 0.0
    removed_bpm: list[float] = []
    while len(removed_bpm) <= policy.MOST_TONES_REMOVED:
        spectrum = Spectrum(pulse, rate_hz, seen)
        if not (peaks := spectrum.peaks()):
            break
        rate_bpm, power = _strongest(spectrum)
        # No removal is exact: what is left beside a tone, at its multiples or far below it may be more of the same.
        if power < least_power or any(_is_related(rate_bpm, bpm, spectrum.resolution_bpm) for bpm in removed_bpm):
            break
        cleared = _is_cleared(rate_bpm, cleared_bpm if guards else rate_bpm)
        if cleared or (cause := disturbances.explain(rate_bpm, removed_bpm)) is None:
            rhythm = Verdict(status, peak_bpm=rate_bpm, pulse=pulse, skin_rgb=skin_rgb, guarded=not cleared)
            if not cleared and (refusal := _other_rate(pulse, skin_rgb, spectrum, rate_bpm, disturbances, seen)):
                return replace(rhythm, status=refusal)
            if may_be_harmonic(peaks, spectrum.resolution_bpm):
                return rhythm
            if (candidate := assess(pulse, skin_rgb, rate_hz, seen, spectrum, calibration)) is None:
                break
            follows = float(known_bpm is not None and abs(candidate.rate_bpm - known_bpm) < policy.FOLLOWS_BPM)
            chance = confidence(candidate.evidence | {"follows": follows}, calibration)
            if chance < policy.LEAST_CONFIDENCE:
                return replace(rhythm, confidence=chance)
            if rate_bpm < min(policy.VERY_SLOW_BPM, 60 * policy.VERY_SLOW_FEWEST_BEATS * rate_hz / seen.sum()):
                return replace(rhythm, status=Status.WARMING_UP)
            rhythm = replace(
                rhythm, stands_alone=confidence(candidate.evidence, calibration) >= policy.LEAST_CONFIDENCE
            )
            return replace(rhythm, status=Status.OK, heart_rate_bpm=candidate.rate_bpm, confidence=chance)
        status, tone_bpm = cause
        removed_bpm.append(tone_bpm)
        least_power = max(least_power, policy.LEFTOVER_SHARE * power)
        pulse, skin_rgb = (remove_tone(signal, rate_hz, tone_bpm, seen) for signal in (pulse, skin_rgb))
    return Verdict(status)


def clear_rate_bpm(pulse: Floats, disturbances: Disturbances, cleared_bpm: float | None) -> float | None:
    """The window's strongest rhythm if it needs the guards and passes them."""
    seen = np.ones(len(pulse), bool) if disturbances.seen is None else disturbances.seen
    spectrum = Spectrum(pulse, disturbances.rate_hz, seen)
    if not spectrum.peaks() or _is_cleared(rate_bpm := _strongest(spectrum)[0], cleared_bpm):
        return None
    fault = disturbances.explain(rate_bpm) or _other_rate(
        pulse, disturbances.skin_rgb, spectrum, rate_bpm, disturbances, seen
    )
    return None if fault else rate_bpm


def _is_cleared(rate_bpm: float, cleared_bpm: float | None) -> bool:
    return cleared_bpm is not None and abs(rate_bpm - cleared_bpm) < policy.CLEARED_BPM and _in_range(rate_bpm)


def _strongest(spectrum: Spectrum) -> tuple[float, float]:
    """The rate and power of the rhythm to judge, which may be too fast to be a pulse."""
    rate_bpm, power = fundamental(spectrum.peaks(), spectrum.resolution_bpm)
    for fast_bpm, fast_power in spectrum.peaks(BAND_BPM[1], policy.FASTEST_RHYTHM_BPM)[:1]:
        if power < policy.FUNDAMENTAL_SHARE * fast_power:
            return fast_bpm, fast_power
    return rate_bpm, power


def _other_rate(
    pulse: Floats, skin_rgb: Floats, spectrum: Spectrum, rate_bpm: float, disturbances: Disturbances, seen: Flags
) -> Status | None:
    """Why the strongest rhythm may not be a pulse's rate in the range.

    A model can pass only part of a rhythm that it was not taught, so the skin's own colour is asked too.
    """
    rate_hz, skin = disturbances.rate_hz, disturbances.skin
    period = 60 * rate_hz / rate_bpm
    prominent = spectrum.prominence(rate_bpm) > policy.OUT_OF_RANGE_PROMINENCE
    if not _in_range(rate_bpm):
        return Status.OUT_OF_RANGE if prominent and shows_in_skin(pulse, skin_rgb, period) else Status.NO_PULSE
    for fast_bpm, power in skin.peaks(policy.FASTEST_BPM, policy.FASTEST_RHYTHM_BPM)[:1]:
        halved = any(divides(rate_bpm, fast_bpm, order, skin.resolution_bpm) for order in (2, 3))
        clear = skin.prominence(fast_bpm) > policy.OUT_OF_RANGE_PROMINENCE
        if (
            halved
            and clear
            and skin.at(rate_bpm) < policy.DOUBTFUL_SHARE * power
            and not disturbances.explain(fast_bpm)
        ):
            return Status.OUT_OF_RANGE
    for signal in (pulse, skin_rgb[:, 1]):
        beats = beats_per_cycle(signal, period, seen)
        if beats > 1 and rate_bpm / beats > policy.SLOWEST_RHYTHM_BPM:
            own = Spectrum(signal, rate_hz, seen)
            parts_bpm = [rate_bpm * part / beats for part in range(1, 4 * beats) if part % beats]
            if not disturbances.explain(max(parts_bpm, key=own.at)):
                if not prominent or _in_range(rate_bpm / beats):
                    return Status.NO_PULSE
                # One slow beat is strongest at its own rate, and a pair of unlike beats is not.
                slow = skin.at(rate_bpm / beats) > 2 * skin.at(rate_bpm)
                return Status.OUT_OF_RANGE if slow else Status.IRREGULAR_RHYTHM
    return None


def _in_range(rate_bpm: float) -> bool:
    slack = 1 + policy.RANGE_SLACK_SHARE
    return policy.SLOWEST_BPM / slack <= rate_bpm <= policy.FASTEST_BPM * slack


def _is_related(rate_bpm: float, tone_bpm: float, resolution_bpm: float) -> bool:
    return any(abs(rate_bpm - order * tone_bpm) < resolution_bpm for order in (1, 2, 3, 4))
