# ruff: noqa: F811
import re
import signal
import threading
from itertools import combinations
from urllib.parse import urlsplit

import numpy as np
import pytest

from rppg_edge import Face, FaceSummary, Guide, Measurement, Missing, Reading, Status
from rppg_edge.frames import Frame
from rppg_edge.outputs.report import write_report
from rppg_edge.outputs.view.feed import Feed, RealTime
from rppg_edge.outputs.view.server import ViewServer
from rppg_edge.sources.iterable import FrameIterable
from tests.browser import browser, page  # noqa: F401
from tests.io.test_outputs import steady_result
from tests.io.tools import RATE_BPM, cut, remux, write
from tests.io.viewing import FACE, FRAME, new_feed, viewing, wait_for_state


def painted(page, selector, rgb):
    """Wait until a canvas holds this colour."""
    page.wait_for_function(
        """([selector, rgb]) => {
            const canvas = document.querySelector(selector);
            const data = canvas?.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data ?? [];
            return data.some((_, at) => at % 4 === 0 && rgb.every((level, k) => Math.abs(data[at + k] - level) < 4));
        }""",
        arg=[selector, rgb],
        polling=300,
    )


def assert_nobody_is_shown(page):
    wait_for_state(page, "Disconnected")
    assert not re.search(r"\d", page.inner_text("main"))
    assert not page.locator("section, .ok, .live").count()


def test_the_page_follows_the_real_command_through_a_stall_ctrl_c_and_a_restart(page, frames, clip, tmp_path):
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url) if request.url[:5] != "data:" else None)
    page.on("pageerror", lambda error: errors.append(error))
    page.set_viewport_size({"width": 480, "height": 800})
    with viewing(clip) as (process, url):
        page.goto(url)
        page.wait_for_selector("section.ok, section.result")
        process.send_signal(signal.SIGSTOP)
        assert_nobody_is_shown(page)
        process.send_signal(signal.SIGCONT)
        page.wait_for_selector(".result .guidance:text('Over the whole source')")
        assert float(page.inner_text(".rate b")) == pytest.approx(RATE_BPM, abs=1)
        painted(page, "#video", [0x34, 0xD3, 0x99])
        painted(page, ".wave", [0xFB, 0x71, 0x85])
        process.send_signal(signal.SIGINT)
        summary, log = process.communicate()
        assert (process.returncode, log) == (0, "")
        assert "Face 0: heart rate" in summary
        assert_nobody_is_shown(page)

    short = cut(
        remux(write(tmp_path / "a.mp4", frames[:90]), tmp_path / "b.mp4", options={"movflags": "faststart"}), 0.7
    )
    with viewing(short, port=urlsplit(url).port):
        page.wait_for_selector("#warnings :text('cut off')")
        wait_for_state(page, "Ended")
        assert "whole source" not in page.inner_text("main")
    assert not errors
    assert all(request.startswith(url) for request in requests)


def test_a_file_waits_for_its_first_viewer():
    feed = new_feed()
    pace = threading.Thread(target=RealTime(FrameIterable([]), feed.watched).on_frame, args=(FRAME, 0.0, []))
    pace.start()
    pace.join(0.5)
    assert pace.is_alive()
    next(feed.events())
    pace.join()


def show_until(page, feed, selector, faces, *readings, frame=FRAME):
    guide = Guide()
    feed.on_guidance(guide.update(frame, 9.0, faces, readings), guide)
    for _ in range(600):
        for reading in readings:
            feed.on_reading(reading)
        feed.on_frame(frame, 9.0, faces)
        if page.locator(selector).count():
            return
        page.wait_for_timeout(200)
    pytest.fail(f"{selector} never showed")


