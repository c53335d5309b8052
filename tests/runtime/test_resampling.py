import numpy as np
import pytest

from rppg_edge.streaming.resampling import Resampler
from rppg_edge.vitals.trace import CoarseTrace, Trace


def play(times_s, signal, rate_hz=30.0, **options):
    resampler = Resampler(rate_hz, **options)
    samples = [sample for time_s in times_s for sample in resampler.push(np.array([signal(time_s)]), time_s)]
    return np.array([time_s for time_s, _ in samples]), np.array([values[0] for _, values in samples])


@pytest.mark.parametrize("seed", range(20))
def test_any_frame_times_give_an_even_grid_on_which_a_ramp_is_exact(seed):
    rng = np.random.default_rng(seed)
    start_s = rng.choice([0, -5, 1.8e9])
    times_s = start_s + np.cumsum(rng.uniform(0.2, 1.8, 400) / rng.choice([10, 15, 24, 30, 50, 60, 240]))
    grid_s, values = play(times_s, lambda time_s: 3 * (time_s - start_s))
    np.testing.assert_allclose(grid_s - times_s[0], np.arange(len(grid_s)) / 30, atol=1e-6)
    np.testing.assert_allclose(values, 3 * (grid_s - start_s), atol=1e-3)
    assert -1e-4 < times_s[-1] - grid_s[-1] < 0.1


def test_frames_already_on_the_grid_pass_untouched_and_at_once():
    noise = np.random.default_rng(0).normal(size=90)
    _, values = play(np.arange(90) / 30, lambda time_s: noise[round(time_s * 30)])
    np.testing.assert_array_equal(values, noise)


def test_fast_frames_are_averaged_and_not_dropped():
    noise = np.random.default_rng(0).normal(size=2400)
    _, values = play(np.arange(2400) / 120, lambda time_s: noise[round(time_s * 120)])
    assert values.std() < 0.6


def test_streams_that_share_an_origin_share_a_grid():
    grid_s, _ = play(1.01 + np.arange(30) / 25, lambda time_s: 0.0, origin_s=0.0)
    np.testing.assert_allclose(grid_s[:2], [31 / 30, 32 / 30])


@pytest.mark.parametrize("seed", range(5))
def test_a_trace_returns_what_a_list_would(seed):
    rng = np.random.default_rng(seed)
    trace, everything = Trace(20), []
    for _ in range(200):
        samples = rng.integers(0, 1000, rng.integers(0, 21)).tolist()
        trace.extend(np.array(samples, np.float32))
        everything += samples
        skip = int(rng.integers(0, min(5, len(everything)) + 1))
        assert trace.latest(15, skip).tolist() == everything[: len(everything) - skip][-15:]


@pytest.mark.parametrize("stride", [1, 2, 4])
def test_a_coarse_trace_holds_even_means_that_end_where_they_are_asked_to(stride):
    rng = np.random.default_rng(stride)
    trace, total = CoarseTrace(40, stride, 1), 0
    for _ in range(200):
        count = int(rng.integers(1, 10))
        trace.extend(np.arange(total, total := total + count, dtype=np.float32)[:, None])
        if total >= 40:
            skip = int(rng.integers(0, 15))
            means = trace.latest(24, skip)[:, 0]
            assert np.diff(means).tolist() == [stride] * (24 // stride - 1)
            assert abs(means[-1] + (stride - 1) / 2 - (total - 1 - skip)) < stride
