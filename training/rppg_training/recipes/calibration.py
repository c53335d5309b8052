"""Fits the weights that turn the runtime's evidence into a confidence."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from rppg_edge.arrays import Floats
from rppg_edge.engines.manifest import StreamSpec
from rppg_edge.vitals.evidence import gather_evidence, skin_weights
from rppg_edge.vitals.policy import LONGEST_WINDOW_S, TOLERANCE_BPM
from rppg_edge.vitals.spectrum import Spectrum, estimate_rate_bpm, fundamental
from rppg_training.synthetic import ClipBatch

CLIP_S = LONGEST_WINDOW_S + 3
# A stream's first, short windows, then a full one.
_WINDOWS_S = ((0, 4.4), (0, 6.4), (0, 8.4), (2, LONGEST_WINDOW_S + 2))
_RIDGE = 1e-4


def fit_calibration(
    outputs: Iterable[tuple[ClipBatch, Floats]], spec: StreamSpec, features: Sequence[str]
) -> dict[str, float]:
    """Logistic regression of being right on the named features, from batches and a model's (B, T) pulse for them."""
    rows = [row for batch, pulses in outputs for row in _examples(batch, pulses, spec)]
    evidence = np.array([[values[name] for name in features] for values, _ in rows])
    right = np.array([is_right for _, is_right in rows], float)

    def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        logits = evidence @ weights
        loss = np.mean(np.logaddexp(0, logits) - right * logits) + _RIDGE * weights @ weights
        return loss, evidence.T @ (expit(logits) - right) / len(right) + 2 * _RIDGE * weights

    weights = minimize(loss_and_gradient, np.zeros(len(features)), jac=True, method="BFGS").x
    return dict(zip(features, weights.round(3).tolist(), strict=True))


def _examples(batch: ClipBatch, pulses: Floats, spec: StreamSpec) -> Iterable[tuple[dict[str, float], bool]]:
    rate_hz = spec.frame_rate_hz
    weights = batch.frames.new_tensor(skin_weights(spec.crop_px, spec.crop_margin))
    skins_rgb = (weights @ batch.frames.flatten(2, 3)).double().cpu().numpy()
    for pulse, skin_rgb, truth in zip(pulses, skins_rgb, batch.pulse.cpu().numpy(), strict=True):
        for start_s, end_s in _WINDOWS_S:
            window = slice(round(start_s * rate_hz), round(end_s * rate_hz))
            spectrum = Spectrum(pulse[window], rate_hz)
            if peaks := spectrum.peaks():
                rate_bpm, _ = fundamental(peaks, spectrum.resolution_bpm)
                error_bpm = abs(rate_bpm - estimate_rate_bpm(truth[window], rate_hz))  # NaN without a pulse
                evidence = gather_evidence(pulse[window], spectrum, rate_bpm, skin_rgb[window], rate_hz)
                yield evidence, error_bpm <= TOLERANCE_BPM
