import signal
import socket
import subprocess
import time
from contextlib import closing

import pytest

from benchmarks.systems.programs import Subscriber, eventually
from rppg_edge.service.config import MqttConfig
from rppg_edge.service.mqtt import MOST_WAITING, OLDEST_S, Publisher
from tests.io.relay import certificate


def test_a_stalled_broker_is_named_and_gets_nothing_old_when_it_wakes(broker, tmp_path):
    stalled = broker()
    with Publisher(MqttConfig(stalled.url), tmp_path) as publisher, closing(Subscriber(stalled)) as subscriber:
        eventually(lambda: publisher.publish("hall/readings", {}) or subscriber.readings("hall"))
        eventually(lambda: publisher._probed_s is None)
        stalled.process.send_signal(signal.SIGSTOP)
        for _ in range(MOST_WAITING + 500):
            publisher.publish("old/readings", {})
        assert publisher.health()["dropped"] >= 500
        time.sleep(OLDEST_S + 0.1)
        assert (publisher.health()["connected"], publisher.health()["error"]) == (False, "the broker does not answer")

        stalled.process.send_signal(signal.SIGCONT)
        eventually(lambda: publisher.publish("new/readings", {}) or subscriber.readings("new"))
        assert not subscriber.readings("old")
        assert publisher.health()["dropped"] >= MOST_WAITING + 500


def test_the_last_readings_go_before_the_goodbye(broker, tmp_path):
    with closing(Subscriber(mosquitto := broker())) as subscriber:
        with Publisher(MqttConfig(mosquitto.url), tmp_path) as publisher:
            eventually(subscriber.availability)
            publisher.publish("door/readings", {})
        eventually(lambda: subscriber.availability()[-1] == "offline")
    assert [message.payload for message in subscriber.messages] == [b"online", b"{}", b"offline"]


def test_two_services_with_one_id_say_so_and_one_with_its_own_is_left_alone(broker, tmp_path):
    url = broker().url
    with (
        Publisher(MqttConfig(url, client_id="ward-3"), tmp_path) as apart,
        Publisher(MqttConfig(url), tmp_path) as one,
        Publisher(MqttConfig(url), tmp_path) as other,
    ):
        eventually(lambda: all("same client id" in str(each.health()["error"]) for each in (one, other)))
        assert not one.health()["connected"]
        assert (apart.health()["connected"], apart.health()["error"]) == (True, None)


@pytest.mark.parametrize(("code", "remedy"), [(2, "mqtt.client_id"), (3, "broker's log"), (5, "no mqtt.username")])
def test_a_refusal_that_is_not_about_the_password_does_not_blame_it(tmp_path, code, remedy):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        config = MqttConfig(f"mqtt://127.0.0.1:{listener.getsockname()[1]}")
        with Publisher(config, tmp_path) as publisher, listener.accept()[0] as connection:
            connection.recv(999)
            connection.sendall(bytes([0x20, 2, 0, code]))  # CONNACK
            error = eventually(lambda: publisher.health()["error"])
    assert remedy in error
    assert "password" not in error


@pytest.fixture
def guarded(broker, tmp_path):
    """A broker that wants TLS, a client's certificate and a password."""
    for name in ("client", "stranger"):
        certificate(tmp_path, name)
    certificate(tmp_path, "broker", signer=certificate(tmp_path, "ca"))  # home-made, so it names no key usage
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
    settings = {"ca_file": "ca.pem", "cert_file": "client.pem", "key_file": "client.key", "password": "hunter2"}
    settings |= change
    config = MqttConfig(f"mqtts://{settings.pop('host', '127.0.0.1')}:{guarded.port}", "kiosk", **settings)
    with Publisher(config, tmp_path) as publisher:
        eventually(lambda: publisher.health()["connected"] or publisher.health()["error"])
        health = publisher.health()
    assert health["connected"] == (error is None)
    assert error is None or (error in health["error"] and "hunter" not in health["error"])
