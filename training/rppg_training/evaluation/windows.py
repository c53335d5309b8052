"""What every protocol does with one window: find its reference, and compare the waveforms."""

from dataclasses import replace

import numpy as np

from rppg_edge.support.arrays import Floats
from rppg_training.datasets.labels import Labels
from rppg_training.evaluation.estimators import toolbox_snr_db, waveform_correlations
from rppg_training.evaluation.scores import Trace, Window

MIN_WINDOW_S = 3.0
_MIN_LABELLED_SHARE = 0.8
_MIN_PREDICTED_SHARE = 0.5


def reference_waveform(labels: Labels, time_s: Floats) -> Floats | None:
    return None if labels.ppg is None else _filled(labels.ppg.at(time_s), _MIN_LABELLED_SHARE)


def sensor_rate_bpm(labels: Labels, time_s: Floats) -> float | None:
    if labels.heart_rate_bpm is None:
        return None
    rates_bpm = labels.heart_rate_bpm.at(time_s)
    return float(np.nanmean(rates_bpm)) if np.isfinite(rates_bpm).mean() >= _MIN_LABELLED_SHARE else None


def predicted_waveform(pulse: Floats) -> Floats | None:
    return _filled(pulse, _MIN_PREDICTED_SHARE)


def compare(window: Window, pulse: Floats, reference: Floats | None, rate_hz: float) -> Trace:
    window = replace(window, snr_db=toolbox_snr_db(pulse, rate_hz, window.reference_bpm))
    if reference is not None:
        correlations = waveform_correlations(pulse, reference, rate_hz)
        window = replace(window, waveform_r=float(correlations[0]), macc=float(np.abs(correlations).max()))
    return Trace(window, rate_hz, pulse, reference)


def _filled(values: Floats, min_share: float) -> Floats | None:
    """Centred, with zeros in its holes. None if too much is missing or it is flat."""
    known = np.isfinite(values)
    if known.mean() < min_share or np.ptp(values[known]) == 0:
        return None
    return np.where(known, values - values[known].mean(), 0.0)
