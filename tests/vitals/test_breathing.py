"""Breathing that is there, breathing that is not, and what a 30 s check or a loss of the face leaves of it."""

import cv2
import numpy as np
import pytest

from rppg_edge import Face
from rppg_edge.frames import Frame
from rppg_edge.vitals.lift import estimate_lift
from rppg_edge.vitals.shoulders import Shoulders
from tests.vitals.streams import BLOOD_RGB, breaths, rates, read, seconds, tone, wave

TIMES_S = seconds(30)
METRONOME = wave(TIMES_S * 1.2)


def swinging(rate_bpm, breaths_bpm, swing, times_s=TIMES_S):
    return wave(np.cumsum(1 + swing * tone(breaths_bpm, times_s)) * rate_bpm / 1800)


def lift_of(y, x=0.0, head_y=None, seed=0):
    """Over the fidgeting of someone who sits fairly still."""
    positions = np.random.default_rng(seed).normal(0, 1e-4, (2, 4, len(y))).cumsum(2)
    positions[0] += x
    positions[1, 1:] += y
    positions[1, 0] += y if head_y is None else head_y
    return estimate_lift(positions[:, :1], positions[:, 1:], 0 * positions[:, :2], np.ones(len(y), bool), 30.0).rate_bpm


@pytest.mark.parametrize("rate_bpm", [8, 13.3, 21, 30])
def test_a_lift_of_half_a_percent_is_read(rate_bpm):
    assert lift_of(0.0025 * tone(rate_bpm, seconds(45))) == pytest.approx(rate_bpm, abs=0.5)


def test_a_lopsided_breath_is_not_read_at_twice_its_rate():
    assert lift_of(0.005 * (tone(12, TIMES_S) + 0.6 * tone(24, TIMES_S))) == pytest.approx(12, abs=0.5)


def test_the_shoulders_outrank_a_nodding_head():
    assert lift_of(0.004 * tone(14, TIMES_S), head_y=0.01 * tone(25, TIMES_S)) in (None, pytest.approx(14, abs=0.5))


def test_fidgeting_is_seldom_taken_for_breathing():
    assert sum(lift_of(0 * TIMES_S, seed=seed) is not None for seed in range(100)) <= 1


@pytest.mark.parametrize(
    ("y", "x"),
    [
        (0.005 * tone(15, TIMES_S), 0.03 * tone(15, TIMES_S)),
        (0.005 * tone(24, TIMES_S), 0.03 * tone(12, TIMES_S)),
        (0.1 * tone(15, TIMES_S), 0),
        (0.01 * tone(40, TIMES_S), 0),
        (0.01 * tone(5.5, TIMES_S), 0),
        (0.01 * tone(15, seconds(60)) * (seconds(60) < 48), 0),
    ],
    ids=["rocking", "pendulum", "exercise", "too fast", "too slow", "held breath"],
)
def test_other_motion_is_not_breathing(y, x):
    assert lift_of(y, x) is None


def follow(lifts_px, gains):
    texture = cv2.resize(np.random.default_rng(0).uniform(40, 200, (15, 20)), (240, 180), interpolation=cv2.INTER_CUBIC)
    shoulders, moved = Shoulders(), []
    for index, (lift_px, gain) in enumerate(zip(lifts_px, gains, strict=True)):
        picture = gain * cv2.warpAffine(texture.astype("f"), np.float32([[1, 0, 0], [0, 1, lift_px]]), (240, 180))
        moved.append(
            shoulders.follow(Frame(picture.round().astype(np.uint8), "gray"), Face(0, 120, 50, 70), index / 30)[0]
        )
    return np.array(moved).T


def test_shoulders_are_followed_to_a_fraction_of_a_pixel_whatever_the_light():
    lifts_px = 0.4 * tone(20, seconds(6))
    moved_px = 70 * follow(lifts_px, 1 + 0.05 * tone(50, seconds(6)))
    assert np.abs(moved_px[:3]).max() < 0.06
    assert np.std(moved_px[3:] - lifts_px, axis=1).max() < 0.1


def test_a_fast_shake_of_the_shoulders_does_not_alias_to_a_breath():
    moved = follow(0.7 * tone(285, TIMES_S), np.ones(900)).reshape(2, 3, -1)
    assert estimate_lift(0 * moved[:, :1], moved, 0 * moved[:, :2], np.ones(900, bool), 30.0).rate_bpm is None


