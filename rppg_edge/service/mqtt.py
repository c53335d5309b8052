"""Publishes to a broker without ever waiting for it. What it cannot take now is counted and dropped."""

import json
import logging
import socket
import ssl
import sys
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from threading import Condition, Event
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode

from rppg_edge.service.config import ConfigError, MqttConfig

MOST_WAITING = 1024  # messages of about 1 kB
OLDEST_S = 2.0  # a message that has waited longer is dropped
_PORTS = {"mqtt": 1883, "mqtts": 8883}
_KEEPALIVE_S = 15  # a broker sends the last will after 1.5 times this much silence
_LONGEST_RETRY_S = 4
_GOODBYE_S = 2.0
# A rival with our id connects again within its longest retry, and the broker then closes our connection.
_BRIEF_S, _BRIEF_CONNECTIONS = 2.0 * _LONGEST_RETRY_S, 2
_RIVAL = (
    "the broker closes each connection within seconds, as it does when another service has the same client id; "
    "give each service its own mqtt.topic_prefix and mqtt.client_id"
)
_STALLED = "the broker does not answer"
_REMEDIES = {
    "Unsupported protocol version": "let it accept MQTT 3.1.1",
    "Client identifier not valid": "set mqtt.client_id to one that it accepts",
    "Server unavailable": "look in the broker's log",
    "Bad user name or password": "check mqtt.username and mqtt.password",
}

_log = logging.getLogger(__name__)


