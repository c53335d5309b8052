"""Results, from one window of one video up to a whole dataset."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from rppg_edge.support.arrays import Floats

_ROUNDING_BPM = 1e-6


@dataclass(frozen=True)
class Window:
    """One comparison. `heart_rate_bpm` is None where the model gave no rate."""

    start_s: float
    stop_s: float
    reference_bpm: float
    heart_rate_bpm: float | None = None
    snr_db: float | None = None
    waveform_r: float | None = None
    macc: float | None = None
    padded_reference_bpm: float | None = None
    padded_heart_rate_bpm: float | None = None


@dataclass(frozen=True, eq=False)
class Trace:
    """One window's waveforms, kept for the plots."""

    window: Window
    rate_hz: float
    pulse: Floats
    reference: Floats | None


@dataclass(frozen=True)
class VideoResult:
    dataset: str
    name: str
    subject: str
    groups: Mapping[str, str]
    windows: Sequence[Window] = ()
    has_pulse: bool = True
    false_readings: int = 0  # readings with a rate, in a video that has no pulse
    trace: Trace | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Scores:
    """Errors are over the windows that got a rate, and `coverage` is their share. What is undefined is None."""

    videos: int
    windows: int
    coverage: float | None
    mae_bpm: float | None
    rmse_bpm: float | None
    mape_percent: float | None
    r: float | None
    snr_db: float | None
    waveform_r: float | None
    macc: float | None
    padded_mae_bpm: float | None
    padded_rmse_bpm: float | None
    pulse_free_videos: int
    pulse_free_videos_with_rate: int
    bias_bpm: float | None = None  # measured minus reference
    within_3_bpm: float | None = None  # shares of the windows that got a rate
    within_5_bpm: float | None = None
    subjects: int = 0  # who got a rate
    limits_of_agreement_bpm: tuple[float, float] | None = None


def score(videos: Sequence[VideoResult]) -> Scores:
    windows = [window for video in videos for window in video.windows]
    pairs = _pairs((window.heart_rate_bpm, window.reference_bpm) for window in windows)
    padded = _pairs((window.padded_heart_rate_bpm, window.padded_reference_bpm) for window in windows)
    errors_bpm, padded_errors_bpm = np.abs(pairs[:, 0] - pairs[:, 1]), np.abs(padded[:, 0] - padded[:, 1])
    by_subject = _errors_by_subject(videos)
    varied = len(pairs) > 2 and np.ptp(pairs, axis=0).min() > 1e-6
    return Scores(
        videos=sum(video.has_pulse for video in videos),
        windows=len(windows),
        coverage=len(pairs) / len(windows) if windows else None,
        mae_bpm=mean(errors_bpm),
        rmse_bpm=_root_mean_square(errors_bpm),
        mape_percent=mean(100 * errors_bpm / pairs[:, 1]),
        r=float(np.corrcoef(pairs[:, 0], pairs[:, 1])[0, 1]) if varied else None,
        snr_db=mean(window.snr_db for window in windows),
        waveform_r=mean(window.waveform_r for window in windows),
        macc=mean(window.macc for window in windows),
        padded_mae_bpm=mean(padded_errors_bpm),
        padded_rmse_bpm=_root_mean_square(padded_errors_bpm),
        pulse_free_videos=sum(not video.has_pulse for video in videos),
        pulse_free_videos_with_rate=sum(video.false_readings > 0 for video in videos),
        bias_bpm=mean(pairs[:, 0] - pairs[:, 1]),
        within_3_bpm=mean(float(error_bpm <= 3 + _ROUNDING_BPM) for error_bpm in errors_bpm),
        within_5_bpm=mean(float(error_bpm <= 5 + _ROUNDING_BPM) for error_bpm in errors_bpm),
        subjects=len(by_subject),
        limits_of_agreement_bpm=limits_of_agreement_bpm(by_subject),
    )


def limits_of_agreement_bpm(errors_by_subject_bpm: Sequence[Floats]) -> tuple[float, float] | None:
    """Bland and Altman's 95% limits for repeated measurements (2007), from a one-way analysis of variance.

    One person's windows say nothing of how people differ, so they give none.
    """
    people, counts = len(errors_by_subject_bpm), np.array([len(errors) for errors in errors_by_subject_bpm])
    if people < 2:
        return None
    total, bias_bpm = counts.sum(), np.concatenate(errors_by_subject_bpm).mean()
    within = sum(len(errors) * errors.var() for errors in errors_by_subject_bpm) / max(total - people, 1)
    between = sum(len(errors) * (errors.mean() - bias_bpm) ** 2 for errors in errors_by_subject_bpm) / (people - 1)
    typical_count = (total**2 - (counts**2).sum()) / ((people - 1) * total)
    reach_bpm = 1.96 * np.sqrt(within + max(between - within, 0) / typical_count)
    return float(bias_bpm - reach_bpm), float(bias_bpm + reach_bpm)


def _errors_by_subject(videos: Sequence[VideoResult]) -> list[Floats]:
    errors_bpm: dict[tuple[str, str], list[float]] = defaultdict(list)
    for video in videos:
        for window in video.windows:
            if window.heart_rate_bpm is not None:
                errors_bpm[video.dataset, video.subject].append(window.heart_rate_bpm - window.reference_bpm)
    return [np.array(each) for each in errors_bpm.values()]


def mean(values: Iterable[float | None] | Floats) -> float | None:
    known = [float(value) for value in values if value is not None]
    return sum(known) / len(known) if known else None


def _pairs(pairs: Iterable[tuple[float | None, float | None]]) -> Floats:
    return np.array([pair for pair in pairs if None not in pair], np.float64).reshape(-1, 2)


def _root_mean_square(values: Floats) -> float | None:
    return float(np.sqrt(np.mean(values**2))) if len(values) else None
