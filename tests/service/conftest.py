import os
import subprocess
from contextlib import ExitStack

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
    def start(toml, **environment):
        ending.callback((started := programs.Service(tmp_path, toml, **environment)).kill)
        return started

    return start


@pytest.fixture
def certify(tmp_path):
    """Writes NAME.pem and NAME.key for 127.0.0.1, as a guide to home-made certificates would: with no key usage."""

    def write_files(name, signer=None):
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -addext subjectAltName=IP:127.0.0.1"
        files = f"-subj /CN={name} -keyout {name}.key -out {name}.pem"
        signing = f"-CA {signer}.pem -CAkey {signer}.key" if signer else ""
        subprocess.run(f"openssl {request} {files} {signing}".split(), cwd=tmp_path, check=True, capture_output=True)

    return write_files