def test_the_page_gives_guidance_and_takes_a_number_down_when_video_stops(page):
    name = "<img src=x onerror=alert(1)>.mp4"
    feed, faces = new_feed(name), [FACE, Face(1, 300, 500, 300)]
    with ViewServer(feed) as server:
        page.goto(server.url)
        dark = Frame(np.zeros((120, 160, 3), np.uint8))
        show_until(page, feed, f"#notice:text('{Status.TOO_DARK.guidance}')", [], frame=dark)
        why = {"rmssd_ms": Missing.TOO_SHORT, "sdnn_ms": Missing.SIGNAL_UNCLEAR}
        readings = Reading(0, 9.0, Status.OK, 61.0, 0.9, 14.0, why_missing=why), Reading(1, 9.0, Status.TOO_DARK)
        reasons = ":has([data-unit-of=rmssd_ms]:text('needs longer')):has([data-unit-of=sdnn_ms]:text('unclear'))"
        selector = f"body:has(.rate b:text('61')){reasons} .guidance:text('{Status.TOO_DARK.guidance}')"
        show_until(page, feed, selector, faces, *readings)
        assert page.inner_text("#source") == name
        wait_for_state(page, "No signal")
        assert "61" not in page.inner_text("main")
        feed.on_frame(FRAME, 30.0, [FACE, Face(2, 300, 500, 300)])
        face = FaceSummary(0, Status.OK, 62.0, 0.9, 14.0, lowest_bpm=61.7, highest_bpm=62.4, trusted_s=5)
        feed.finish(
            Measurement(name, 210, 7.0, "lite", "onnx-cpu", (face, FaceSummary(1, Status.TOO_SHORT)), complete=False)
        )
        page.wait_for_selector(".result")
        assert "In view from 9 to 30 s. Steady at 62 bpm over 5 s." in page.inner_text("section")
        assert "In view from 9 to 9 s. The video of this face is too short" in page.inner_text("section + section")
        assert page.locator("[data-vital]").all_inner_texts()[:2] == ["62", "14"]


def test_on_a_phone_labels_stay_in_the_picture_and_all_text_can_be_read(page, tmp_path):
    page.set_viewport_size({"width": 360, "height": 700})
    feed = new_feed()
    with ViewServer(feed) as server:
        page.goto(server.url)
        corners = [Face(0, 100, 100, 200), Face(1, 1850, 80, 160), Face(2, 960, 540, 1080)]
        corners += [Face(3 + index, 700 + 130 * index, 800, 120) for index in range(4)]
        boxes = []
        while len(boxes) != 8:  # on a busy machine the page may see an outage in between
            show_until(page, feed, "#labels span", corners)
            boxes = page.evaluate(
                "[...document.querySelectorAll('#video, #labels span')].map(each => each.getBoundingClientRect())"
            )
    picture, *labels = boxes
    for label in labels:
        assert picture["left"] <= label["left"] < label["right"] <= picture["right"] + 1
        assert picture["top"] <= label["top"] < label["top"] + 14 < label["bottom"] <= picture["bottom"] + 1
    for a, b in combinations(labels, 2):
        assert min(a["right"], b["right"]) <= max(a["left"], b["left"]) + 1 or abs(a["top"] - b["top"]) >= 23

    write_report(steady_result(30), tmp_path / "a.html")
    page.goto((tmp_path / "a.html").as_uri())
    assert (
        min(page.locator("svg text").evaluate_all("all => all.map(each => each.getBoundingClientRect().height)")) > 11
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    ink, paper = (
        luminance(page.evaluate(f"getComputedStyle(document.querySelector('{selector}')).{style}"))
        for selector, style in (("body > p small", "color"), ("body", "backgroundColor"))
    )
    assert (paper + 0.05) / (ink + 0.05) >= 4.5


def luminance(css_colour):
    """As WCAG defines it."""
    levels = np.array(re.findall(r"\d+", css_colour), float) / 255
    return np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4) @ [0.2126, 0.7152, 0.0722]


def test_a_page_asks_for_pictures_as_wide_as_it_shows_them_and_for_none_while_hidden(page, patient, monkeypatch):
    widths_px, feed = [], new_feed()
    encode = feed.jpeg
    monkeypatch.setattr(feed, "jpeg", lambda width_px: widths_px.append(width_px) or encode(width_px))
    page.set_viewport_size({"width": 360, "height": 700})
    with ViewServer(feed) as server:
        feed.on_frame(FRAME, 0.0, [])
        assert not widths_px
        page.goto(server.url)
        painted(page, "#video", [40, 120, 200])
        assert set(widths_px) == {336}
        page.evaluate("() => { requestAnimationFrame = () => 0; }")  # as in a hidden tab
        widths_px.clear()
        feed.on_frame(FRAME, 1.0, [FACE])
        page.wait_for_selector("section")
        assert not widths_px


def test_warnings_go_when_the_camera_has_recovered_and_come_back_with_its_fault(page, patient):
    source = FrameIterable([])
    source.live, source.logs_warnings = True, False
    feed = Feed(source, "")
    with ViewServer(feed) as server:
        page.goto(server.url)
        for start_s in (0, 100):
            source.warn("lost (no answer); reconnecting")
            page.wait_for_selector("#warnings p:only-child:text('lost')")
            source.warn("reconnected after 3.0 s")
            for second in range(6):
                page.wait_for_selector("#warnings :text('reconnected')")
                feed.on_frame(FRAME, start_s + second, [])
            page.wait_for_selector("#warnings p", state="detached")
