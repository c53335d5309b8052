"""Results, from one window of one video up to a whole dataset."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rppg_edge.support.arrays import Floats
from rppg_training.evaluation.agreement import Interval, agreement

_ROUNDING_BPM = 1e-6
_ROUNDING_S = 0.1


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
    counted_reference_bpm: float | None = None  # this and the next are for a stream with a reference waveform
    doubtful: bool | None = None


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
    limits_of_agreement_bpm: Interval | None = None
    bias_interval_bpm: Interval | None = None  # 95% confidence intervals
    limit_intervals_bpm: tuple[Interval, Interval] | None = None
    answers: int = 0  # windows that got a rate
    answers_within_3_bpm: int = 0
    answers_over_5_bpm: int = 0
    doubtful_windows: int = 0


def only(videos: Sequence[VideoResult], wanted: Callable[[Window], object]) -> list[VideoResult]:
    return [replace(video, windows=list(filter(wanted, video.windows))) for video in videos]


def score(videos: Sequence[VideoResult]) -> Scores:
    windows = [window for video in videos for window in video.windows]
    pairs = _pairs((window.heart_rate_bpm, window.reference_bpm) for window in windows)
    padded = _pairs((window.padded_heart_rate_bpm, window.padded_reference_bpm) for window in windows)
    errors_bpm, padded_errors_bpm = np.abs(pairs[:, 0] - pairs[:, 1]), np.abs(padded[:, 0] - padded[:, 1])
    by_subject = _errors_by_subject(videos)
    agreed = agreement(by_subject, sum(map(_disjoint_answers, videos)))
    within_3, within_5 = (int((errors_bpm <= limit_bpm + _ROUNDING_BPM).sum()) for limit_bpm in (3, 5))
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
        within_3_bpm=within_3 / len(pairs) if len(pairs) else None,
        within_5_bpm=within_5 / len(pairs) if len(pairs) else None,
        subjects=len(by_subject),
        limits_of_agreement_bpm=agreed.limits_bpm if agreed else None,
        bias_interval_bpm=agreed.bias_interval_bpm if agreed else None,
        limit_intervals_bpm=agreed.limit_intervals_bpm if agreed else None,
        answers=len(pairs),
        answers_within_3_bpm=within_3,
        answers_over_5_bpm=len(pairs) - within_5,
        doubtful_windows=sum(bool(window.doubtful) for window in windows),
    )


def _disjoint_answers(video: VideoResult) -> int:
    count, free_s = 0, -np.inf
    for window in video.windows:
        if window.heart_rate_bpm is not None and window.start_s >= free_s - _ROUNDING_S:
            count, free_s = count + 1, window.stop_s
    return count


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
