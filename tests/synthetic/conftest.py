import cv2
import numpy as np
import pytest
import torch

from rppg_edge.painting import Person, draw_face, painted_scene
from rppg_edge.sources.writer import VideoWriter


@pytest.fixture(scope="session")
def portraits(tmp_path_factory):
    folder = tmp_path_factory.mktemp("portraits")
    for seed in range(8):
        cv2.imwrite(str(folder / f"person {seed}.png"), draw_face(200, seed))
    return folder


@pytest.fixture(scope="session")
def footage(tmp_path_factory):
    """Five seconds of someone with a pulse of 84, who drifts across the picture."""
    folder = tmp_path_factory.mktemp("footage")
    person = Person(84, lambda time_s: (100 + 5 * time_s, 100), 100)
    with VideoWriter(folder / "person.mkv", "libx264rgb", 0) as writer:
        for frame, time_s in painted_scene([person], np.arange(150) / 30, 224, 200):
            writer.write(frame, time_s)
    (folder / "notes.txt").write_text("not a video")
    return folder


@pytest.fixture(autouse=True)
def one_process(monkeypatch):
    """Starting workers would take longer than any of these tests' clips."""
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
