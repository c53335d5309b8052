"""Beat times, HRV and breathing, on pulses whose beats are placed by the test."""

import numpy as np
import pytest

from rppg_edge.monitor import Monitor
from rppg_edge.painting import painted_frames
from rppg_edge.vitals.beats import find_beats
from rppg_edge.vitals.hrv import estimate_hrv
from rppg_edge.vitals.respiration import estimate_respiration_bpm
from tests.vitals.streams import read


def pulse_of(beats_s, seconds=60, rate_hz=30, noise=0.0, seed=0, second_bump=0.4):
    since = (np.arange(round(seconds * rate_hz))[:, None] / rate_hz - beats_s) / np.diff(beats_s).mean()
    pulse = (np.exp(-((since / 0.15) ** 2)) + second_bump * np.exp(-(((since - 0.36) / 0.14) ** 2))).sum(axis=1)
    return pulse + noise * np.random.default_rng(seed).standard_normal(len(pulse))


def beats_of(rate_bpm, breaths_bpm=0.0, swing=0.0, scatter_s=0.0, seed=0):
    random, beats_s = np.random.default_rng(seed), [-1.3]
    while beats_s[-1] < 62:
        breath = np.sin(2 * np.pi * beats_s[-1] * breaths_bpm / 60)
        beats_s.append(beats_s[-1] + 60 / rate_bpm * (1 + swing * breath) + scatter_s * random.standard_normal())
    return np.array(beats_s)


def vitals_of(pulse, rate_bpm, rate_hz=30):
    found_s = find_beats(pulse, rate_hz, rate_bpm)
    return estimate_hrv(pulse, rate_hz, found_s), estimate_respiration_bpm(pulse, rate_hz, found_s)


@pytest.mark.parametrize(
    ("rate_bpm", "rate_hz", "second_bump"), [(43, 30, 0.4), (52, 30, 0.85), (72, 15, 0.4), (118, 25, 0.4), (172, 60, 0)]
)
def test_every_beat_is_found_once_and_between_samples(rate_bpm, rate_hz, second_bump):
    beats_s = beats_of(rate_bpm, 13, 0.05)
    found_s = find_beats(pulse_of(beats_s, rate_hz=rate_hz, second_bump=second_bump), rate_hz, rate_bpm * 1.04)
    nearest = np.abs(found_s[:, None] - beats_s).argmin(axis=1)
    assert np.all(np.diff(nearest) == 1)
    assert len(found_s) >= rate_bpm - 2
    assert np.std(found_s - beats_s[nearest]) < 0.004
    assert abs(np.mean(found_s - beats_s[nearest])) < 0.17 * 60 / rate_bpm


def test_a_beat_keeps_its_time_as_the_window_slides():
    pulse = pulse_of(beats_of(70, 15, 0.05), noise=0.05)
    early_s, late_s = find_beats(pulse[:600], 30, 70), find_beats(pulse[150:750], 30, 71) + 5
    shared_s = early_s[early_s > 7]
    assert np.abs(shared_s[:, None] - late_s).min(axis=1).max() < 0.01


@pytest.mark.parametrize(("swing", "scatter_s", "noise"), [(0.05, 0, 0.01), (0, 0.03, 0.01), (0.08, 0.01, 0.08)])
def test_hrv_matches_the_placed_beats(swing, scatter_s, noise):
    beats_s = beats_of(66, 15, swing, scatter_s)
    intervals_ms = 1000 * np.diff(beats_s[(beats_s > 0.5) & (beats_s < 59.5)])
    hrv, _ = vitals_of(pulse_of(beats_s, noise=noise), 66)
    assert hrv.rmssd_ms == pytest.approx(np.sqrt(np.mean(np.diff(intervals_ms) ** 2)), rel=0.1)
    assert hrv.sdnn_ms == pytest.approx(intervals_ms.std(), rel=0.1)


