from dataclasses import replace

import numpy as np
import pytest
import torch

from rppg_edge.engines.manifest import StreamSpec
from rppg_edge.readings import Reading, Status
from rppg_training.datasets.cache import CROP_TYPE, CachedRecording
from rppg_training.datasets.labels import Labels, heart_rate_signal, ppg_signal
from rppg_training.evaluation import predict_pulse, score_network
from rppg_training.evaluation.engine import NetworkEngine
from rppg_training.evaluation.offline import score_cached
from rppg_training.evaluation.prediction import stream_pulse
from rppg_training.evaluation.stream import score_readings
from rppg_training.networks.streaming import Network

TIME_S = np.arange(70 * 30) / 30
PULSE = np.sin(2 * np.pi * np.cumsum(np.where(TIME_S < 30, 60, 90)) / 1800)


class Brightness(Network):
    """Its pulse is the crop's mean, which it streams six frames late."""

    name = "brightness"
    spec = StreamSpec(30.0, 1, 1.0, 4, 6)

    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.ones(()))
        self.dropout = torch.nn.Dropout()

    def forward(self, frames):
        assert frames.shape[1] % 4 == 0
        return self.dropout(frames.mean((2, 3, 4)) * self.gain)

    def step(self, frames, history):
        return history.extend("pulse", self(frames), 6, 1)[:, :4]

    def for_export(self, half):
        return self


def cache(folder, present=TIME_S >= 0):
    path = folder / "a.crops"
    np.rint(256 * (100 + PULSE[present])).repeat(3).astype(CROP_TYPE).tofile(path)
    track, labels = np.zeros(present.sum(), np.int32), Labels(ppg_signal(TIME_S, PULSE))
    return CachedRecording("plain", "a", "a", True, {}, 30.0, 1, 1.0, path, (0, 70), TIME_S[present], track, labels)


def windows(cached, protocol="clips"):
    result = score_cached(lambda *range_: predict_pulse(Brightness(), *range_), cached, protocol)
    return [(round(w.start_s), round(w.stop_s), w.reference_bpm, w.heart_rate_bpm) for w in result.windows]


@pytest.mark.parametrize(("start", "stop"), [(0, 2100), (7, 50), (100, 1001), (3, 4)])
def test_every_way_of_predicting_lines_up_with_the_frames(tmp_path, start, stop):
    network, cached = Brightness(), cache(tmp_path)
    np.testing.assert_allclose(predict_pulse(network, cached, start, stop), 100 + PULSE[start:stop], atol=0.003)
    assert network.training
    streamed = stream_pulse(NetworkEngine(network), cached, start, stop)
    np.testing.assert_allclose(streamed, 100 + PULSE[start:stop], atol=0.003)


def test_clips_are_disjoint_and_the_remainder_is_dropped(tmp_path):
    cached = cache(tmp_path)
    assert windows(cached) == [(0, 30, 60, 60), (30, 60, 90, 90)]
    assert windows(cached.section(900, 1500)) == [(30, 50, 90, 90)]
    assert windows(cached, "whole-video") == [(0, 70, pytest.approx(90, abs=0.3), pytest.approx(90, abs=0.3))]


def test_a_clip_without_a_face_lowers_the_coverage_and_a_short_gap_keeps_the_phase(tmp_path):
    cached = cache(tmp_path, (TIME_S > 20) & ((TIME_S < 40) | (TIME_S > 41.3)))
    assert windows(cached) == [(0, 30, 60, None), (30, 60, 90, 90)]
    scores = score_network(Brightness(), [cached])
    assert (scores.coverage, scores.mae_bpm) == (0.5, 0)
    assert scores.waveform_r > 0.95


def test_the_sensors_rate_is_the_reference_only_without_a_waveform(tmp_path):
    cached, rate = cache(tmp_path), heart_rate_signal(TIME_S, np.full(len(TIME_S), 63.0))
    assert score_network(Brightness(), [replace(cached, labels=Labels(cached.labels.ppg, rate))]).mae_bpm == 0
    assert score_network(Brightness(), [replace(cached, labels=Labels(None, rate))]).mae_bpm == (3 + 27) / 2


@pytest.mark.parametrize("gain", [0, float("nan")])
def test_a_dead_network_gets_no_rate(tmp_path, gain):
    network = Brightness()
    network.gain.data.fill_(gain)
    scores = score_network(network, [cache(tmp_path)])
    assert (scores.coverage, scores.mae_bpm) == (0, None)


@pytest.mark.parametrize("offset_s", [0, 0.03, 0.47])
def test_the_stream_counts_every_second_after_the_warm_up(offset_s):
    readings = [Reading(0, second + offset_s, Status.OK, 62.0) for second in range(11, 16)]
    readings.append(Reading(0, 16 + offset_s, Status.NO_FACE))
    results, _ = score_readings(readings, Labels(ppg_signal(TIME_S, PULSE)), end_s=25.9)
    assert [window.heart_rate_bpm for window in results] == [None] * 5 + [62] * 5 + [None] * 10
    assert [window.reference_bpm for window in results] == pytest.approx([60] * 20, abs=0.2)