class Publisher:
    """Checks its settings when made, and connects inside a `with` block.

    A message that is in a socket cannot be taken back, and a stalled broker would deliver it whenever it woke. So
    messages wait here until the broker has answered a probe. That is a request to unsubscribe, which needs no rights.
    """

    def __init__(self, config: MqttConfig, folder: Path) -> None:
        url = _parse(config.url)
        self._address = url.hostname or "", url.port or _PORTS[url.scheme]
        self.prefix = config.topic_prefix.rstrip("/")
        self._availability = f"{self.prefix}/available"
        self._lock = Condition()
        self._waiting: deque[tuple[float, str, str]] = deque()  # since when, topic and payload
        self._retained: dict[str, str] = {}
        self._connected_s: float | None = None
        self._probed_s: float | None = None  # of the probe that has no answer yet
        self._error: str | None = None
        self._logged: tuple[bool, str | None] = False, None
        self._published = self._dropped = self._brief_connections = 0

        # Under a constant id, a new connection ends a stale one, whose will then comes before our "online".
        client_id = config.client_id or f"{self.prefix}@{socket.gethostname()}"
        client = self._client = Client(CallbackAPIVersion.VERSION2, client_id)
        username, password = (
            config.username or unquote(url.username or ""),
            config.password or unquote(url.password or ""),
        )
        if username:
            client.username_pw_set(username, password or None)
        elif password:
            raise ConfigError("mqtt.username: it is missing; a password needs one")
        if url.scheme == "mqtts":
            client.tls_set_context(_tls(config, folder))
        elif given := next((key for key in ("ca_file", "cert_file", "key_file") if getattr(config, key)), None):
            raise ConfigError(f"mqtt.{given}: it is only for TLS; start mqtt.url with mqtts://")
        client.will_set(self._availability, "offline", qos=1, retain=True)
        client.reconnect_delay_set(1, _LONGEST_RETRY_S)
        client.on_socket_open = lambda _, __, line: line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # type: ignore[attr-defined]
        client.on_connect = self._on_connect
        client.on_connect_fail = lambda *_: self._on_loss(f"cannot connect: {sys.exc_info()[1]}")
        client.on_disconnect = lambda *_: self._on_loss(None)
        client.on_unsubscribe = self._on_answer

    def __enter__(self) -> "Publisher":
        self._client.connect_async(*self._address, keepalive=_KEEPALIVE_S)
        self._client.loop_start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:  # the faces' last readings go first
            self._lock.wait_for(lambda: not self._waiting, _GOODBYE_S)
        parted = Event()
        self._client.on_disconnect = lambda *_: parted.set()
        with suppress(RuntimeError):  # not connected
            self._client.publish(self._availability, "offline", qos=1, retain=True).wait_for_publish(_GOODBYE_S)
        # Without our last packet the broker sends the will too. Joining the thread could wait for a stalled broker.
        if self._client.disconnect() == MQTTErrorCode.MQTT_ERR_SUCCESS:
            parted.wait(_GOODBYE_S)

    def publish(self, topic: str, record: dict[str, Any]) -> None:
        """Send a record under the prefix, soon or never."""
        with self._lock:
            self._note_state()
            if self._connected_s is None:
                self._dropped += 1
                return
            self._waiting.append((time.monotonic(), f"{self.prefix}/{topic}", json.dumps(record)))
            self._drop_old()
            if self._probed_s is None:
                self._probed_s = time.monotonic()
                self._client.unsubscribe(self._availability)

    def retain(self, messages: Mapping[str, str]) -> None:
        """Have the broker keep these payloads, by whole topic, and clear the rest. Each connection repeats them."""
        with self._lock:
            for topic, payload in (dict.fromkeys(self._retained, "") | dict(messages)).items():  # "" clears one
                if payload != self._retained.get(topic) and self._connected_s is not None:
                    self._client.publish(topic, payload, retain=True)
                self._retained[topic] = payload

    def health(self) -> dict[str, Any]:
        with self._lock:
            connected, error = self._note_state()
            return {"connected": connected, "error": error, "published": self._published, "dropped": self._dropped}

    def _on_connect(self, client: Client, _: object, __: object, reason: ReasonCode, ___: object) -> None:
        if reason.is_failure:
            whom = "this mqtt.username with its mqtt.password" if client.username else "clients with no mqtt.username"
            remedy = _REMEDIES.get(str(reason), f"check that it admits {whom}, and this mqtt.client_id")
            self._on_loss(f"the broker refused: {reason}; {remedy}")
            return
        with self._lock:
            for topic, payload in (self._retained | {self._availability: "online"}).items():
                client.publish(topic, payload, retain=True)
            self._connected_s, self._error = time.monotonic(), None
            self._note_state()

    def _on_answer(self, client: Client, *_: object) -> None:
        with self._lock:
            self._drop_old()
            self._published += len(self._waiting)
            while self._waiting:
                client.publish(*self._waiting.popleft()[1:])
            self._probed_s = None
            self._lock.notify_all()

    def _on_loss(self, error: str | None) -> None:
        with self._lock:
            brief = self._connected_s is not None and time.monotonic() - self._connected_s < _BRIEF_S
            self._brief_connections = self._brief_connections + 1 if brief else 0
            self._error = error or self._error or "the connection was closed"
            self._connected_s = self._probed_s = None
            self._dropped += len(self._waiting)
            self._waiting.clear()
            self._note_state()

    def _drop_old(self) -> None:
        while self._waiting and (
            len(self._waiting) > MOST_WAITING or time.monotonic() - self._waiting[0][0] > OLDEST_S
        ):
            self._waiting.popleft()
            self._dropped += 1

    def _note_state(self) -> tuple[bool, str | None]:
        """Whether the broker can be relied on, and why not. A change is logged."""
        now_s, error = time.monotonic(), self._error
        settled = self._connected_s is not None and now_s - self._connected_s >= _BRIEF_S
        if self._brief_connections >= _BRIEF_CONNECTIONS and not settled:
            error = _RIVAL
        elif self._probed_s is not None and now_s - self._probed_s > OLDEST_S:
            error = _STALLED
        state = self._connected_s is not None and not error, error
        if state != self._logged:
            self._logged = state
            _log.info("MQTT is %s", f"down: {error}" if error else "connected")
        return state


def _parse(text: str) -> SplitResult:
    with suppress(ValueError):
        url = urlsplit(text)
        whole = url.path in ("", "/") and not (url.query or url.fragment)
        if url.scheme in _PORTS and (url.hostname or "").encode("idna") and url.port != 0 and whole:
            return url
    raise ConfigError("mqtt.url: it must be mqtt://HOST or mqtts://HOST, with an optional :PORT")


def _tls(config: MqttConfig, folder: Path) -> ssl.SSLContext:
    """The broker's certificate and name are always verified."""
    ca, cert, key = (name and folder / name for name in (config.ca_file, config.cert_file, config.key_file))
    if key and not cert:
        raise ConfigError("mqtt.cert_file: it is missing; a key_file needs one")
    blamed = "mqtt.ca_file"
    try:
        context = ssl.create_default_context(cafile=ca)
        # Python 3.13 turns this on, and so refuses a home-made CA that names no key usage.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if cert:
            blamed = "mqtt.cert_file or mqtt.key_file"
            context.load_cert_chain(cert, key, password="")  # or OpenSSL would ask for one at the terminal
    except OSError as error:
        raise ConfigError(f"{blamed}: cannot load it ({error.strerror}); give a PEM file with no passphrase") from None
    return context
