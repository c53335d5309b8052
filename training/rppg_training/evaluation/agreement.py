"""Bland and Altman's limits of agreement for repeated measurements (2007), and how sure they are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rppg_edge.support.arrays import Floats

Interval = tuple[float, float]

FEWEST_SUBJECTS = 2  # one person's windows say nothing of how people differ
FEWEST_ANSWERS = 10
_DEVIATIONS = 1.96
_DRAWS = 20_000


@dataclass(frozen=True)
class Agreement:
    """The 95% limits, and 95% confidence intervals."""

    limits_bpm: Interval
    bias_interval_bpm: Interval
    limit_intervals_bpm: tuple[Interval, Interval]


def agreement(errors_by_subject_bpm: Sequence[Floats], disjoint_windows: int) -> Agreement | None:
    """From a one-way analysis of variance. Overlapping windows repeat each other, and add no certainty."""
    people, counts = len(errors_by_subject_bpm), np.array([len(errors) for errors in errors_by_subject_bpm])
    total = int(counts.sum())
    if people < FEWEST_SUBJECTS or total < FEWEST_ANSWERS:
        return None
    bias_bpm = float(np.concatenate(errors_by_subject_bpm).mean())
    offsets_bpm = np.array([errors.mean() for errors in errors_by_subject_bpm]) - bias_bpm
    within = sum(len(errors) * float(errors.var()) for errors in errors_by_subject_bpm) / max(total - people, 1)
    between = float(counts @ offsets_bpm**2) / (people - 1)
    typical_count = (total**2 - int((counts**2).sum())) / ((people - 1) * total)
    reach_bpm = _DEVIATIONS * np.sqrt(within + max(between - within, 0) / typical_count)

    # Generalised pivots: each true value is drawn as the estimate over its sampling distribution. This needs no table
    # of quantiles, which a device's install lacks, and holds for few subjects, as a bootstrap does not.
    random = np.random.default_rng(0)
    between_gain, within_gain = (
        freedom / random.chisquare(freedom, _DRAWS) for freedom in (people - 1, max(disjoint_windows - people, 1))
    )
    bias_variance = max(between, within) * (counts**2).sum() / (typical_count * total**2)
    biases_bpm = bias_bpm + np.sqrt(bias_variance * between_gain) * random.standard_normal(_DRAWS)
    variances = (max(between, within) * between_gain + (typical_count - 1) * within * within_gain) / typical_count
    reaches_bpm = _DEVIATIONS * np.sqrt(variances)
    return Agreement(
        (float(bias_bpm - reach_bpm), float(bias_bpm + reach_bpm)),
        _interval(biases_bpm),
        (_interval(biases_bpm - reaches_bpm), _interval(biases_bpm + reaches_bpm)),
    )


def _interval(draws: Floats) -> Interval:
    low, high = np.quantile(draws, (0.025, 0.975))
    return float(low), float(high)
