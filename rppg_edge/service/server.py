"""The service as a whole, and its HTTP endpoints."""

import ipaddress
import json
import logging
import secrets
import socket
from contextlib import ExitStack
from http import HTTPStatus
from threading import Event
from typing import TYPE_CHECKING

from rppg_edge import __version__
from rppg_edge.errors import InputError
from rppg_edge.outputs.http import Handler, Server
from rppg_edge.service.cameras import Camera, Record, check_cameras
from rppg_edge.service.config import Config, ConfigError
from rppg_edge.service.metrics import CONTENT_TYPE, format_metrics

if TYPE_CHECKING:
    from rppg_edge.service.mqtt import Publisher

_log = logging.getLogger(__name__)


class Service(Server):
    """Making one checks the whole configuration and takes the port. `run` does the rest."""

    request_queue_size = 64

    def __init__(self, config: Config) -> None:
        self.token = config.http.token
        self.stop = Event()
        self._publisher: Publisher | None = None
        if config.mqtt:
            from rppg_edge.service import mqtt

            self._publisher = mqtt.Publisher(config.mqtt, config.folder)
        if not (self.token or _is_loopback(config.http.host)):
            raise ConfigError('http.token: beyond loopback it is needed; add token = "${RPPG_EDGE_TOKEN}"')
        check_cameras(config)
        self._cameras = [Camera(name, config, self._publish, self.stop) for name in config.cameras]
        try:
            super().__init__(config.http.host, config.http.port, _Handler)
        except InputError as error:  # not a ConfigError: the port may be free, or the address up, in a moment
            raise InputError(f"http.host or http.port: {error}") from None

    def run(self) -> None:
        """Measure and serve until `stop` is set."""
        with ExitStack() as stack:
            stack.enter_context(self)
            _log.info("Serving readings, health and metrics at %s", self.url)
            if self._publisher:
                stack.enter_context(self._publisher)
            for camera in self._cameras:
                camera.start()
                stack.callback(camera.join)
            stack.callback(self.stop.set)
            self.stop.wait()

    def readings(self) -> list[Record]:
        return [reading for camera in self._cameras for reading in camera.readings()]

    def health(self) -> Record:
        cameras = {camera.name: camera.health() for camera in self._cameras}
        broker = self._publisher.health() if self._publisher else None
        working = all(camera["state"] in ("running", "ended") for camera in cameras.values())
        status = "ok" if working and (broker is None or broker["connected"]) else "degraded"
        return {"status": status, "version": __version__, "cameras": cameras, "mqtt": broker}

    def _publish(self, topic: str, record: Record) -> None:
        if self._publisher:
            self._publisher.publish(topic, record)


def _is_loopback(host: str) -> bool:
    try:
        return all(ipaddress.ip_address(found[4][0]).is_loopback for found in socket.getaddrinfo(host, None))
    except (OSError, UnicodeError):
        raise ConfigError("http.host: it is no known name or address; give one of this machine's addresses") from None


class _Handler(Handler):
    server: Service

    def do_GET(self) -> None:
        service, path = self.server, self.path.partition("?")[0]
        if service.token and not self._has_token(service.token):
            self.send_response(HTTPStatus.UNAUTHORIZED)
            self.send_header("WWW-Authenticate", "Bearer")
            self.end_headers()
            self.wfile.write(b"Send the header `Authorization: Bearer TOKEN`, with the value of http.token\n")
        elif not (service.token or self.is_own_request()):
            self.send_error(HTTPStatus.FORBIDDEN, explain="Ask for localhost by that name, or set http.token")
        elif path in ("/readings", "/health"):
            self.begin("application/json")
            self.wfile.write(json.dumps(service.health() if path == "/health" else service.readings()).encode())
        elif path == "/metrics":
            self.begin(CONTENT_TYPE)
            self.wfile.write(format_metrics(service.health()).encode())
        else:
            self.send_error(HTTPStatus.NOT_FOUND, explain="There are /readings, /health and /metrics")

    def _has_token(self, token: str) -> bool:
        scheme, _, given = self.headers.get("Authorization", "").partition(" ")
        return scheme.lower() == "bearer" and secrets.compare_digest(given.strip().encode(), token.encode())
