import base64
import re
import shutil
import signal
import socket
from http.client import HTTPConnection
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest

from rppg_edge import Face, FaceSummary, InputError, Measurement, Reading, Status
from rppg_edge.frames import Frame
from rppg_edge.outputs.view.feed import Feed
from rppg_edge.outputs.view.server import ViewServer
from tests.io.tools import RATE_BPM, start

FRAME = Frame(np.full((1080, 1920, 3), (200, 120, 40), np.uint8))
FACE = Face(0, 900, 500, 300)


@pytest.fixture(scope="module")
def server():
    with ViewServer(Feed("a.mp4", "lite", "onnx-cpu")) as server:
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
        page.set_default_timeout(120_000)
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
    with ViewServer(Feed("a.mp4", "lite", "onnx-cpu"), "0.0.0.0") as server:
        queries = ["", "?key=", "?key=wrong", f"?{urlsplit(server.url).query}"]
        assert [status_of(server, f"/events{query}") for query in queries] == [403, 403, 403, 200]


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="in use; choose another"):
        ViewServer(Feed("a.mp4", "lite", "onnx-cpu"), port=taken.getsockname()[1])


def test_a_slow_page_misses_pictures_but_no_readings():
    feed = Feed("a.mp4", "lite", "onnx-cpu")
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


def test_the_page_shows_video_box_waveform_and_rate(page, clip):
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url) if request.url[:5] != "data:" else None)
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    with start("view", clip, "--port", 0) as process:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+/", process.stdout.readline())[0]
            page.goto(url)
            state = page.wait_for_selector("#state:text-matches('Ended|Disconnected')").inner_text()
            assert state == "Ended", process.communicate(timeout=10)
            assert float(page.inner_text(".rate b")) == pytest.approx(RATE_BPM, abs=1)
            painted(page, "#video", [0x34, 0xD3, 0x99])
            painted(page, ".wave", [0xFB, 0x71, 0x85])
        finally:
            process.send_signal(signal.SIGINT)
        summary, log = process.communicate()
    assert (process.returncode, log, errors) == (0, "", [])
    assert "Face 0: heart rate" in summary
    assert all(request.startswith(url) for request in requests)


def test_the_page_gives_guidance_and_takes_a_number_down_when_video_stops(page):
    name = "<img src=x onerror=alert(1)>.mp4"
    feed = Feed(name, "lite", "onnx-cpu")

    def show_until(selector, *readings):
        for reading in readings:
            feed.on_reading(reading)
        for _ in range(600):
            feed.on_frame(FRAME, readings[0].time_s, [FACE, Face(1, 300, 500, 300)])
            if page.locator(selector).count():
                return
            page.wait_for_timeout(200)
        pytest.fail(f"{selector} never showed")

    with ViewServer(feed) as server:
        page.goto(server.url)
        readings = Reading(0, 9.0, Status.OK, 61.0, 0.9, respiration_bpm=14.0), Reading(1, 9.0, Status.TOO_DARK)
        show_until(f"body:has(.rate b:text('61')) .guidance:text('{Status.TOO_DARK.guidance}')", *readings)
        assert page.inner_text("#source") == name
        page.wait_for_selector("#state:text('No signal')")
        assert "61" not in page.inner_text("main")
        feed.finish(Measurement(name, 1, 1.0, "lite", "onnx-cpu", (FaceSummary(0, Status.OK, 62.0, 0.9, 14.0),)))
        page.wait_for_selector("#state:text('Ended')")
        assert page.locator("[data-vital]").all_inner_texts()[:2] == ["62", "14"]
