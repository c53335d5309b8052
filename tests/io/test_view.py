import base64
import re
import shutil
import signal
import socket
import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest

from rppg_edge import Face, FaceSummary, Guide, InputError, Measurement, Reading, Status
from rppg_edge.frames import Frame
from rppg_edge.outputs.report import write_report
from rppg_edge.outputs.view.feed import Feed, RealTime
from rppg_edge.outputs.view.server import ViewServer
from rppg_edge.sources.iterable import FrameIterable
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
    with ViewServer(new_feed()) as server:
        yield server


def status_of(server, path, headers=None):
    connection = HTTPConnection("127.0.0.1", server.server_address[1])
    connection.request("GET", path, headers=headers or {})
    with connection.getresponse() as response:
        return response.status


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("chromium is not installed")
    playwright = pytest.importorskip("playwright.sync_api")
    flags = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser):
    with browser.new_page() as page:
        page.set_default_timeout(90_000)
        yield page


@pytest.mark.parametrize("path", ["/", "/events", "/page.js"])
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


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="in use; choose another"):
        ViewServer(new_feed(), port=taken.getsockname()[1])


def test_a_slow_page_misses_pictures_but_no_readings(monkeypatch):
    monkeypatch.setattr("rppg_edge.outputs.view.feed._SILENCE_S", 600)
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
    picture = cv2.imdecode(np.frombuffer(base64.b64decode(frame["jpeg"]), np.uint8), cv2.IMREAD_COLOR)
    assert picture.shape == (540, 960, 3)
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
        readings = Reading(0, 9.0, Status.OK, 61.0, 0.9, respiration_bpm=14.0), Reading(1, 9.0, Status.TOO_DARK)
        selector = f"body:has(.rate b:text('61')):has(dd :text('needs')) .guidance:text('{Status.TOO_DARK.guidance}')"
        show_until(page, feed, selector, faces, *readings)
        assert page.inner_text("#source") == name
        wait_for_state(page, "No signal")
        assert "61" not in page.inner_text("main")
        face = FaceSummary(0, Status.OK, 62.0, 0.9, 14.0)
        feed.finish(
            Measurement(name, 210, 7.0, "lite", "onnx-cpu", (face, FaceSummary(1, Status.TOO_SHORT)), complete=False)
        )
        page.wait_for_selector(".result .guidance:text('Over the 7 s that were read')")
        assert "too short" in page.inner_text("section + section")
        assert page.locator("[data-vital]").all_inner_texts()[:2] == ["62", "14"]


def test_on_a_phone_labels_stay_in_the_picture_and_all_text_can_be_read(page, tmp_path):
    page.set_viewport_size({"width": 360, "height": 700})
    feed = new_feed()
    with ViewServer(feed) as server:
        page.goto(server.url)
        corners = [Face(0, 100, 100, 200), Face(1, 1850, 80, 160), Face(2, 960, 540, 1080)]
        boxes = []
        while len(boxes) != 4:  # on a busy machine the page may see an outage in between
            show_until(page, feed, "#labels span", corners)
            boxes = page.evaluate(
                "[...document.querySelectorAll('#video, #labels span')].map(each => each.getBoundingClientRect())"
            )
    picture, *labels = boxes
    for label in labels:
        assert picture["left"] <= label["left"] < label["right"] <= picture["right"] + 1
        assert picture["top"] <= label["top"] < label["top"] + 14 < label["bottom"] <= picture["bottom"] + 1

    write_report(steady_result(30), tmp_path / "a.html")
    page.goto((tmp_path / "a.html").as_uri())
    assert (
        min(page.locator("svg text").evaluate_all("all => all.map(each => each.getBoundingClientRect().height)")) > 11
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
