import numpy as np
import pytest

from rppg_edge import ModelError
from rppg_edge.vitals.disturbances import Disturbances
from rppg_edge.vitals.trust import judge

TIMES_S = np.arange(300) / 30
BLOOD_RGB = np.array([0.4, 1, 0.65])
BELIEVES_ANYTHING = {"bias": 10.0}


def tone(rate_bpm, phase_rad=0.0):
    return np.sin(2 * np.pi * rate_bpm / 60 * TIMES_S + phase_rad)


def surroundings(blood=0.0, sway=0.0, lamp=0.0, lit_cells=20, seed=0):
    """Blood and lamp are shares of the light, and sway is in face sizes."""
    rng = np.random.default_rng(seed)
    motion = rng.normal(0, 1e-4, (4, 300))
    motion[1] += sway
    light = 1 + np.outer(lamp * np.ones(300), BLOOD_RGB)
    background = 100 + rng.normal(0, 0.2, (20, 300, 3))
    background[:lit_cells] *= light
    skin_rgb = 150 * light * (1 - np.outer(blood * np.ones(300), BLOOD_RGB)) + rng.normal(0, 0.03, (300, 3))
    return Disturbances(motion, background, skin_rgb, 30.0)


@pytest.mark.parametrize(
    ("cause", "status"),
    [
        ({"sway": 0.02 * tone(80, 1)}, "too_much_motion"),
        ({"sway": 0.04 * tone(40)}, "too_much_motion"),
        ({"lamp": 0.003 * tone(80)}, "unstable_light"),
    ],
)
def test_a_rhythm_that_a_disturbance_explains_is_refused_with_its_harmonic(cause, status):
    assert judge(tone(80) + 0.4 * tone(160), surroundings(**cause), BELIEVES_ANYTHING).status == status


@pytest.mark.parametrize("cause", ["sway", "lamp"])
@pytest.mark.parametrize("other_bpm", [50, 65, 88, 120])
def test_a_pulse_beside_a_stronger_disturbance_is_kept(cause, other_bpm):
    around = surroundings(0.002 * tone(75), **{cause: 0.02 * tone(other_bpm)})
    verdict = judge(tone(75) + 3 * tone(other_bpm, 2), around, BELIEVES_ANYTHING)
    assert verdict.heart_rate_bpm == pytest.approx(75, abs=1)


@pytest.mark.parametrize(("height", "rate_bpm"), [(0.05, 104), (0.25, None), (0.45, None), (0.7, 52)])
def test_a_rate_that_may_be_a_harmonic_is_withheld(height, rate_bpm):
    verdict = judge(tone(104) + height * tone(52, 1), surroundings(), BELIEVES_ANYTHING)
    assert (round(verdict.heart_rate_bpm) if verdict.status == "ok" else None) == rate_bpm


def test_the_nod_that_comes_with_each_beat_is_no_disturbance():
    assert judge(tone(75), surroundings(0.002 * tone(75), sway=0.002 * tone(75, 1)), {}).status == "ok"


def test_a_screen_in_a_corner_is_no_disturbance():
    around = surroundings(0.002 * tone(75))
    around.background[:3] += 5 * tone(75)[:, None]
    assert judge(tone(75), around, {}).status == "ok"


def test_a_clean_wave_that_the_skin_does_not_show_is_refused_from_an_uncalibrated_model():
    assert all(judge(tone(50 + seed), surroundings(seed=seed), {}).status == "no_pulse" for seed in range(100))


def test_a_calibration_from_a_later_release_is_refused():
    with pytest.raises(ModelError, match="upgrade"):
        judge(tone(75), surroundings(), {"bias": 1.0, "novel": 1.0})
