"""What the tests of `view` share."""

import re
from contextlib import contextmanager

import numpy as np

from rppg_edge import Face
from rppg_edge.frames import Frame
from rppg_edge.outputs.view.feed import Feed
from rppg_edge.sources.iterable import FrameIterable
from tests.io.tools import start

FRAME = Frame(np.full((1080, 1920, 3), (200, 120, 40), np.uint8))
FACE = Face(0, 900, 500, 300)


def new_feed(name="a.mp4"):
    source = FrameIterable([])
    source.name = name
    return Feed(source, "model lite on onnx-cpu")


@contextmanager
def viewing(source, *options, port=0):
    with start("view", source, "--port", port, *options) as process:
        try:
            yield process, re.search(r"http://127\.0\.0\.1:\d+/", process.stdout.readline())[0]
        finally:
            process.kill()


def wait_for_state(page, state):
    page.wait_for_selector(f"#state:text-is('{state}')")
