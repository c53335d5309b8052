"""From one window of a face to a heart rate, or to the reason why there is none. The same for every model."""

from collections.abc import Mapping
from dataclasses import dataclass

from rppg_edge.arrays import Floats
from rppg_edge.readings import Status
from rppg_edge.vitals import policy
from rppg_edge.vitals.disturbances import Disturbances, remove_tone
from rppg_edge.vitals.evidence import confidence, gather_evidence
from rppg_edge.vitals.spectrum import FASTEST_BPM, SLOWEST_BPM, Spectrum, fundamental, may_be_harmonic

_MOST_TONES_REMOVED = 2
_LEFTOVER_SHARE = 0.05  # of a removed tone's power
_RECENT_S = 2.0


@dataclass(frozen=True)
class Verdict:
    status: Status
    heart_rate_bpm: float = 0.0
    confidence: float = 0.0
    pulse: Floats | None = None  # the window, less any disturbance


def judge(pulse: Floats, disturbances: Disturbances, calibration: Mapping[str, float]) -> Verdict:
    rate_hz, seen = disturbances.rate_hz, disturbances.seen
    status = Status.NO_PULSE
    # The window's past must not speak for a pulse that has stopped, or for a picture that has frozen.
    shown = pulse if seen is None else pulse[seen]
    if shown[-round(_RECENT_S * rate_hz) :].std() <= 0.25 * shown.std():
        return Verdict(status)

    skin_rgb, least_power = disturbances.skin_rgb, 0.0
    removed_bpm: list[float] = []
    while len(removed_bpm) <= _MOST_TONES_REMOVED:
        spectrum = Spectrum(pulse, rate_hz, seen)
        if not (peaks := spectrum.peaks()):
            break
        rate_bpm, power = fundamental(peaks, spectrum.resolution_bpm)
        # No removal is exact: what is left beside a tone, at its multiples or far below it may be more of the same.
        if power < least_power or any(_is_related(rate_bpm, bpm, spectrum.resolution_bpm) for bpm in removed_bpm):
            break
        if (cause := disturbances.explain(rate_bpm)) is None:
            if not SLOWEST_BPM - 1 <= rate_bpm <= FASTEST_BPM + 2 or may_be_harmonic(peaks, spectrum.resolution_bpm):
                break
            chance = confidence(gather_evidence(pulse, spectrum, rate_bpm, skin_rgb, rate_hz, seen), calibration)
            if chance >= policy.LEAST_CONFIDENCE:
                return Verdict(Status.OK, rate_bpm, chance, pulse)
            return Verdict(status, confidence=chance)
        status, tone_bpm = cause
        removed_bpm.append(tone_bpm)
        least_power = max(least_power, _LEFTOVER_SHARE * power)
        pulse, skin_rgb = (remove_tone(signal, rate_hz, tone_bpm) for signal in (pulse, skin_rgb))
    return Verdict(status)


def _is_related(rate_bpm: float, tone_bpm: float, resolution_bpm: float) -> bool:
    return any(abs(rate_bpm - order * tone_bpm) < resolution_bpm for order in (1, 2, 3, 4))