def test_motion_gives_the_breathing_of_a_steady_heart_but_not_of_a_photograph():
    lift = 0.005 * tone(17, TIMES_S)
    motion = {"head": (0, lift), "shoulders": (0, lift), "every_s": 5}
    assert read(METRONOME, **motion)[-1].respiration_bpm == pytest.approx(17, abs=0.5)
    assert not breaths(read(0 * METRONOME, **motion))


@pytest.mark.parametrize("roll_rad", [np.pi / 2, np.pi, -2])
def test_someone_who_lies_down_breathes_along_their_own_body(roll_rad):
    lift = 0.005 * tone(17, TIMES_S)
    reading = read(METRONOME, head=(0, lift), shoulders=(0, lift), roll_rad=roll_rad, every_s=10)[-1]
    assert reading.respiration_bpm == pytest.approx(17, abs=0.5)


@pytest.mark.parametrize("shares", [(1, 1, 1), (1, 0.15, 0)], ids=["a camera that bobs", "a slow nod"])
@pytest.mark.parametrize("swing", [0, 0.03], ids=["alone", "and in the beats"])
def test_a_motion_that_is_not_the_shoulders_own_is_no_breath(shares, swing):
    head, shoulders, scene = ((0, 0.01 * share * tone(15, TIMES_S)) for share in shares)
    readings = read(swinging(72, 15, swing), head=head, shoulders=shoulders, scene=scene, every_s=10)
    assert not breaths(readings)
    assert readings[-1].why_missing["respiration_bpm"] == "signal_unclear"


def test_a_reading_says_why_each_vital_is_missing():
    readings = read(METRONOME, every_s=2)
    assert readings[0].why_missing == {}
    assert readings[5].why_missing == dict.fromkeys(("respiration_bpm", "rmssd_ms", "sdnn_ms"), "too_short")
    assert readings[-1].why_missing == {"respiration_bpm": "signal_unclear"}


@pytest.mark.parametrize("cause", ["bob", "lamp"])
def test_the_difference_between_the_pulse_and_a_disturbance_is_not_breathing(cause):
    blood, other = wave(TIMES_S * 95 / 60), tone(110, TIMES_S)
    causes = {"bob": {"head": (0, 0.002 * other)}, "lamp": {"room_lamp": 0.005 * other[:, None, None] * BLOOD_RGB}}
    assert breaths(read(blood + 0.2 * other, blood, every_s=5))  # so it is the cause that rules it out
    readings = read(blood + 0.2 * other, blood, every_s=5, **causes[cause])
    assert rates(readings)
    assert not breaths(readings)


def test_the_difference_between_a_harmonic_and_the_frame_rate_is_not_breathing():
    pulse = swinging(140, 20, 0.03)
    assert read(pulse, every_s=5)[-1].respiration_bpm == pytest.approx(20, abs=0.5)
    assert not breaths(read(pulse, every_s=5, frame_rate_hz=12))


@pytest.mark.parametrize("rate_bpm", [48, 75, 110])
def test_hrv_and_breathing_are_there_before_thirty_seconds(rate_bpm):
    reading = read(swinging(rate_bpm, 12, 0.04, seconds(28)), every_s=4)[-1]
    assert reading.respiration_bpm == pytest.approx(12, abs=0.5)
    assert reading.sdnn_ms == pytest.approx(60_000 / rate_bpm * 0.04 / 2**0.5, rel=0.25)


@pytest.mark.parametrize("lost_s", [0.6, 2, 3])
def test_a_loss_costs_only_its_own_samples(lost_s):
    pulse = swinging(72, 15, 0.04)
    seen = (TIMES_S < 12.3) | (12.3 + lost_s <= TIMES_S)
    readings = read(np.where(seen, pulse, 5 * tone(110, TIMES_S)), pulse * seen, seen=seen)
    assert rates(readings) == pytest.approx([72] * 26, abs=2)
    times_s = np.concatenate([reading.pulse_times_s for reading in readings])
    assert np.all(np.diff(times_s) > 0.03)
    assert len(times_s) >= seen.sum() - 12
    for time_s in (*times_s, *(time_s for reading in readings for time_s in reading.beat_times_s)):
        assert seen[round(30 * time_s)]
    assert readings[-1].rmssd_ms == pytest.approx(read(pulse, every_s=10)[-1].rmssd_ms, rel=0.15)
    assert readings[-1].respiration_bpm == pytest.approx(15, abs=0.7)


def test_a_window_needs_enough_seen_seconds():
    times_s = seconds(14)
    assert not rates(read(wave(times_s * 1.2), seen=times_s % 3 < 1))
