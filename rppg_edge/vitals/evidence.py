"""How far a window of a model's output supports its own rate."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from rppg_edge.errors import ModelError
from rppg_edge.support.arrays import Flags, Floats
from rppg_edge.vitals.spectrum import Spectrum, estimate_rate_bpm, fundamental

# For models whose output has no meaningful size. Both are fitted on POS, by benchmarks/accuracy/calibrate_pos.py.
_UNCALIBRATED = {"bias": -2.715, "snr": 2.642, "rival": -2.247, "drift": -0.187, "length": -0.484, "skin": 1.909}
_SKIN_ALONE = {"bias": -5.639, "length": -0.496, "skin": 2.344}


def skin_weights(crop_px: int, crop_margin: float) -> Floats:
    """Weights over a crop's flattened pixels that average the cheeks, nose and forehead."""
    line = (np.arange(crop_px) + 0.5 - crop_px / 2) * (crop_margin / crop_px)
    x, y = np.meshgrid(line, line)
    inside = np.exp(-((x / 0.3) ** 4)) * (np.exp(-(((y - 0.08) / 0.11) ** 4)) + np.exp(-(((y + 0.36) / 0.09) ** 4)))
    weights: Floats = (inside / inside.sum()).astype(np.float32).ravel()
    return weights


@dataclass(frozen=True)
class Candidate:
    """What a window would be reported as, before any guard has had its say."""

    peak_bpm: float
    rate_bpm: float  # the mean over the window, which is what a reading gives
    evidence: dict[str, float]


def assess(
    pulse: Floats,
    skin_rgb: Floats | None,
    rate_hz: float,
    seen: Flags | None = None,
    spectrum: Spectrum | None = None,
    weighed: Collection[str] = (),
) -> Candidate | None:
    """None for a flat window. Calibrations are fitted on this, so that they weigh what the runtime computes.

    If `weighed` names any features, the costly ones that it does not name are left out.
    """
    spectrum = spectrum or Spectrum(pulse, rate_hz, seen)
    if not (peaks := spectrum.peaks()):
        return None
    peak_bpm, _ = fundamental(peaks, spectrum.resolution_bpm)
    rate_bpm, scatter_bpm, weakest = count_cycles(pulse, rate_hz, peak_bpm, seen)
    evidence = gather_evidence(pulse, spectrum, peak_bpm, skin_rgb, rate_hz, seen, weighed)
    evidence |= {"slip": math.log1p(abs(rate_bpm - peak_bpm)), "scatter": math.log1p(scatter_bpm), "weakest": weakest}
    evidence["follows"] = 0.0  # 1 where the rate continues a known one, which one window cannot tell
    return Candidate(peak_bpm, rate_bpm, evidence)


