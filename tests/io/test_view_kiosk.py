# ruff: noqa: F811
import re

import numpy as np
import pytest

from rppg_edge import SpotCheck
from rppg_edge.measuring.measurement import Observer, play
from rppg_edge.outputs.view.feed import Feed
from rppg_edge.outputs.view.kiosk import Kiosk
from rppg_edge.outputs.view.server import ViewServer
from rppg_edge.painting import Person, painted_scene
from rppg_edge.sources.iterable import FrameIterable
from tests.browser import browser, page  # noqa: F401
from tests.io.tools import RATE_BPM
from tests.io.viewing import viewing, wait_for_state


def test_a_spot_check_shows_progress_and_then_one_result(page, clip):
    page.set_viewport_size({"width": 480, "height": 800})
    with viewing(clip, "--spot-check", "--check-seconds", 8, "--duration", 10) as (process, url):
        page.goto(url)
        page.wait_for_selector("section.result")
        assert float(page.inner_text(".rate b")) == pytest.approx(RATE_BPM, abs=2)
        summary, _ = process.communicate()
    assert (process.returncode, summary.count("heart rate")) == (0, 1)


def visitors(*stays):
    """Portrait video of people who each stand in one place, as (rate, from, until), one after another."""
    people = [
        Person(rate_bpm, lambda t, span=span: (96, 160) if span[0] <= t < span[1] else None, 88, 3 * index, tone)
        for index, ((rate_bpm, *span), tone) in enumerate(zip(stays, (0.3, 0.8, 0.2), strict=False))
    ]
    return painted_scene(people, np.arange(15 * stays[-1][2]) / 15, 192, 340)


def run_kiosk(page, video, looks=None, live=False):
    """Play through a kiosk, calling `looks[second]` on the way. Gives what was printed."""

    class Look(Observer):
        def on_frame(self, frame, time_s, faces):
            (looks or {}).get(time_s, list)()

    source, printed = FrameIterable(video), []
    source.live = live
    with SpotCheck(7) as check:
        kiosk = Kiosk(check, source, printed.append)
        with ViewServer(feed := Feed(source, "model lite on onnx-cpu", kiosk)) as server:
            page.goto(server.url)
            feed.finish(play(source, kiosk, [feed, Look()]), stays=True)
            wait_for_state(page, "Ended")
    return [*printed, *kiosk.unfinished()]


def assert_seen_without_scrolling(page, *selectors):
    size = page.viewport_size
    for selector in selectors:
        box = page.wait_for_selector(selector).bounding_box()
        assert 0 <= box["y"] < box["y"] + box["height"] <= size["height"], selector
        assert 0 <= box["x"] < box["x"] + box["width"] <= size["width"], selector


@pytest.mark.parametrize("live", [False, True])
def test_on_a_phone_each_person_sees_their_own_check_and_no_other_s_number(live, page, patient):
    def sees_own_result():
        assert_seen_without_scrolling(page, "section.result", "#say", "#progress", "#video")
        assert float(page.inner_text(".rate b")) == pytest.approx(60, abs=2)

    def sees_no_number():
        page.wait_for_selector("section.result", state="detached")
        assert_seen_without_scrolling(page, "#say:not(:text('Done'))", "#progress", "#video")
        assert not re.search(r"\d\d bpm", page.inner_text("main"))

    page.set_viewport_size({"width": 360, "height": 640})
    looks = {8: sees_own_result, 10: sees_no_number, 14: sees_no_number}
    result, unfinished = run_kiosk(page, visitors((60, 0, 9), (105, 10, 15)), looks, live)
    assert re.search(r"checked from 0 to [78] s", result)
    assert re.match(r"The check from 1[012] to 15 s did not finish: too short", unfinished)
    assert page.inner_text("#unfinished") == unfinished
    assert page.is_visible("#video") == live
    titles = page.locator("section h2").all_inner_texts()
    assert [title[:20] for title in titles] == ([] if live else ["Earlier person, 0 to"])


def test_the_end_of_a_file_lists_each_result_and_why_a_check_has_none(page, patient):
    run_kiosk(page, visitors((60, 0, 8), (None, 8, 21), (105, 21, 31)))
    assert list(map(float, page.locator(".rate b").all_inner_texts())) == pytest.approx([60, 105], abs=2)
    assert re.fullmatch(r"Earlier person, 2[123] to (28|29|30) s", page.inner_text("section + section h2"))
    assert "did not finish: no pulse." in page.inner_text("#unfinished")


def test_the_end_says_that_two_people_kept_the_check_from_starting(page, patient):
    pair = [Person(60, (96, 96), 80), Person(90, (288, 96), 80, seed=1)]
    printed = run_kiosk(page, painted_scene(pair, np.arange(60) / 15, 384, 192))
    assert page.locator("#unfinished p").all_inner_texts() == printed
    assert "did not finish: two people" in printed[-1]
