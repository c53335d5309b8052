"""Fits the weights that turn the runtime's evidence into a confidence."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from torch import Tensor

from rppg_edge.engines.manifest import StreamSpec
from rppg_edge.support.arrays import Floats
from rppg_edge.vitals import policy
from rppg_edge.vitals.evidence import Candidate, assess, skin_weights
from rppg_edge.vitals.policy import LONGEST_WINDOW_S
from rppg_edge.vitals.spectrum import Spectrum

CLIP_S = LONGEST_WINDOW_S + 3
# A stream's first, short windows, then full ones.
_WINDOWS_S = ((0, 4.4), (0, 6.4), (0, 8.4), (0.4, LONGEST_WINDOW_S + 0.4), (2.5, LONGEST_WINDOW_S + 2.5))
_DRIFT_BPM = 3.0  # the standard deviation of a resting rate's change over a few seconds
_RIDGE = 1e-4


def fit_calibration(
    outputs: Iterable[tuple[Tensor, Tensor, Floats]],
    spec: StreamSpec,
    features: Sequence[str],
    pulse_free_weight: float = 1.0,
) -> dict[str, float]:
    """Logistic regression of being right on the named features, from frames, their true pulses and a model's."""
    windows = [window for batch in outputs for window in _examples(*batch, spec)]
    rows = [(found.evidence, found.rate_bpm - (true_bpm or np.inf)) for found, true_bpm in windows]
    if "follows" in features:  # the clips are too short to have a past, so each pulse is given one
        drifts_bpm = np.random.default_rng(0).normal(0, _DRIFT_BPM, len(rows))
        rows += [
            (values | {"follows": 1.0}, error_bpm)
            for (values, error_bpm), drift_bpm in zip(rows, drifts_bpm, strict=True)
            if abs(error_bpm + drift_bpm) < policy.FOLLOWS_BPM
        ]
    evidence = np.array([[values[name] for name in features] for values, _ in rows])
    right = np.array([abs(error_bpm) <= policy.TOLERANCE_BPM for _, error_bpm in rows], float)
    shares = np.where(np.isinf([error_bpm for _, error_bpm in rows]), pulse_free_weight, 1.0)
    shares /= shares.sum()

    def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        logits = evidence @ weights
        loss = shares @ (np.logaddexp(0, logits) - right * logits) + _RIDGE * weights @ weights
        return loss, evidence.T @ (shares * (expit(logits) - right)) + 2 * _RIDGE * weights

    weights = minimize(loss_and_gradient, np.zeros(len(features)), jac=True, method="BFGS").x
    return dict(zip(features, weights.round(3).tolist(), strict=True))


def _examples(
    frames: Tensor, truths: Tensor, pulses: Floats, spec: StreamSpec
) -> Iterable[tuple[Candidate, float | None]]:
    """Each window that the range guard would let through, with its true rate: None without a pulse."""
    rate_hz = spec.frame_rate_hz
    weights = frames.new_tensor(skin_weights(frames.shape[2], spec.crop_margin))
    skins_rgb = (weights @ frames.flatten(2, 3)).double().cpu().numpy()
    for pulse, skin_rgb, truth in zip(pulses, skins_rgb, truths.cpu().numpy(), strict=True):
        tones = Spectrum(truth, rate_hz).peaks(policy.SLOWEST_RHYTHM_BPM, policy.FASTEST_RHYTHM_BPM)
        if tones and not policy.SLOWEST_BPM <= tones[0][0] <= policy.FASTEST_BPM:
            continue
        for start_s, end_s in _WINDOWS_S:
            window = slice(round(start_s * rate_hz), round(end_s * rate_hz))
            found, true = (assess(each[window].astype(float), skin_rgb[window], rate_hz) for each in (pulse, truth))
            if found and policy.SLOWEST_BPM <= found.rate_bpm <= policy.FASTEST_BPM:
                yield found, true.rate_bpm if true else None
