"""What the service answers over HTTP."""

import base64
import ipaddress
import json
import secrets
import socket
from collections.abc import Mapping
from http import HTTPStatus
from typing import Protocol
from urllib.parse import parse_qs

from rppg_edge.errors import InputError
from rppg_edge.outputs.http import Handler, Server
from rppg_edge.service.cameras import Camera, Record
from rppg_edge.service.config import ConfigError, HttpConfig
from rppg_edge.service.metrics import CONTENT_TYPE, format_metrics

_OWN, _VIEW = "rppg_edge.service", "rppg_edge.outputs.view"
# These hold nothing about a camera, so they need no token: the page has to load before it can ask for one.
_ASSETS = {
    "/": (_OWN, "service.html"),
    "/service.css": (_OWN, "service.css"),
    "/service.js": (_OWN, "service.js"),
    "/page.css": (_VIEW, "page.css"),
    "/picture.js": (_VIEW, "picture.js"),
}
_PARAMETERS = {"/readings": ["camera"], "/health": [], "/metrics": [], "/overview": [], "/picture": ["camera", "width"]}
_DEFAULT_WIDTH = "640"


class _Service(Protocol):
    @property
    def cameras(self) -> Mapping[str, Camera]: ...

    def health(self) -> Record: ...


def check_http(config: HttpConfig) -> None:
    if config.token:
        return
    try:
        addresses = [ipaddress.ip_address(found[4][0]) for found in socket.getaddrinfo(config.host, None)]
    except (OSError, UnicodeError):
        raise ConfigError("http.host: it is no known name or address; give one of this machine's addresses") from None
    if not all(address.is_loopback for address in addresses):
        raise ConfigError('http.token: beyond loopback it is needed; add token = "${RPPG_EDGE_TOKEN}"')


class Endpoints(Server):
    request_queue_size = 64

    def __init__(self, config: HttpConfig, service: _Service) -> None:
        self.config, self.service = config, service
        try:
            super().__init__(config.host, config.port, _Handler)
        except InputError as error:  # not a ConfigError: the port may be free, or the address up, in a moment
            raise InputError(f"http.host or http.port: {error}") from None


class _Refusal(Exception):
    """Takes a status, and the cause and remedy in one line."""


class _Handler(Handler):
    server: Endpoints

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        try:
            self._admit(path)
            self._answer(path, _parameters(path, query))
        except _Refusal as refusal:
            status, text = refusal.args
            self.begin("text/plain", status)
            self.wfile.write(f"{text}\n".encode())

    def _admit(self, path: str) -> None:
        token = self.server.config.token
        scheme, _, given = self.headers.get("Authorization", "").partition(" ")
        if not token:
            if not self.is_own_request():
                raise _Refusal(HTTPStatus.FORBIDDEN, "Ask for localhost by that name, or set http.token")
        elif path not in _ASSETS and not (
            scheme.lower() == "bearer" and secrets.compare_digest(given.strip().encode(), token.encode())
        ):
            remedy = "Send the header `Authorization: Bearer TOKEN`, with the value of http.token"
            raise _Refusal(HTTPStatus.UNAUTHORIZED, remedy)
        if path not in _ASSETS and path not in _PARAMETERS:
            raise _Refusal(HTTPStatus.NOT_FOUND, "There are /, /readings, /health and /metrics")

    def _answer(self, path: str, parameters: dict[str, list[str]]) -> None:
        service = self.server.service
        if path in _ASSETS:
            self.send_asset(*_ASSETS[path])
        elif path == "/metrics":
            self.begin(CONTENT_TYPE)
            self.wfile.write(format_metrics(service.health()).encode())
        elif path == "/health":
            self._send_json(service.health())
        elif path == "/readings":
            self._send_json(self._readings(parameters))
        elif path == "/overview":  # for the page, as is the next
            self._send_json(service.health() | {"preview": self.server.config.preview, "faces": self._readings({})})
        else:
            self._send_json(self._picture(parameters))

    def _cameras(self, parameters: dict[str, list[str]]) -> list[Camera]:
        cameras = self.server.service.cameras
        names = dict.fromkeys(parameters.get("camera", cameras))
        if not names.keys() <= cameras.keys():
            raise _Refusal(HTTPStatus.NOT_FOUND, f"There is no such camera; use one of: {', '.join(cameras)}")
        return [cameras[name] for name in names]

    def _readings(self, parameters: dict[str, list[str]]) -> list[Record]:
        return [reading for camera in self._cameras(parameters) for reading in camera.readings()]

    def _picture(self, parameters: dict[str, list[str]]) -> Record:
        if not self.server.config.preview:
            raise _Refusal(HTTPStatus.NOT_FOUND, "Pictures are off; set preview = true under [http]")
        cameras, width = self._cameras(parameters), parameters.get("width", [_DEFAULT_WIDTH])[-1]
        if len(cameras) != 1 or not (width.isdecimal() and len(width) < 6):
            raise _Refusal(HTTPStatus.BAD_REQUEST, "Give one camera, and the width as a number of pixels")
        if not (picture := cameras[0].picture(int(width))):
            raise _Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "No video is coming from that camera")
        scene, jpeg = picture  # in one answer, so that the boxes are this picture's own
        return scene | {"jpeg": base64.b64encode(jpeg).decode()}

    def _send_json(self, value: object) -> None:
        self.begin("application/json")
        self.wfile.write(json.dumps(value).encode())


def _parameters(path: str, query: str) -> dict[str, list[str]]:
    given, known = parse_qs(query, keep_blank_values=True), _PARAMETERS.get(path, [])
    if not given.keys() <= set(known):
        takes = f"only {' and '.join(known)}" if known else "no parameter"
        raise _Refusal(HTTPStatus.BAD_REQUEST, f"{path} takes {takes}")
    return given
