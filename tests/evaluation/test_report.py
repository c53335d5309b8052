import shutil

import numpy as np
import pytest

from rppg_edge.painting import pulse_wave
from rppg_edge.readings import Reading, Status
from rppg_training.datasets.labels import Labels, heart_rate_signal, ppg_signal
from rppg_training.evaluation import Report
from rppg_training.evaluation.agreement import agreement
from rppg_training.evaluation.doubt import counted_rate_bpm
from rppg_training.evaluation.page import write_page
from rppg_training.evaluation.scores import VideoResult
from rppg_training.evaluation.stream import score_readings

TIME_S = np.arange(40 * 30) / 30
NAME = "<img src=x onerror=alert(1)> & $co"


def streamed(name, labels, measured_bpm, seconds=range(6, 40)):
    readings = [Reading(0, float(second), Status.OK, measured_bpm) for second in seconds]
    return VideoResult("plain", name, name, {}, score_readings(readings, labels, 39.9)[0])


@pytest.fixture(scope="module")
def report():
    """The first sensor slips for 4 s, the second model is 10 bpm off, and the third answers ten times."""
    slip = 6 * np.sin(2 * np.pi * 0.9 * TIME_S) * (np.abs(TIME_S - 22) < 2)
    videos = [
        streamed("slipped", Labels(ppg_signal(TIME_S, pulse_wave(TIME_S * 1.5) + slip)), 90.0),
        streamed(NAME, Labels(ppg_signal(TIME_S, pulse_wave(TIME_S * 50 / 60))), 60.0),
        streamed("rate", Labels(None, heart_rate_signal(TIME_S, np.full(1200, 130.0))), 131.0, range(6, 16)),
    ]
    return Report("m.onnx", "numpy", "stream", videos, {NAME: NAME}, model_sha256="ab" * 32, options={"data": [NAME]})


def test_beats_are_counted_at_any_rate_and_under_a_wandering_gain():
    random = np.random.default_rng(0)
    for rate_bpm in random.uniform(42, 200, 100):
        gain = np.exp(0.7 * np.sin(random.uniform(0, 1) * TIME_S[:300]))
        wave = gain * pulse_wave(TIME_S[:300] * rate_bpm / 60 + random.random()) + random.normal(0, 0.02, 300)
        assert counted_rate_bpm(wave, 30) == pytest.approx(rate_bpm, abs=1.5)


def test_a_spoiled_reference_is_marked_and_a_wrong_model_is_not(report):
    slipped, wrong, rate = (video.windows for video in report.videos)
    misleading = [window for window in slipped if abs(window.reference_bpm - 90) > 5]
    assert misleading and all(window.doubtful for window in misleading)
    assert all(20 < window.stop_s < 35 for window in slipped if window.doubtful)
    assert ({window.doubtful for window in wrong}, {window.doubtful for window in rate}) == ({False}, {None})

    doubtful, document = sum(window.doubtful for window in slipped), report.to_dict()
    every, sure = document["overall"], document["without_doubtful"]
    assert (every["windows"], every["answers"], every["answers_over_5_bpm"]) == (102, 78, 34 + len(misleading))
    assert (sure["windows"], sure["answers_over_5_bpm"]) == (102 - doubtful, 34)
    assert f"Without the {doubtful} doubtful seconds:\n  seconds within 3 bpm: " in report.to_table()
    assert f"({44 - doubtful} of {102 - doubtful})" in report.to_table()
    assert document["rate_bands"]["120 or more"]["mae_bpm"] == pytest.approx(1)
    assert sum(band["windows"] for band in document["rate_bands"].values()) == 102


@pytest.mark.parametrize(("counts", "between_bpm"), [((1,) * 12, 2), ((20, 12, 5, 9), 2), ((10, 10, 10), 0.5)])
def test_the_intervals_hold_the_true_bias_and_limit_nineteen_times_in_twenty(counts, between_bpm):
    random, held = np.random.default_rng(0), []
    for _ in range(150):
        errors_bpm = [1 + random.normal(0, between_bpm) + random.normal(0, 1, count) for count in counts]
        found = agreement(errors_bpm, sum(counts))
        (low, high), (lowest, highest) = found.bias_interval_bpm, found.limit_intervals_bpm[1]
        held.append((low < 1 < high, lowest < 1 + 1.96 * np.hypot(between_bpm, 1) < highest))
    assert np.mean(held, axis=0) == pytest.approx([0.95, 0.95], abs=0.05)


def test_the_bias_s_interval_is_student_s_for_one_answer_a_person():
    errors_bpm = np.random.default_rng(0).normal(1, 2, 12)
    reach_bpm = 2.201 * errors_bpm.std(ddof=1) / np.sqrt(12)
    found = agreement(list(errors_bpm[:, None]), 12)
    assert found.bias_interval_bpm == pytest.approx(errors_bpm.mean() + np.array([-1, 1]) * reach_bpm, abs=0.04)


def test_a_browser_shows_the_page_from_one_file_with_names_as_text(report, tmp_path):
    chromium = shutil.which("chromium") or pytest.skip("chromium is not installed")
    write_page([report], tmp_path / "report.html")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page(viewport={"width": 390, "height": 800})
        fetched = []
        page.on("request", lambda request: fetched.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        assert len(fetched) == 1
        assert page.locator("img, script").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert page.locator("svg").count() == 1 + 3
        assert page.locator("circle").count() == 78
        assert (
            len(set(page.locator("circle:not([stroke])").evaluate_all("all => all.map(c => c.getAttribute('fill'))")))
            == 3
        )
        text = page.inner_text("body")
    for fact in (NAME, "ab" * 32, report.provenance["version"], report.provenance["date"], "(78 of 102)", "under 60"):
        assert fact in text
