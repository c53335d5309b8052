"""Cameras behind TLS, which must be treated alike by every version of PyAV."""

import json
import shutil

import pytest

from rppg_edge import InputError, SourceError, measure, measure_many, open_source
from tests.io.relay import Relay, certificate
from tests.io.tools import run

pytestmark = pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
BRIEFLY = {"limit_s": 0.1, "model": "pos", "detector": None}


@pytest.fixture(scope="module")
def pems(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    pems = {name: certificate(folder, name) for name in ("camera", "authority", "stranger")}
    pems["signed"] = certificate(folder, "signed", signer=pems["authority"])
    return pems | {"elsewhere": certificate(folder, "elsewhere", "127.0.0.2", pems["authority"])}


@pytest.mark.parametrize(
    ("shown", "trusted", "cause"),
    [
        ("camera", None, "self.signed.*--ca-file"),
        ("camera", "stranger", "self.signed.*--ca-file"),
        ("signed", None, "issuer.*--ca-file"),
        ("elsewhere", "authority", "mismatch.*the name in its certificate"),
    ],
)
def test_an_untrusted_camera_is_named_and_never_gets_the_password(shown, trusted, cause, pems, rtsp_server):
    with Relay(rtsp_server, pem=pems[shown]) as camera:
        with pytest.raises(SourceError, match=f"certificate is not trusted.*{cause}.*--no-verify-tls"):
            measure(camera.url, ca_file=pems.get(trusted), **BRIEFLY)
        assert not camera.requested


@pytest.mark.parametrize(("shown", "trusted"), [("camera", "camera"), ("signed", "authority"), ("elsewhere", None)])
def test_a_camera_is_read_once_it_is_trusted(shown, trusted, pems, rtsp_server):
    with Relay(rtsp_server, pem=pems[shown]) as camera:
        assert measure(camera.url, ca_file=pems.get(trusted), verify_tls=bool(trusted), **BRIEFLY).frames >= 3


def test_the_system_s_certificates_are_trusted_by_default(pems, rtsp_server, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(pems["authority"]))
    with Relay(rtsp_server, pem=pems["signed"]) as camera:
        assert measure(camera.url, **BRIEFLY).frames >= 3


def test_the_commands_and_a_batch_take_the_same_options(pems, rtsp_server, clip, tmp_path):
    with Relay(rtsp_server, pem=pems["camera"]) as camera:
        measured = run("measure", camera.url, "--ca-file", pems["camera"], "--duration", 0.1, "--json")
        recorded = run("record", camera.url, "--no-verify-tls", "--duration", 0.1, "-o", tmp_path / "a.mkv")
        results = measure_many([camera.url, clip], jobs=1, ca_file=pems["camera"], **BRIEFLY)
    assert json.loads(measured.stdout)["frames"] >= 3
    assert recorded.returncode == 0
    assert [result.error for result in results] == [None, None]


def test_options_that_would_protect_nothing_are_refused(pems, clip):
    for source, options, cause in [
        ("rtsp://127.0.0.1/camera", {"ca_file": pems["camera"]}, "only an rtsps"),
        (clip, {"verify_tls": False}, "only an rtsps"),
        ("rtsps://127.0.0.1/camera", {"ca_file": pems["camera"], "verify_tls": False}, "only one of the two"),
        ("rtsps://127.0.0.1/camera", {"ca_file": clip}, "holds no certificate"),
        ("rtsps://127.0.0.1/camera", {"ca_file": clip.with_name("absent")}, "No such file"),
    ]:
        with pytest.raises(InputError, match=cause):
            open_source(source, **options)
