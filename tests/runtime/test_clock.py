import numpy as np
import pytest

from rppg_edge import InputError
from rppg_edge.streaming.clock import StreamClock, Tick

SECONDS = np.arange(60) / 30


def ticks(times_s, clock=None):
    clock = clock or StreamClock()
    return [clock.tick(time_s) for time_s in times_s]


@pytest.mark.parametrize(
    ("times_s", "cause"),
    [
        ((SECONDS * 1e9).astype(np.int64), "nanoseconds"),
        (SECONDS * 1e6 + 5e9, "microseconds"),
        ((SECONDS + 1.8e9) * 1e3, "milliseconds"),
        (0 * SECONDS + 12.5, "stuck"),
        (np.floor(SECONDS), "rounded"),
        ((SECONDS + 1.8e9).astype(np.float32), "float32"),
        ((SECONDS + 1.8e9).astype(np.float32).tolist(), "float32"),
    ],
)
def test_a_clock_that_cannot_time_a_pulse_is_named_within_two_seconds(times_s, cause):
    with pytest.raises(InputError, match=cause):
        ticks(times_s)


def test_a_clock_that_recovers_is_taken_again():
    clock = StreamClock()
    with pytest.raises(InputError):
        ticks([3.0] * 60, clock)
    assert clock.tick(3.1) is Tick.NEXT


@pytest.mark.parametrize("seed", range(10))
def test_repeats_pauses_and_any_origin_are_no_error(seed):
    rng = np.random.default_rng(seed)
    steps_s = rng.choice([0, 1 / 30, 1 / 240], 2000)
    steps_s[::100] = rng.choice([2, 86400], 20)
    times_s = rng.choice([0, -50, 1.8e9]) + steps_s.cumsum()
    assert [tick is Tick.STALE for tick in ticks(times_s)] == (steps_s == 0).tolist()


@pytest.mark.parametrize(("rate_hz", "slow"), [(0.03, True), (2, True), (8, True), (10, False), (30, False)])
def test_slowness_is_the_cameras_own(rate_hz, slow):
    clock = StreamClock()
    ticks(np.arange(200) / rate_hz, clock)
    assert clock.is_slow(0) is slow


def test_one_outage_is_no_slow_camera():
    clock = StreamClock()
    ticks([*SECONDS, *(SECONDS + 7)], clock)
    assert not clock.is_slow(0)