def count_cycles(
    pulse: Floats, rate_hz: float, peak_bpm: float, seen: Flags | None = None
) -> tuple[float, float, float]:
    """The rate's mean and standard deviation over the window, and its weakest beat's height over the typical one's.

    A tapered spectrum's peak favours the window's middle, and lags a rate that moves. The phase does neither.
    """
    seen = np.ones(len(pulse), bool) if seen is None else seen
    period = 60 * rate_hz / peak_bpm
    turned = (pulse - pulse[seen].mean()) * seen * np.exp(-2j * np.pi / period * np.arange(len(pulse)))
    reach = round(3 * period)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / period) ** 2)
    sums, counts = (np.convolve(signal, kernel)[reach:-reach] for signal in (turned, seen))
    phasors = sums / (counts + 1e-9)
    turns = (phasors[1:] * phasors[:-1].conj())[seen[1:] & seen[:-1]]
    powers = np.abs(turns) + 1e-30
    # Where the pulse fades its phase means little; where it swells, that is no reason to count it twice.
    weights = np.minimum(powers / np.sort(powers)[len(powers) // 2], 1)
    offsets_bpm = np.angle(turns) * (60 * rate_hz / (2 * np.pi))
    mean_bpm = float(offsets_bpm @ weights / weights.sum())
    return peak_bpm + mean_bpm, math.sqrt((offsets_bpm - mean_bpm) ** 2 @ weights / weights.sum()), weights.min() ** 0.5


def gather_evidence(
    pulse: Floats,
    spectrum: Spectrum,
    rate_bpm: float,
    skin_rgb: Floats | None,
    rate_hz: float,
    seen: Flags | None = None,
    weighed: Collection[str] = (),
) -> dict[str, float]:
    """Named features of a window. Stored models weigh them by name, so a name's meaning never changes."""
    power = spectrum.at(rate_bpm)
    apart_bpm = spectrum.resolution_bpm
    others = (
        other
        for other_bpm, other in spectrum.peaks()
        if abs(other_bpm - rate_bpm) > 1 and abs(other_bpm - 2 * rate_bpm) > apart_bpm
    )
    seen = np.ones(len(pulse), bool) if seen is None else seen
    places = np.flatnonzero(seen)
    strength = math.sqrt(power + spectrum.at(2 * rate_bpm))
    evidence = {
        "bias": 1.0,
        "strength": min(strength, 1.5),
        "log_strength": math.log(min(strength, 1.5) + 0.02),
        "snr": min(spectrum.snr_db(rate_bpm), 15) / 10,
        # The next strongest rhythm's amplitude over this one's.
        "rival": math.sqrt(min(next(others, 0.0) / power, 2)),
        "length": math.log(len(places) / rate_hz / 10),
    }
    if not weighed or "drift" in weighed:
        count = round(0.6 * len(places))
        ends = slice(places[count - 1] + 1), slice(places[-count], None)
        parts_bpm = (_nearest_rate_bpm(pulse[end], rate_hz, rate_bpm, seen[end]) for end in ends)
        evidence["drift"] = math.log1p(max(abs(part_bpm - rate_bpm) for part_bpm in parts_bpm))
    if skin_rgb is not None and (not weighed or "skin" in weighed):
        evidence["skin"] = math.log1p(min(_prominence_in_skin(skin_rgb, rate_hz, rate_bpm, seen), 200))
    return evidence


def confidence(evidence: Mapping[str, float], calibration: Mapping[str, float]) -> float:
    if unknown := calibration.keys() - evidence.keys():
        raise ModelError(f"the model's calibration uses {', '.join(sorted(unknown))}; upgrade rppg-edge to run it")
    if calibration:
        return _logistic(evidence, calibration)
    # A network can draw a clean wave from noise, which POS cannot, so the skin's own colour must convince too.
    return min(_logistic(evidence, _SKIN_ALONE), _logistic(evidence, _UNCALIBRATED))


def _logistic(evidence: Mapping[str, float], weights: Mapping[str, float]) -> float:
    return 0.5 + 0.5 * math.tanh(sum(weight * evidence[name] for name, weight in weights.items()) / 2)


def _prominence_in_skin(skin_rgb: Floats, rate_hz: float, rate_bpm: float, seen: Flags) -> float:
    # Green over red: shading and white light cancel, and blood does not.
    colour = np.log((skin_rgb[:, 1] + 1.0) / (skin_rgb[:, 0] + 1.0))
    # Sensor noise is flat as it is, and drift once it is differenced. A pulse stands out of both.
    spectra = Spectrum(colour, rate_hz, seen), Spectrum(np.diff(colour, prepend=colour[0]), rate_hz, seen)
    return min(spectrum.at(rate_bpm) / (spectrum.floor(rate_bpm) + 1e-12) for spectrum in spectra)


def _nearest_rate_bpm(pulse: Floats, rate_hz: float, rate_bpm: float, seen: Flags) -> float:
    found_bpm = estimate_rate_bpm(pulse, rate_hz, seen)
    if found_bpm is None:
        return 0.0
    return min(found_bpm, found_bpm / 2, key=lambda option: abs(option - rate_bpm))
