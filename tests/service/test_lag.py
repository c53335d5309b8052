from itertools import count
from multiprocessing import Pipe
from types import SimpleNamespace

import numpy as np
import pytest

from rppg_edge import Frame, Monitor, Source, SourceError
from rppg_edge.service import worker
from rppg_edge.service.config import CameraConfig


def test_a_drifting_clock_and_jitter_are_no_lag():
    lag, jitter_s = worker.Lag(), np.random.default_rng(0).uniform(0, 0.2, 20_000)
    assert max(lag.update(second * 0.999, 5e5 + second + late_s) for second, late_s in enumerate(jitter_s)) < 0.2


def test_a_stall_is_lag_until_it_is_made_up():
    lag = worker.Lag()
    lags_s = [lag.update(time_s, now_s) for time_s, now_s in [(0, 10), (1, 11), (2, 15), (5, 15)]]
    assert lags_s == pytest.approx([0, 0, 3, 0], abs=0.05)


def test_a_camera_that_falls_behind_is_reconnected_and_its_backlog_counts_as_dropped(monkeypatch):
    clock = SimpleNamespace(now_s=0.0)

    class Starved(Source):
        """Its ten frames a second arrive at five."""

        live = True

        def _frames(self):
            for index in count():
                clock.now_s = index / 5
                yield Frame(np.zeros((24, 32, 3), np.uint8)), index / 10

    monkeypatch.setattr(worker, "_open", lambda _: Starved("starved"))
    monkeypatch.setattr(worker, "time", SimpleNamespace(monotonic=lambda: clock.now_s))
    camera = worker._Worker(CameraConfig("unused", duration=60), Pipe()[0])
    with Monitor("pos") as monitor, pytest.raises(SourceError, match="fell behind"):
        camera._play(monitor)
    assert (camera._frames, camera._dropped_before) == pytest.approx((50, 50), abs=2)
