"""Whether a contact sensor's waveform gives one rate. A finger that moves spoils it, which is no fault of the model."""

import numpy as np

from rppg_edge.support.arrays import Floats
from rppg_training.evaluation.estimators import band_pass

_MOST_DISAGREEMENT_BPM = 3.0
DOUBT_RULE = (
    "A window is doubtful if its reference waveform gives two rates, by its spectrum and by counting its beats, "
    f"that differ by over {_MOST_DISAGREEMENT_BPM:g} bpm. The model has no part in this rule."
)
_LEVEL_S = 3.0  # beats are held against their neighbours, since a sensor's gain wanders
_SWING = 0.5  # of that level, to either side; the notch in a beat is smaller


def counted_rate_bpm(waveform: Floats, rate_hz: float) -> float | None:
    """The mean rate from the first beat's rise to the last one's. None with fewer than two beats."""
    pulse, kernel = band_pass(waveform, rate_hz), np.hanning(min(round(_LEVEL_S * rate_hz), len(waveform)))
    power = np.convolve(pulse**2, kernel, "same") / np.convolve(np.ones(len(pulse)), kernel, "same")
    pulse = pulse / np.sqrt(power + 1e-30)
    far = np.flatnonzero(np.abs(pulse) > _SWING)
    rises = far[1:][np.diff(np.sign(pulse[far])) > 0]
    if len(rises) < 2:
        return None
    beats_s = (rises - (pulse[rises] - _SWING) / (pulse[rises] - pulse[rises - 1])) / rate_hz
    return float(60 * (len(beats_s) - 1) / (beats_s[-1] - beats_s[0]))


def is_doubtful(spectral_bpm: float, counted_bpm: float | None) -> bool:
    return counted_bpm is None or abs(counted_bpm - spectral_bpm) > _MOST_DISAGREEMENT_BPM
