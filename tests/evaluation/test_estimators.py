import numpy as np
import pytest
from scipy import signal, stats

from rppg_training.evaluation import estimators, filters
from rppg_training.evaluation.scores import VideoResult, Window, score


def tones(parts, seconds=30, rate_hz=30):
    time_s = np.arange(seconds * rate_hz) / rate_hz
    return sum(size * np.sin(2 * np.pi * bpm / 60 * time_s + bpm) for bpm, size in parts.items())


@pytest.mark.parametrize("rate_hz", [20, 25, 30])
@pytest.mark.parametrize(("true_bpm", "grid_bpm"), [(44.6, 44), (72.7, 72), (101.3, 102), (187.2, 188)])
def test_clips_lie_on_a_2_bpm_grid_and_padding_removes_it(rate_hz, true_bpm, grid_bpm):
    coarse_bpm, fine_bpm = estimators.clip_rate_bpm(tones({true_bpm: 1, 6: 20}, rate_hz=rate_hz) + 500, rate_hz)
    assert coarse_bpm == pytest.approx(grid_bpm)
    assert fine_bpm == pytest.approx(true_bpm, abs=0.05)


@pytest.mark.parametrize(
    ("parts", "clip_bpm", "whole_bpm"),
    [
        ({60: 0.5, 120: 1}, 60, 120),
        ({64: 0.5, 120: 1}, 64, 120),  # 8 bpm from the double
        ({66: 0.5, 120: 1}, 120, 120),  # 12 bpm from it
        ({60: 0.05, 120: 1}, 120, 120),  # too weak to be the fundamental
        ({60: 1, 120: 0.5}, 60, 60),
        ({90: 0.3, 220: 1}, 220, 90),  # the bands differ
    ],
)
def test_only_the_clip_protocol_steps_down_from_a_harmonic(parts, clip_bpm, whole_bpm):
    assert estimators.clip_rate_bpm(tones(parts), 30)[0] == pytest.approx(clip_bpm)
    assert estimators.whole_video_rate_bpm(tones(parts), 30) == pytest.approx(whole_bpm, abs=0.88)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(("rate_hz", "count"), [(10, 30), (20, 601), (30, 90), (30, 1800), (120, 400)])
def test_the_band_pass_equals_scipy_s(order, rate_hz, count):
    values = 500 + np.random.default_rng(count).normal(size=count).cumsum()
    expected = signal.filtfilt(*signal.butter(order, (0.6, 4), "bandpass", fs=rate_hz), values)
    np.testing.assert_allclose(filters.band_pass(values, rate_hz, (0.6, 4), order), expected, atol=1e-6)


def videos_with(errors_bpm, subjects):
    windows = ([Window(0, 10, 70, 70 + error) for error in errors] for errors in errors_bpm)
    return [VideoResult("plain", "a", str(subject), {}, each) for subject, each in zip(subjects, windows, strict=True)]


def test_limits_of_agreement_are_unbiased_however_many_windows_each_person_has():
    random, variances = np.random.default_rng(0), []
    for _ in range(400):
        errors_bpm = [1 + random.normal(0, 3) + random.normal(0, 1, count) for count in (40, 25, 5)]
        low_bpm, high_bpm = score(videos_with(errors_bpm, "abc")).limits_of_agreement_bpm
        variances.append(((high_bpm - low_bpm) / 2 / 1.96) ** 2)
    assert np.mean(variances) == pytest.approx(3**2 + 1**2, rel=0.15)  # pooling the windows gives 5.9


def test_agreement_of_single_windows_and_of_one_person():
    errors_bpm = [[-3], [1], [4], [6]] * 3
    scores = score(videos_with(errors_bpm, range(12)))
    assert (scores.bias_bpm, scores.within_3_bpm, scores.within_5_bpm) == (2, 0.5, 0.75)
    assert scores.limits_of_agreement_bpm == pytest.approx(2 + np.array([-1.96, 1.96]) * np.std(errors_bpm, ddof=1))
    assert score(videos_with(errors_bpm, "a" * 12)).limits_of_agreement_bpm is None
    assert score(videos_with(errors_bpm[:3], "abc")).limits_of_agreement_bpm is None


def dense_detrend(values):
    second = np.diff(np.eye(len(values)), 2, axis=0)
    return values - np.linalg.solve(np.eye(len(values)) + 100**2 * second.T @ second, values)


@pytest.mark.parametrize("seed", range(6))
def test_the_whole_video_protocol_equals_its_dense_definition(seed):
    random = np.random.default_rng(seed)
    count = (256, 300, 513)[seed % 3]
    values = random.normal(size=count).cumsum() + tones({80: 0.4})[:count]
    np.testing.assert_allclose(filters.detrend(values), dense_detrend(values), atol=1e-8)

    filtered = signal.filtfilt(*signal.butter(1, [0.6 / 15, 3.3 / 15], "bandpass"), dense_detrend(values))
    hz, power = signal.periodogram(filtered, 30, nfft=(256, 512, 1024)[seed % 3], detrend=False)
    band = [index for index, at in enumerate(hz) if 0.6 <= at <= 3.3]
    near = [index for index, at in enumerate(hz) if 74 <= 60 * at <= 86 or 154 <= 60 * at <= 166]
    assert estimators.whole_video_rate_bpm(values, 30) == pytest.approx(60 * hz[max(band, key=power.__getitem__)])
    ratio = power[near].sum() / power[[index for index in band if index not in near]].sum()
    assert estimators.toolbox_snr_db(values, 30, 80) == pytest.approx(10 * np.log10(ratio), abs=1e-4)


def test_snr_is_the_power_ratio_of_two_tones():
    assert estimators.toolbox_snr_db(tones({75: 1, 95: 0.5}, 120), 30, 75) == pytest.approx(6.0, abs=0.5)


def test_waveform_correlations_are_pearsons_at_each_shift():
    ours, theirs = np.random.default_rng(0).normal(size=(2, 200))
    filtered = [estimators.band_pass(each, 30) for each in (ours, theirs)]
    expected = [stats.pearsonr(filtered[0], np.roll(filtered[1], shift))[0] for shift in range(200)]
    np.testing.assert_allclose(estimators.waveform_correlations(ours, theirs, 30), expected, atol=1e-9)


def video(*pairs):
    return VideoResult("plain", "a", "a", {}, [Window(0, 30, reference, ours) for reference, ours in pairs])


def test_scores_pool_the_windows_that_got_a_rate():
    scores = score([video((60, 63), (80, 76), (70, None)), video((100, 100))])
    assert (scores.videos, scores.windows, scores.coverage) == (2, 4, 0.75)
    assert scores.mae_bpm == pytest.approx(7 / 3)
    assert scores.rmse_bpm == pytest.approx((25 / 3) ** 0.5)
    assert scores.mape_percent == pytest.approx(10 / 3)
    assert scores.r == pytest.approx(stats.pearsonr([60, 80, 100], [63, 76, 100])[0])


def test_what_is_undefined_is_none():
    assert (score([video((60, None))]).mae_bpm, score([video((60, None))]).coverage) == (None, 0)
    assert score([video((60, 61), (60, 62), (60, 63))]).r is None
    assert score([]).coverage is None
