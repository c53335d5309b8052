import socket
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest

from rppg_edge import FaceSummary, InputError, Measurement, Reading, Status
from rppg_edge.frames import Frame
from rppg_edge.outputs.view.server import ViewServer
from tests.io.viewing import FACE, FRAME, new_feed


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


def test_pictures_are_safe_beside_another_threads_work_in_opencv():
    """Changing OpenCV's number of threads during one of its jobs kills the process."""
    program = """
import threading, cv2, numpy as np
from rppg_edge import Frame
from tests.io.viewing import new_feed
cv2.setNumThreads(4)
feed, picture = new_feed(), np.zeros((300, 400, 3), np.uint8)
feed.on_frame(Frame(picture[:16, :16]), 0.0, [])
other = threading.Thread(target=lambda: [cv2.warpAffine(picture, np.eye(2, 3), (400, 300)).size for _ in range(2000)])
other.start()
while other.is_alive():
    assert feed.jpeg(8)
"""
    subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parents[2], check=True)
