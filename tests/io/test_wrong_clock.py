"""A live source's timestamps against real time: simulated networks, and then a real camera."""

import json
import re
import signal
import time
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from rppg_edge import Frame, Status, measure, open_source
from rppg_edge.sources import live
from rppg_edge.sources.clock_watch import ClockWatch, scheduled_s
from tests.io.relay import Relay
from tests.io.tools import RATE_BPM, needs_gstreamer, start

SEEDS = range(12)


def captures_s(rng, seconds):
    return np.arange(0, seconds, 1 / rng.choice([10, 15, 25, 30]))


def jittered(rng, captured_s):
    return np.maximum.accumulate(captured_s + rng.exponential(rng.uniform(0.002, 0.04), len(captured_s)))


def in_bursts(rng, captured_s):
    period_s = rng.uniform(0.2, 3)
    return np.ceil(captured_s / period_s) * period_s


def with_stalls(rng, captured_s):
    """After each stall, the backlog drains as fast as the link allows."""
    arrived_s, frame_s = captured_s.copy(), captured_s[1] / rng.uniform(1.2, 20)
    for from_s in rng.uniform(1, captured_s[-1], 3):
        arrived_s[captured_s > from_s] = np.maximum(arrived_s[captured_s > from_s], from_s + rng.uniform(0.3, 4))
    sending_s = frame_s * np.arange(len(arrived_s))
    return np.maximum.accumulate(arrived_s - sending_s) + sending_s


def from_a_buffer(rng, captured_s):
    """A server starts with what it has kept since the last keyframe."""
    return np.maximum(captured_s, rng.uniform(1, 10) + captured_s / 20)


def with_a_new_route(rng, captured_s):
    return captured_s + rng.uniform(0.2, 3) * (captured_s > rng.uniform(0, captured_s[-1]))


def verdicts(stamps_s, arrived_s):
    watch, faults = ClockWatch(), []
    for stamp_s, now_s in zip(stamps_s.tolist(), arrived_s.tolist(), strict=True):
        watch.add(stamp_s, now_s)
        faults.append(watch.fault)
    return faults


@pytest.mark.parametrize("network", [jittered, in_bursts, with_stalls, from_a_buffer, with_a_new_route])
def test_no_network_makes_a_good_clock_look_wrong(network):
    for rng in map(np.random.default_rng, SEEDS):
        captured_s = captures_s(rng, 45)
        arrived_s = jittered(rng, network(rng, captured_s))
        assert not any(verdicts(captured_s * rng.uniform(0.99, 1.01), arrived_s))


@pytest.mark.parametrize(
    ("speed", "within_s"), [(0.5, 4), (0.7, 4), (0.9, 6), (0.97, 20), (1.03, 20), (1.2, 4.5), (2, 4)]
)
def test_a_wrong_clock_is_caught_and_stays_caught(speed, within_s):
    for rng in map(np.random.default_rng, SEEDS):
        captured_s = captures_s(rng, 45)
        faults = verdicts(captured_s * speed, jittered(rng, captured_s))
        assert all(faults[np.searchsorted(captured_s, within_s) :])
        assert faults[-1] == pytest.approx((speed, 1 / captured_s[1]), rel=0.01)


@pytest.mark.parametrize("network", [in_bursts, with_stalls, from_a_buffer, with_a_new_route])
@pytest.mark.parametrize("speed", [0.7, 1.2])
def test_a_poor_network_does_not_hide_a_wrong_clock(network, speed):
    for rng in map(np.random.default_rng, SEEDS):
        captured_s = captures_s(rng, 45)
        assert verdicts(captured_s * speed, jittered(rng, network(rng, captured_s)))[-1]


def test_a_clock_that_is_wrong_for_a_while_is_trusted_again_once_no_window_holds_its_times():
    captured_s = np.arange(0, 150, 1 / 15)
    stamps_s = captured_s - 0.5 * np.clip(captured_s - 70, 0, 40)
    wrong_s = captured_s[[bool(fault) for fault in verdicts(stamps_s, captured_s)]]
    assert 70 < wrong_s[0] < 80
    assert 120 < wrong_s[-1] < 140
    assert np.diff(wrong_s).max() < 0.1


