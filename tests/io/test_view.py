# ruff: noqa: F811
import re
import signal
import socket
import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from itertools import combinations
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest

from rppg_edge import Face, FaceSummary, Guide, InputError, Measurement, Missing, Reading, SpotCheck, Status
from rppg_edge.frames import Frame
from rppg_edge.measuring.measurement import Observer, play
from rppg_edge.outputs.report import write_report
from rppg_edge.outputs.view.feed import Feed, RealTime
from rppg_edge.outputs.view.kiosk import Kiosk
from rppg_edge.outputs.view.server import ViewServer
from rppg_edge.painting import Person, painted_scene
from rppg_edge.sources.iterable import FrameIterable
from tests.browser import browser, page  # noqa: F401
from tests.io.test_outputs import steady_result
from tests.io.tools import RATE_BPM, cut, remux, start, write

FRAME = Frame(np.full((1080, 1920, 3), (200, 120, 40), np.uint8))
FACE = Face(0, 900, 500, 300)


def new_feed(name="a.mp4"):
    source = FrameIterable([])
    source.name = name
    return Feed(source, "model lite on onnx-cpu")


@pytest.fixture(scope="module")
def server():
    with ViewServer(feed := new_feed()) as server:
        feed.on_frame(Frame(np.zeros((8, 8, 3), np.uint8)), 0.0, [])
        yield server


def status_of(server, path, headers=None):
    connection = HTTPConnection("127.0.0.1", server.server_address[1])
    connection.request("GET", path, headers=headers or {})
    with connection.getresponse() as response:
        return response.status


@pytest.mark.parametrize("path", ["/", "/events", "/page.js", "/picture?width=8"])
@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:9", "Origin": "http://localhost:9", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "[::1]:9"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "localhost.other.example", "Origin": "http://localhost.other.example"}, 403),
        ({"Host": "[broken"}, 403),
        ({"Host": ""}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:9"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
    ],
)
def test_only_the_page_s_own_requests_are_answered(path, headers, status, server):
    assert status_of(server, path, headers) == status


def test_no_other_file_is_served(server):
    assert {status_of(server, path) for path in ("/server.py", "/../plots.py", "/page.js/../feed.py")} == {404}


def test_beyond_loopback_the_feed_needs_its_key(monkeypatch):
    def bind_loopback_instead(server):
        server.socket.bind(("127.0.0.1", 0))
        server.server_address = ("0.0.0.0", server.socket.getsockname()[1])

    monkeypatch.setattr(ViewServer, "server_bind", bind_loopback_instead)
    with ViewServer(new_feed(), "0.0.0.0") as server:
        queries = ["", "?key=", "?key=wrong", f"?{urlsplit(server.url).query}"]
        assert [status_of(server, f"/events{query}") for query in queries] == [403, 403, 403, 200]
        server.feed.on_frame(FRAME, 0.0, [])
        assert [status_of(server, f"/picture{query or '?'}&width=8") for query in queries] == [403, 403, 403, 200]


@pytest.mark.parametrize("width", ["", "-1", "1.5", "wide", "9" * 5000])
def test_a_picture_needs_a_width(width, server):
    assert status_of(server, f"/picture?width={width}") == 400


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="in use; choose another"):
        ViewServer(new_feed(), port=taken.getsockname()[1])


def test_a_slow_page_misses_frames_but_no_readings(patient):
    feed = new_feed()
    events = feed.events()
    next(events)
    for start_s in (0, 100, 200):
        for time_s in range(start_s, start_s + 100):
            feed.on_reading(Reading(0, time_s, Status.WARMING_UP))
            feed.on_frame(FRAME, time_s, [FACE])
        *readings, frame = (next(events) for _ in range(101))
        assert [reading["time_s"] for reading in readings] == list(range(start_s, start_s + 100))
        assert frame["time_s"] == start_s + 99


@pytest.mark.parametrize(("shown_px", "shape"), [(336, (189, 336, 3)), (3000, (540, 960, 3))])
def test_a_picture_is_no_larger_than_it_is_shown(shown_px, shape):
    feed = new_feed()
    feed.on_frame(FRAME, 0.0, [])
    picture = cv2.imdecode(np.frombuffer(feed.jpeg(shown_px), np.uint8), cv2.IMREAD_COLOR)
    assert picture.shape == shape
    assert picture[0, 0] == pytest.approx([200, 120, 40], abs=3)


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


@contextmanager
def viewing(source, *options, port=0):
    with start("view", source, "--port", port, *options) as process:
        try:
            yield process, re.search(r"http://127\.0\.0\.1:\d+/", process.stdout.readline())[0]
        finally:
            process.kill()


def wait_for_state(page, state):
    page.wait_for_selector(f"#state:text-is('{state}')")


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


def test_a_spot_check_shows_progress_and_then_one_result(page, clip):
    page.set_viewport_size({"width": 480, "height": 800})
    with viewing(clip, "--spot-check", "--check-seconds", 8, "--duration", 10) as (process, url):
        page.goto(url)
        page.wait_for_selector("section.result")
        assert float(page.inner_text(".rate b")) == pytest.approx(RATE_BPM, abs=2)
        summary, _ = process.communicate()
    assert (process.returncode, summary.count("heart rate")) == (0, 1)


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


@pytest.fixture
def patient(monkeypatch):
    """A test may hold the video still for as long as it looks at the page."""
    monkeypatch.setattr("rppg_edge.outputs.view.feed._SILENCE_S", 600)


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


def test_pages_are_told_of_ten_frames_a_second_and_of_the_last(patient):
    feed, times_s = new_feed(), []
    events = feed.events()
    next(events)
    for first in range(0, 30, 3):
        for index in range(first, first + 3):
            feed.on_frame(FRAME, index / 30, [])
        times_s.append(next(events)["time_s"])
    feed.finish(Measurement("a.mp4", 30, 1.0, "lite", "onnx-cpu", (FaceSummary(0, Status.TOO_SHORT),), complete=False))
    assert [*times_s, next(events)["time_s"]] == [index / 30 for index in (*range(0, 30, 3), 29)]
    assert next(events)["faces"][0]["guidance"].startswith("Over the 1 s that were read.")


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
