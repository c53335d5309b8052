import os
from contextlib import ExitStack
from pathlib import Path
from textwrap import dedent, indent

import pytest

from benchmarks.systems import programs
from tests.io.tools import face_frames, write


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    return write(tmp_path_factory.mktemp("clip") / "face.mp4", face_frames(20, frame_rate_hz=15))


@pytest.fixture(scope="session")
def mosquitto_is_installed():
    if not programs.MOSQUITTO and not os.environ.get("CI"):
        pytest.skip("mosquitto is not installed")


@pytest.fixture
def ending():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def broker(mosquitto_is_installed, tmp_path, ending):
    """Starts a broker with the given settings."""

    def start(*settings):
        ending.callback((started := programs.Broker(tmp_path, *settings)).kill)
        return started

    return start


@pytest.fixture
def serve(tmp_path, ending):
    def start(toml, patch="", **environment):
        """`patch` is code for the one process from which all of the service's children are forked."""
        if patch:
            guard = 'import sys\nif "forkserver" in " ".join(sys.orig_argv):\n'
            (tmp_path / "sitecustomize.py").write_text(guard + indent(dedent(patch), "    "))
            environment["PYTHONPATH"] = f"{tmp_path}:{Path(__file__).parents[2]}"
        ending.callback((started := programs.Service(tmp_path, toml, **environment)).kill)
        return started

    return start
