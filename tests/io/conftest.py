import subprocess
from pathlib import Path

import pytest

from benchmarks.systems.programs import SYSTEM_PYTHON, RtspServer
from tests.io.tools import face_frames, write


@pytest.fixture(scope="session")
def frames():
    return list(face_frames(12))


@pytest.fixture(scope="session")
def clip(frames, tmp_path_factory):
    return write(tmp_path_factory.mktemp("clip") / "face.mp4", frames)


@pytest.fixture(scope="session")
def long_clip(frames, tmp_path_factory):
    """Two minutes. Ten seconds hold a whole number of beats, so they can be repeated."""
    repeated = ((frames[index % 300][0], index / 30) for index in range(3600))
    return write(tmp_path_factory.mktemp("clip") / "long.mp4", repeated)


@pytest.fixture(scope="session")
def system_gi():
    """The folder of the system's PyGObject."""
    probe = "import gi; gi.require_version('GstRtspServer', '1.0'); print(gi.__path__[0])"
    found = Path(SYSTEM_PYTHON).exists() and subprocess.run([SYSTEM_PYTHON, "-c", probe], capture_output=True).stdout
    if not found:
        pytest.skip("python3-gi and gir1.2-gst-rtsp-server-1.0 are not installed")
    return Path(found.decode().strip())


@pytest.fixture
def rtsp_server(system_gi, long_clip):
    server = RtspServer(long_clip)
    yield server
    if server.process.returncode is None:
        server.kill()


@pytest.fixture
def patient(monkeypatch):
    """A test may hold the video still for as long as it looks at the page."""
    monkeypatch.setattr("rppg_edge.outputs.view.feed._SILENCE_S", 600)
