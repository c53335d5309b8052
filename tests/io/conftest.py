import subprocess
from pathlib import Path

import pytest

from tests.io.tools import face_frames, write

SYSTEM_PYTHON = "/usr/bin/python3"  # the one that has the distribution's GStreamer bindings


@pytest.fixture(scope="session")
def frames():
    return list(face_frames(12))


@pytest.fixture(scope="session")
def clip(frames, tmp_path_factory):
    return write(tmp_path_factory.mktemp("clip") / "face.mp4", frames)


@pytest.fixture(scope="session")
def long_clip(tmp_path_factory):
    return write(tmp_path_factory.mktemp("clip") / "long.mp4", face_frames(120))


@pytest.fixture(scope="session")
def system_gi():
    """The folder of the system's PyGObject."""
    probe = "import gi; gi.require_version('GstRtspServer', '1.0'); print(gi.__path__[0])"
    found = Path(SYSTEM_PYTHON).exists() and subprocess.run([SYSTEM_PYTHON, "-c", probe], capture_output=True).stdout
    if not found:
        pytest.skip("python3-gi and gir1.2-gst-rtsp-server-1.0 are not installed")
    return Path(found.decode().strip())


class RtspServer:
    """GStreamer's own server on loopback, playing a clip in real time to those who know the password."""

    def __init__(self, clip):
        self.clip, self.port = clip, 0
        self.start()

    def start(self):
        script = Path(__file__).with_name("rtsp_server.py")
        arguments = [SYSTEM_PYTHON, script, self.clip, str(self.port), "admin", "hunter@2"]
        self.process = subprocess.Popen(arguments, stdout=subprocess.PIPE)
        self.port = int(self.process.stdout.readline())
        self.url = f"rtsp://admin:hunter@2@127.0.0.1:{self.port}/camera"

    def kill(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture
def rtsp_server(system_gi, long_clip):
    server = RtspServer(long_clip)
    yield server
    if server.process.returncode is None:
        server.kill()
