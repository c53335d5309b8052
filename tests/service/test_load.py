"""A camera's process under a made-up clock: when it blames the machine, and when it must not."""

import socket
from contextlib import suppress
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

from rppg_edge import Frame, Monitor, Source, SourceError
from rppg_edge.service import worker
from rppg_edge.service.config import CameraConfig
from rppg_edge.service.load import Lag
from rppg_edge.service.processes import Parent


def test_a_drifting_clock_and_jitter_are_no_lag():
    lag, jitter_s = Lag(), np.random.default_rng(0).uniform(0, 0.2, 20_000)
    assert max(lag.update(second * 0.98, 5e5 + second + late_s) for second, late_s in enumerate(jitter_s)) < 0.2


def test_a_stall_is_lag_until_it_is_made_up():
    lag = Lag()
    lags_s = [lag.update(time_s, now_s) for time_s, now_s in [(0, 10), (1, 11), (2, 15), (5, 15)]]
    assert lags_s == pytest.approx([0, 0, 3, 0], abs=0.15)


@pytest.fixture
def reports(monkeypatch):
    """Plays a source of five frames a second for `seconds` of real time, and gives a report for each of those."""

    def play(seconds, speed=1.0, live=True, drops=lambda now_s: 0, clock_is_wrong=lambda now_s: False):
        clock, taken = SimpleNamespace(now_s=0.0), []

        class Camera(Source):
            def _frames(self):
                self.live = live
                for index in count():
                    if clock.now_s >= len(taken) + 1:
                        taken.append(camera.report())
                    if clock.now_s >= seconds:
                        return
                    clock.now_s += 0.2 / speed
                    self.dropped_frames += drops(clock.now_s)
                    self.clock_is_wrong = clock_is_wrong(clock.now_s)
                    yield Frame(np.zeros((24, 32, 3), np.uint8)), index / 5

        monkeypatch.setattr(worker, "open_camera", lambda _: Camera("made up"))
        monkeypatch.setattr(worker, "RealTime", lambda _: SimpleNamespace(on_frame=lambda *_: None))
        monkeypatch.setattr(worker, "time", SimpleNamespace(monotonic=lambda: clock.now_s, process_time=float))
        with socket.socket(socket.AF_UNIX) as nowhere, Monitor("pos") as monitor:
            camera = worker.Worker(CameraConfig("unused"), Parent(nowhere))
            while clock.now_s < seconds:
                with suppress(SourceError):
                    camera.play(monitor)
        return taken

    return play


def test_dropped_frames_are_blamed_on_the_machine_for_as_long_as_they_last(reports):
    taken = reports(25, drops=lambda now_s: 2 * (now_s < 12))
    assert "overloaded: 67%" in taken[10].error
    assert taken[10].fault == taken[10].guidance["code"] == "overloaded"
    assert "fewer cameras" in taken[10].guidance["advice"]
    assert (taken[-1].state, taken[-1].fault, taken[-1].error) == ("running", None, None)


def test_a_moment_s_stall_is_no_overload(reports):
    assert not any(report.fault for report in reports(20, drops=lambda now_s: 3 * (12 < now_s < 12.3)))


def test_a_file_that_cannot_be_played_in_time_is_an_overload(reports):
    last = reports(8, speed=0.5, live=False)[-1]
    assert (last.fault, last.dropped_frames) == ("overloaded", 0)


def test_a_starved_decoder_is_reconnected_and_stays_an_overload(reports):
    taken = reports(80, speed=0.8)
    assert max(report.lag_s for report in taken) <= 5
    assert taken[35].dropped_frames == pytest.approx(25, abs=2)
    assert {report.fault for report in taken[35:]} == {"overloaded"}


@pytest.mark.parametrize("speed", [0.7, 1.2])
def test_a_wrong_clock_is_not_blamed_on_the_machine(reports, speed):
    taken = reports(40, speed, clock_is_wrong=lambda now_s: now_s > 6)
    assert {report.fault for report in taken[:5]} == {None}
    assert {(report.fault, report.dropped_frames) for report in taken[7:]} == {("wrong_clock", 0)}
    assert "fps" in taken[-1].error


def test_a_camera_s_fault_is_not_hidden_by_an_overload(reports):
    assert reports(8, drops=lambda _: 1, clock_is_wrong=lambda _: True)[-1].fault == "wrong_clock"
