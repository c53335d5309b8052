import signal
import subprocess
from contextlib import closing

import pytest

from benchmarks.systems.programs import Subscriber, eventually
from rppg_edge.service.config import MqttConfig
from rppg_edge.service.mqtt import MOST_WAITING, Publisher


def test_a_stalled_broker_costs_a_bounded_queue_and_is_used_again(broker, tmp_path):
    stalled, record = broker(), {"filler": "x" * 2000}
    with Publisher(MqttConfig(stalled.url), tmp_path) as publisher:
        eventually(lambda: publisher.health()["connected"])
        stalled.process.send_signal(signal.SIGSTOP)
        for _ in range(20_000):  # 40 MB, far more than the kernel's buffers take
            publisher.publish("door/readings", record)
        assert publisher.health()["dropped"] > 10_000
        assert len(publisher._client._out_packet) <= MOST_WAITING + 2

        stalled.process.send_signal(signal.SIGCONT)
        with closing(Subscriber(stalled)) as subscriber:
            eventually(lambda: publisher.publish("hall/readings", {}) or subscriber.readings("hall"))


@pytest.fixture
def guarded(broker, tmp_path):
    """A broker that wants TLS, a client's certificate and a password."""
    for name in ("broker", "client", "stranger"):
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -addext subjectAltName=IP:127.0.0.1"
        files = f"-subj /CN={name} -keyout {name}.key -out {name}.pem"
        subprocess.run(["openssl", *request.split(), *files.split()], cwd=tmp_path, check=True, capture_output=True)
    subprocess.run(["mosquitto_passwd", "-b", "-c", tmp_path / "passwords", "kiosk", "hunter2"], check=True)
    files = {"certfile": "broker.pem", "keyfile": "broker.key", "cafile": "client.pem", "password_file": "passwords"}
    return broker("require_certificate true", *(f"{key} {tmp_path / name}" for key, name in files.items()))


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({}, None),
        ({"password": "hunter3"}, "refused"),
        ({"ca_file": "stranger.pem"}, "CERTIFICATE_VERIFY_FAILED"),
        ({"ca_file": None}, "CERTIFICATE_VERIFY_FAILED"),
        ({"host": "localhost"}, "Hostname mismatch"),
    ],
)
def test_tls_and_passwords(guarded, tmp_path, change, error):
    settings = {"ca_file": "broker.pem", "cert_file": "client.pem", "key_file": "client.key", "password": "hunter2"}
    settings |= change
    config = MqttConfig(f"mqtts://{settings.pop('host', '127.0.0.1')}:{guarded.port}", "kiosk", **settings)
    with Publisher(config, tmp_path) as publisher:
        eventually(lambda: publisher.health()["connected"] or publisher.health()["error"])
        health = publisher.health()
    assert health["connected"] == (error is None)
    assert error is None or (error in health["error"] and "hunter" not in health["error"])
