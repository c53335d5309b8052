"""Publishes to a broker without ever waiting for it. What it cannot take now is counted and dropped."""

import json
import logging
import socket
import ssl
import sys
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from rppg_edge.service.config import ConfigError, MqttConfig

MOST_WAITING = 256  # messages of about 1 kB; the client's own queue has no limit
_PORTS = {"mqtt": 1883, "mqtts": 8883}
_KEEPALIVE_S = 15  # a broker sends the last will after 1.5 times this much silence
_LONGEST_RETRY_S = 4
_GOODBYE_S = 2.0

_log = logging.getLogger(__name__)


class Publisher:
    """Checks its settings when made, and connects inside a `with` block."""

    def __init__(self, config: MqttConfig, folder: Path) -> None:
        url = _parse(config.url)
        self._address = url.hostname or "", url.port or _PORTS[url.scheme]
        self._prefix = config.topic_prefix.rstrip("/")
        self._availability = f"{self._prefix}/available"
        self._lock = Lock()
        self._connected = False
        self._error: str | None = None
        self._waiting = self._published = self._dropped = 0

        # Under a constant id, a new connection ends a stale one, whose will then comes before our "online".
        client = self._client = Client(CallbackAPIVersion.VERSION2, f"{self._prefix}@{socket.gethostname()}")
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
        client.on_connect = self._on_connect
        client.on_connect_fail = lambda *_: self._set_state(f"cannot connect: {sys.exc_info()[1]}")
        client.on_disconnect = lambda *_: self._set_state(self._error or "the connection was closed")
        client.on_publish = self._on_publish

    def __enter__(self) -> "Publisher":
        self._client.connect_async(*self._address, keepalive=_KEEPALIVE_S)
        self._client.loop_start()
        return self

    def __exit__(self, *_: object) -> None:
        self._client.on_disconnect = None
        with suppress(RuntimeError):  # not connected
            self._client.publish(self._availability, "offline", qos=1, retain=True).wait_for_publish(_GOODBYE_S)
        self._client.disconnect()  # its thread is a daemon, and joining it could wait for a stalled broker

    def publish(self, topic: str, record: dict[str, Any]) -> None:
        with self._lock:
            if not self._connected or self._waiting >= MOST_WAITING:
                self._dropped += 1
                return
            self._waiting += 1
        self._client.publish(f"{self._prefix}/{topic}", json.dumps(record))

    def health(self) -> dict[str, Any]:
        with self._lock:
            counts = {"published": self._published, "dropped": self._dropped}
            return {"connected": self._connected, "error": self._error} | counts

    def _on_connect(self, client: Client, _: object, __: object, reason: ReasonCode, ___: object) -> None:
        if reason.is_failure:
            self._set_state(f"the broker refused: {reason}; check mqtt.username and mqtt.password")
            return
        client.publish(self._availability, "online", retain=True)
        self._set_state(None)

    def _on_publish(self, *_: object) -> None:
        with self._lock:
            self._waiting = max(self._waiting - 1, 0)
            self._published += 1

    def _set_state(self, error: str | None) -> None:
        with self._lock:
            changed = self._connected == bool(error) or error != self._error
            self._connected, self._error = not error, error
            self._dropped += self._waiting  # the client empties its queue before it reconnects
            self._waiting = 0
        if changed:
            _log.info("MQTT is %s", f"down: {error}" if error else "connected")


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
        if cert:
            blamed = "mqtt.cert_file or mqtt.key_file"
            context.load_cert_chain(cert, key, password="")  # or OpenSSL would ask for one at the terminal
    except OSError as error:
        raise ConfigError(f"{blamed}: cannot load it ({error.strerror}); give a PEM file with no passphrase") from None
    return context
