import numpy as np
import pytest

from rppg_edge.vitals.spectrum import estimate_rate_bpm, snr_db

TIMES_S = np.arange(300) / 30


def tone(rate_bpm, phase_rad=0.0):
    return np.sin(2 * np.pi * rate_bpm / 60 * TIMES_S + phase_rad)


@pytest.mark.parametrize("seed", range(30))
def test_the_rate_is_far_finer_than_the_six_bpm_grid(seed):
    rng = np.random.default_rng(seed)
    rate_bpm = rng.uniform(40, 200)
    pulse = tone(rate_bpm, rng.uniform(0, 7)) + rng.normal(0, 0.1, 300) + 50 + 3 * TIMES_S
    assert estimate_rate_bpm(pulse, 30) == pytest.approx(rate_bpm, abs=0.15)


@pytest.mark.parametrize(("rate_bpm", "order"), [(42, 2), (52, 2), (95, 2), (50, 3)])
def test_a_stronger_harmonic_is_not_the_rate(rate_bpm, order):
    assert estimate_rate_bpm(tone(rate_bpm) + 1.4 * tone(order * rate_bpm, 1), 30) == pytest.approx(rate_bpm, abs=0.3)


def test_a_weak_rhythm_at_half_the_rate_is_not_the_rate():
    assert estimate_rate_bpm(tone(120) + 0.3 * tone(60), 30) == pytest.approx(120, abs=0.3)


def test_a_flat_signal_has_no_rate():
    assert estimate_rate_bpm(np.zeros(300), 30) is None


def test_snr_counts_the_rate_and_its_double_against_the_rest():
    pulse = np.tile(2 * tone(72) + tone(144) + tone(108), 3)
    assert snr_db(pulse, 30, 72) == pytest.approx(10 * np.log10(5), abs=0.05)