class Drifting(live.LiveSource):
    """Plays frames as fast as they are taken, against a stand-in for the machine's clock."""

    busy_share = 0.1

    def __init__(self, frames, speed, monkeypatch, frame_rate_hz=None):
        super().__init__("drifting", 1.0, frame_rate_hz)
        self.shown, self.speed, self.now_s = frames, speed, 0.0
        monkeypatch.setattr(live, "time", SimpleNamespace(monotonic=lambda: self.now_s))
        monkeypatch.setattr(live, "scheduled_s", lambda _: {"reader": self.busy_share * self.now_s})
        monkeypatch.setattr(live, "_QUEUE_FRAMES", len(frames))

    def _connect(self):
        for bgr, time_s in self.shown:
            self.now_s = time_s
            yield Frame(bgr), time_s * self.speed


@pytest.mark.parametrize("speed", [0.7, 1.2])
def test_a_wrong_clock_gives_no_rate_until_the_true_frame_rate_is_given(speed, frames, monkeypatch):
    wrong = measure(Drifting(frames, speed, monkeypatch))
    [face], [warning] = wrong.faces, wrong.warnings
    assert (face.status, face.heart_rate_bpm, face.readings[-1].status) == (Status.WRONG_CLOCK, None, "wrong_clock")
    assert not any(reading.heart_rate_bpm for reading in face.readings)
    assert f"{speed:.2f} of real time" in warning and "30.0 frames" in warning and "--fps" in warning
    mended = measure(Drifting(frames, speed, monkeypatch, 30))
    assert (mended.heart_rate_bpm, mended.warnings) == (pytest.approx(RATE_BPM, abs=1), ())


def test_a_summary_drops_the_rates_from_before_a_small_error_showed(frames, monkeypatch):
    [face] = measure(Drifting(frames, 0.955, monkeypatch)).faces
    assert any(reading.heart_rate_bpm for reading in face.readings)
    assert (face.status, face.heart_rate_bpm) == (Status.WRONG_CLOCK, None)


def test_a_reader_that_cannot_keep_up_is_not_the_camera_s_fault(frames, monkeypatch):
    with Drifting(frames, 0.7, monkeypatch) as source:
        source.busy_share = 0.9
        assert [frame.clock_is_wrong for frame, _ in source] == [False] * len(frames)


@pytest.mark.skipif(not Path("/proc/thread-self/schedstat").exists(), reason="this kernel keeps no such times")
def test_a_thread_s_time_on_a_core_counts_as_work():
    [before_s], until_s = scheduled_s("thread-self").values(), time.thread_time() + 0.1
    while time.thread_time() < until_s:
        pass
    [after_s] = scheduled_s("thread-self").values()
    assert after_s - before_s > 0.08


def test_an_rtsp_camera_with_a_slow_clock_gets_no_rate(rtsp_server):
    with Relay(rtsp_server, speed=0.7) as camera, start("measure", camera.url, "--jsonl", "--duration", 60) as process:
        assert "wrong_clock" in (json.loads(line)["status"] for line in process.stdout)
        process.send_signal(signal.SIGINT)
        _, log = process.communicate()
    assert process.returncode == 3
    assert float(re.search(r"its timestamps run at (\S+) of real time", log)[1]) == pytest.approx(0.7, abs=0.1)


@needs_gstreamer
def test_a_pipeline_that_is_not_live_may_run_at_any_speed(monkeypatch):
    monkeypatch.setattr(live, "time", SimpleNamespace(monotonic=count(step=1 / 15).__next__))
    with open_source("videotestsrc num-buffers=200 ! video/x-raw,width=64,height=48,framerate=30/1") as source:
        assert [frame.clock_is_wrong for frame, _ in source] == [False] * 200
    assert not source.warnings
