import tracemalloc
from itertools import groupby

import numpy as np
import pytest

from rppg_edge import Missing, Reading, Status
from rppg_edge.measuring.summary import Summaries


def summarise(*items, keep_readings=True, confidence=0.9):
    summaries = Summaries(keep_readings)
    for second, item in enumerate([Status.WARMING_UP] * 4 + list(items)):
        is_status = isinstance(item, Status)
        summaries.add(Reading(0, second, item) if is_status else Reading(0, second, Status.OK, item, confidence))
    (face,) = summaries.faces()
    return face


def test_only_the_good_stretches_count():
    face = summarise(*[72] * 5, *[Status.TOO_MUCH_MOTION] * 30, 140, Status.NO_PULSE, *[72] * 3)
    assert (face.status, face.heart_rate_bpm, face.confidence) == ("ok", 72, 0.9)


def test_scattered_readings_give_no_rate():
    face = summarise(*[Status.NO_PULSE, 80, 81, Status.UNSTABLE_LIGHT, Status.UNSTABLE_LIGHT] * 50)
    assert (face.status, face.heart_rate_bpm) == ("unstable_light", None)


def test_every_ok_reading_is_enough():
    assert summarise(*[72] * 9, confidence=0.85).heart_rate_bpm == 72


def of_rates(rates_bpm, **slow):
    """The summary of a face whose true rate in each second is given, and whose readings are means of up to 10 s."""
    summaries = Summaries()
    for second in range(1, len(rates_bpm) + 1):
        values = {name: value for name, (value, seconds) in slow.items() if second in seconds}
        why = {} if values else {"rmssd_ms": "too_short" if second < 25 else Missing.SIGNAL_UNCLEAR}
        mean_bpm = np.mean(rates_bpm[max(second - 10, 0) : second])
        rated = Reading(0, second, Status.OK, mean_bpm, 0.9, why_missing=why, **values)
        summaries.add(rated if second >= 5 else Reading(0, second, Status.WARMING_UP))
    return summaries.faces()[0]


def test_two_plateaus_give_their_mean_and_range():
    face = of_rates([70] * 15 + [110] * 45)
    assert face.heart_rate_bpm == pytest.approx(100, abs=0.4)
    assert (face.lowest_bpm, face.highest_bpm, face.trusted_s) == (70, 110, 60)


@pytest.mark.parametrize("seconds", [8, 10, 12, 15, 25])
def test_a_short_clips_first_seconds_count_once(seconds):
    rates_bpm = 60 + 2 * np.arange(seconds)
    face = of_rates(rates_bpm)
    assert (face.heart_rate_bpm, face.trusted_s) == (pytest.approx(rates_bpm.mean(), abs=0.01), seconds)


@pytest.mark.parametrize("seed", range(10))
def test_the_trusted_seconds_are_those_in_the_windows_of_runs_of_three(seed):
    rng = np.random.default_rng(seed)
    items = [rng.uniform(50, 150) if rng.random() < 0.55 else Status.NO_PULSE for _ in range(120)]
    runs = [list(run) for _, run in groupby(enumerate(items, 5), lambda pair: pair[1] is Status.NO_PULSE)]
    trusted = dict(pair for run in runs if len(run) >= 3 and run[0][1] is not Status.NO_PULSE for pair in run)
    seconds = {second for end in trusted for second in range(max(end - 10, 0), end)}
    face = summarise(*items)
    assert face.trusted_s == len(seconds)
    assert (face.lowest_bpm, face.highest_bpm) == (min(trusted.values()), max(trusted.values()))
    assert face.lowest_bpm < face.heart_rate_bpm < face.highest_bpm


@pytest.mark.parametrize(
    ("seconds", "given", "rmssd_ms", "why"),
    [
        (20, (), None, "too_short"),
        (30, range(26, 31), 30, None),
        (60, (), None, "signal_unclear"),
        (60, range(26, 30), None, "signal_unclear"),
        (300, range(26, 90), None, "signal_unclear"),
        (300, range(100, 300), 30, None),
    ],
)
def test_hrv_must_cover_most_of_the_trusted_time(seconds, given, rmssd_ms, why):
    face = of_rates([70] * seconds, rmssd_ms=(30, given))
    assert (face.rmssd_ms, face.why_missing.get("rmssd_ms")) == (rmssd_ms, why)


def test_asking_for_a_summary_does_not_change_it():
    summaries = Summaries()
    for second, rate in enumerate([90, 90, None, 60, 60, 60]):
        summaries.add(Reading(0, second, Status.OK if rate else Status.NO_PULSE, rate, box=(second, 0, 50, 50)))
        (face,) = summaries.faces()
    assert (face.heart_rate_bpm, face.box) == (60, (2.5, 0, 50, 50))


def test_only_a_clip_that_was_long_enough_has_no_pulse():
    assert summarise(*[Status.NO_PULSE] * 2).status == "too_short"
    assert summarise(66, 66, Status.NO_FACE).status == "too_short"
    assert summarise(*[Status.TOO_DARK] * 2).status == "too_dark"
    assert summarise(*[Status.NO_PULSE] * 5).status == "no_pulse"


def test_a_slowly_changing_rate_gives_its_mean():
    assert summarise(*[70 + n / 20 for n in range(121)]).heart_rate_bpm == pytest.approx(73, abs=0.2)


def test_a_short_clip_counts_only_if_little_failed():
    assert summarise(66, 66).heart_rate_bpm == 66
    assert summarise(Status.NO_PULSE, 66, 66).heart_rate_bpm == 66
    assert summarise(*[Status.NO_PULSE] * 3, 66, 66).heart_rate_bpm is None
    assert summarise(Status.NO_PULSE, 66).heart_rate_bpm is None
    assert summarise().status == "too_short"


def test_passers_by_keep_their_results_in_little_memory():
    summaries = Summaries(keep_readings=False)
    tracemalloc.start()
    for face_id in range(1000):
        for second in range(4):
            summaries.add(Reading(face_id, 10 * face_id + second, Status.OK, 50 + face_id % 100, 0.9))
        summaries.add(Reading(face_id, 10 * face_id + 4, Status.NO_FACE))
    held_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held_bytes < 500 * 1000
    assert [face.heart_rate_bpm for face in summaries.faces()] == [50 + face_id % 100 for face_id in range(1000)]


def test_readings_can_be_left_out():
    face = summarise(*[72] * 5, keep_readings=False)
    assert (face.heart_rate_bpm, face.readings) == (72, ())
