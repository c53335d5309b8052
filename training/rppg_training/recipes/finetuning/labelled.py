"""The pulse in a segment as a contact sensor tells it, which needs no help from the network."""

import numpy as np
import torch

from rppg_edge.support.arrays import Floats
from rppg_edge.vitals.spectrum import estimate_rate_bpm, snr_db
from rppg_training.datasets import CachedRecording
from rppg_training.evaluation.estimators import band_pass, waveform_correlations
from rppg_training.networks.streaming import Network
from rppg_training.recipes.finetuning.segments import SeenPulse, frames_of, output_of

_LONGEST_LAG_S = 0.5  # between a finger and a face, with the sensor's own delay
# The best of several views and lags is taken. At 0.3 and -3 dB, up to three photographs in ten passed.
_LEAST_CORRELATION = 0.45
_LEAST_SNR_DB = 0.0
# More blood darkens the skin, green most. The second projection is blind to changes of brightness.
_SKIN_PROJECTIONS = ((0, -1, 0), (0.5, -1, 0.5))


def labelled_rate_bpm(segment: CachedRecording) -> float | None:
    """None unless the labels cover the segment."""
    if (ppg := _waveform(segment)) is not None:
        return estimate_rate_bpm(ppg, segment.frame_rate_hz)
    rates_bpm = segment.heart_rate_bpm
    return None if rates_bpm is None or np.isnan(rates_bpm).any() else float(rates_bpm.mean())


def _waveform(segment: CachedRecording) -> Floats | None:
    return segment.ppg if segment.ppg is not None and np.isfinite(segment.ppg).all() else None


def labelled_pulse(network: Network, segment: CachedRecording) -> SeenPulse | None:
    """None without labels, or if the face shows nothing of them: to learn from that is to learn to invent.

    A sensor's beats come at another moment than the face's, and a rate has none, so the face sets their timing.
    """
    if (rate_bpm := labelled_rate_bpm(segment)) is None:
        return None
    rate_hz, frames = segment.frame_rate_hz, frames_of(segment)
    edge_px = segment.crop_px // 4
    skin = frames[:, edge_px:-edge_px, edge_px:-edge_px].mean((1, 2)).add(1).log().numpy()
    views = [output_of(network, frames).numpy(), *(np.array(_SKIN_PROJECTIONS) @ skin.T)]
    views = [band_pass(view, rate_hz) for view in views if np.ptp(view) > 0]
    if not views:
        return None
    pulse = max(views, key=lambda view: snr_db(view, rate_hz, rate_bpm))
    if (ppg := _waveform(segment)) is None:
        shown = snr_db(pulse, rate_hz, rate_bpm) >= _LEAST_SNR_DB
    else:
        lags = np.arange(-round(_LONGEST_LAG_S * rate_hz), round(_LONGEST_LAG_S * rate_hz) + 1)
        correlations = waveform_correlations(pulse, ppg, rate_hz)[lags]
        shown = float(correlations.max()) >= _LEAST_CORRELATION
        assert segment.labels.ppg is not None
        time_s = segment.time_s - lags[correlations.argmax()] / rate_hz
        pulse = band_pass(np.interp(time_s, segment.labels.ppg.time_s, segment.labels.ppg.values), rate_hz)
    return SeenPulse(segment, torch.tensor(pulse.copy(), dtype=torch.float32), rate_bpm) if shown else None
