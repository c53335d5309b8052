"""Rhythms that are not the pulse, given to the guards by a model that believes them all."""

import numpy as np
import pytest

from tests.vitals.streams import BLOOD_RGB, HEAD, X, Y, bumps, rates, read, seconds, tone, wave

TIMES_S = seconds(11)
NO_BLOOD = 0 * TIMES_S


def flicker(rate_bpm, depth, cycles=0.0, colour=BLOOD_RGB):
    return depth * tone(rate_bpm, TIMES_S[:, None], cycles)[..., None] * colour


def assert_refused(readings, status):
    assert not rates(readings)
    assert readings[-1].status == status


@pytest.mark.parametrize("cycles", [1.2 * Y, 5 * Y, -2 * X])
def test_bands_that_cancel_in_every_cell_are_seen_to_travel(cycles):
    assert_refused(read(tone(100, TIMES_S), NO_BLOOD, lamp=flicker(100, 0.02, cycles)), "unstable_light")


def test_bands_that_cancel_in_the_background_are_seen_in_its_cells():
    room_lamp = flicker(100, 0.02, np.arange(48) // 8 / 6)
    assert_refused(read(tone(100, TIMES_S), room_lamp=room_lamp), "unstable_light")


@pytest.mark.parametrize("room_level", [0, 100, 300])
@pytest.mark.parametrize(("hair_rgb", "colour"), [((40, 35, 30), BLOOD_RGB), ((150, 115, 95), (0, 1, 0))])
def test_a_lamp_on_the_head_alone_is_no_pulse(room_level, hair_rgb, colour):
    lamp = flicker(84, 0.005, colour=colour) * HEAD[:, None]
    readings = read(tone(84, TIMES_S), NO_BLOOD, lamp=lamp, room_level=room_level, hair_rgb=hair_rgb)
    assert_refused(readings, "unstable_light")


@pytest.mark.parametrize("hair_rgb", [(40, 35, 30), (150, 115, 95)])
@pytest.mark.parametrize("room_level", [0, 300])
def test_a_pulse_is_read_in_a_black_or_clipped_room(room_level, hair_rgb):
    readings = read(wave(TIMES_S * 1.2), room_level=room_level, hair_rgb=hair_rgb)
    assert rates(readings) == pytest.approx([72] * 7, abs=1)


def test_a_pulse_is_found_under_a_lamp_on_the_head():
    blood = wave(TIMES_S * 1.2)
    readings = read(blood + 3 * tone(100, TIMES_S), blood, lamp=flicker(100, 0.01) * HEAD[:, None])
    assert len(rates(readings)) >= 4
    assert rates(readings) == pytest.approx([72] * len(rates(readings)), abs=2)


@pytest.mark.parametrize("rate_bpm", [28, 30, 35, 38.5, 206, 225, 240, 280])
def test_a_rate_outside_the_range_is_named(rate_bpm):
    assert not rates(readings := read(wave(TIMES_S * rate_bpm / 60)))
    assert readings[-1].status in ("out_of_range", "irregular_rhythm" if rate_bpm < 40 else "out_of_range")


@pytest.mark.parametrize(("rate_bpm", "output_bpm"), [(30, 60), (240, 120)])
def test_a_model_that_folds_a_rate_into_the_range_is_not_believed(rate_bpm, output_bpm):
    assert_refused(read(tone(output_bpm, TIMES_S), wave(TIMES_S * rate_bpm / 60)), "out_of_range")


@pytest.mark.parametrize("rate_bpm", [41, 198])
def test_the_ends_of_the_range_are_read(rate_bpm):
    assert read(wave(TIMES_S * rate_bpm / 60))[-1].heart_rate_bpm == pytest.approx(rate_bpm, abs=0.5)


def test_a_very_slow_rate_waits_for_six_beats():
    readings = read(wave(TIMES_S * 42 / 60))
    assert [reading.status for reading in readings[4:9]] == ["warming_up"] * 4 + ["ok"]


@pytest.mark.parametrize("rate_bpm", [60, 68, 87, 100, 120])
@pytest.mark.parametrize(("coupling", "height"), [(0.36, 0.45), (0.3, 0.7), (0.33, 0.3)])
def test_bigeminy_gives_its_rate_or_none(rate_bpm, coupling, height):
    pair_s = 120 / rate_bpm
    beats_s = (np.arange(-1, 12)[:, None] + (0.2, 0.2 + coupling)).ravel() * pair_s
    readings = read(bumps(beats_s, TIMES_S, np.tile((1, height), 13), 0.08 * pair_s))
    assert all(abs(rate - rate_bpm) < 3 for rate in rates(readings))
    assert readings[-1].status in ("ok", "irregular_rhythm")


def test_an_early_beat_on_the_last_ones_tail_is_not_taken_for_a_slow_pulse():
    beats_s = np.arange(-1, 9) * 1.45
    pulse = (
        bumps(beats_s, TIMES_S)
        + 0.6 * bumps(beats_s + 0.25, TIMES_S, width_s=0.3)
        + 0.6 * bumps(beats_s + 0.55, TIMES_S)
    )
    assert_refused(read(pulse), "irregular_rhythm")


def test_a_deep_dicrotic_wave_is_no_second_beat():
    beats_s = np.arange(-1, 17) * 60 / 84
    pulse = bumps(beats_s, TIMES_S, width_s=0.11) + 0.25 * bumps(beats_s + 0.34, TIMES_S, width_s=0.09)
    assert rates(read(pulse)) == pytest.approx([84] * 7, abs=1)


@pytest.mark.parametrize("seed", range(3))
def test_random_intervals_are_irregular(seed):
    beats_s = np.cumsum(np.random.default_rng(seed).uniform(0.5, 1.1, 40)) - 1
    readings = read(bumps(beats_s, seconds(24), width_s=0.16), every_s=2)
    assert {reading.status for reading in readings[-5:]} == {"irregular_rhythm"}


def test_a_slow_pulse_after_uneven_beats_may_hide_every_second_beat():
    intervals_s = [*np.random.default_rng(0).uniform(0.5, 1.1, 20), *[1.2] * 20]
    assert not rates(read(bumps(np.cumsum(intervals_s) - 1, seconds(36), width_s=0.2), every_s=4)[4:])


def test_the_rate_between_a_few_early_beats_is_read():
    beats_s = np.arange(-1, 50) * 0.8
    beats_s[[8, 16, 24]] -= 0.25
    assert read(bumps(beats_s, seconds(36), width_s=0.16), every_s=2)[-1].heart_rate_bpm == pytest.approx(75, abs=1)


def test_a_rising_rate_is_read_as_the_windows_mean():
    readings = read(wave((70 * TIMES_S + 0.06 * TIMES_S**3) / 60))
    assert readings[-1].heart_rate_bpm == pytest.approx(70 + 0.06 * (11**3 - 1) / 10, abs=1)


@pytest.mark.parametrize(("bias", "status"), [(1.3, "no_pulse"), (1.5, "ok")])
def test_a_rate_needs_a_confidence_of_four_fifths(bias, status):
    assert read(wave(TIMES_S * 1.2), calibration={"bias": bias}, every_s=11)[-1].status == status


def test_a_pulse_that_stops_is_not_read_on_from_the_windows_past():
    assert not rates(read(wave(TIMES_S * 1.2) * (TIMES_S < 8))[-2:])


@pytest.mark.parametrize("times", [1.5, 2.5, 7 / 3])
def test_a_lamp_that_falls_in_step_every_few_beats_is_no_irregular_rhythm(times):
    lamp = flicker(54 * times, 0.01)
    readings = read(wave(TIMES_S * 0.9), lamp=lamp, room_lamp=lamp)
    assert readings[-1].heart_rate_bpm == pytest.approx(54, abs=1)