def test_an_early_beat_does_not_swell_hrv_and_many_withhold_it():
    beats_s = beats_of(72, 15, 0.02)
    plain, _ = vitals_of(pulse_of(beats_s), 72)
    beats_s[30] -= 0.25
    assert vitals_of(pulse_of(beats_s), 72)[0].rmssd_ms == pytest.approx(plain.rmssd_ms, abs=3)
    beats_s = beats_of(72, 15, 0.02)
    beats_s[::3] -= 0.25
    assert vitals_of(pulse_of(beats_s), 72) == (None, None)


def test_a_burst_of_movement_is_left_out_of_hrv():
    pulse = pulse_of(beats_of(72, 15, 0.03), noise=0.01)
    plain, _ = vitals_of(pulse, 72)
    pulse[600:900] += np.convolve(np.random.default_rng(1).standard_normal(300), np.hanning(7) / 4, "same")
    assert vitals_of(pulse, 72)[0].rmssd_ms == pytest.approx(plain.rmssd_ms, abs=3)


@pytest.mark.parametrize("noise", [0, 0.02, 0.05, 0.1, 0.3])
def test_a_metronome_gives_neither_large_hrv_nor_a_breathing_rate(noise):
    for seed, rate_bpm in enumerate(np.linspace(47, 141, 20)):
        pulse = pulse_of(beats_of(rate_bpm), 30 + 30 * (seed % 2), noise=noise, seed=seed)
        assert vitals_of(pulse, rate_bpm)[1] is None
        if seed % 4 == 0:
            assert (read(2.5 * (pulse - pulse.mean()), every_s=10)[-1].rmssd_ms or 0) < 15


@pytest.mark.parametrize(("rate_bpm", "noise_levels"), [(62, 1.5), (72, 3)])
def test_the_model_tidying_a_noisy_metronome_does_not_pass_for_hrv(rate_bpm, noise_levels):
    with Monitor() as monitor:
        frames = painted_frames(rate_bpm, 42, 160, 160, face_px=80, noise_levels=noise_levels)
        readings = [reading for frame, time_s in frames for reading in monitor.push(frame, time_s)]
    assert readings[-1].heart_rate_bpm == pytest.approx(rate_bpm, abs=1)
    assert all(reading.rmssd_ms is None or reading.rmssd_ms < 18 for reading in readings)
    assert all(reading.respiration_bpm is None for reading in readings)


@pytest.mark.parametrize("breaths_bpm", [9, 14.2, 21, 30])
@pytest.mark.parametrize("carrier", ["intervals", "heights", "baseline"])
def test_breathing_is_read_from_whatever_carries_it(carrier, breaths_bpm):
    breath = np.sin(2 * np.pi * np.arange(1800) / 1800 * breaths_bpm)
    pulse = pulse_of(beats_of(80, breaths_bpm, 0.04 * (carrier == "intervals")), noise=0.03)
    pulse = (pulse - pulse.mean()) * (1 + 0.15 * breath * (carrier == "heights")) + 0.1 * breath * (
        carrier == "baseline"
    )
    assert vitals_of(pulse, 80)[1] == pytest.approx(breaths_bpm, abs=0.5)


def test_a_wave_of_six_a_minute_is_not_taken_for_breathing():
    assert vitals_of(pulse_of(beats_of(70, 6, 0.06), noise=0.03), 70)[1] is None


@pytest.mark.parametrize("pulse", [np.empty(0), np.ones(20), np.zeros(1800)])
def test_a_short_or_flat_pulse_gives_nothing(pulse):
    assert vitals_of(pulse, 70) == (None, None)


def test_under_24_seconds_give_neither():
    pulse = pulse_of(beats_of(70, 15, 0.05), 22)
    last = read(2.5 * (pulse - pulse.mean()), every_s=2)[-1]
    assert (last.status, last.rmssd_ms, last.respiration_bpm) == ("ok", None, None)


def test_noise_alone_gives_nothing():
    for seed in range(30):
        assert vitals_of(np.random.default_rng(seed).standard_normal(1800), 50 + 3 * seed) == (None, None)
