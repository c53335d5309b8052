"""Serves the live page, to itself only."""

import json
import secrets
from http import HTTPStatus
from urllib.parse import parse_qsl

from rppg_edge.outputs.http import Handler, Server
from rppg_edge.outputs.view.feed import Feed

_ASSETS = {"/": "page.html"} | {f"/{name}": name for name in ("page.css", "page.js", "picture.js")}
_PRIVATE = ("/", "/events", "/picture")


class ViewServer(Server):
    """Beyond loopback, the feed needs the random key in `url`."""

    def __init__(self, feed: Feed, host: str = "127.0.0.1", port: int = 0) -> None:
        super().__init__(host, port, _Handler)
        self.feed = feed
        self.key = "" if self.is_loopback else secrets.token_urlsafe(16)
        self.url += self.key and f"?key={self.key}"


class _Handler(Handler):
    server: ViewServer

    def do_GET(self) -> None:
        path, _, rest = self.path.partition("?")
        query = dict(parse_qsl(rest))
        has_key = not self.server.key or secrets.compare_digest(query.get("key", "").encode(), self.server.key.encode())
        if not self.is_own_request():
            self.send_error(HTTPStatus.FORBIDDEN, explain="Type the address that rppg-edge printed into the browser")
        elif path in _PRIVATE and not has_key:
            self.send_error(HTTPStatus.FORBIDDEN, explain="Use the whole address that rppg-edge printed, with its key")
        elif path == "/events":
            self.begin("text/event-stream")
            for event in self.server.feed.events():
                self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())
        elif path == "/picture":
            self._send_picture(query.get("width", ""))
        elif path in _ASSETS:
            self.send_asset("rppg_edge.outputs.view", _ASSETS[path])
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def _send_picture(self, width: str) -> None:
        if not (width.isdecimal() and len(width) < 6):
            self.send_error(HTTPStatus.BAD_REQUEST, explain="Give the width in pixels, as in /picture?width=640")
        elif jpeg := self.server.feed.jpeg(int(width)):
            self.begin("image/jpeg")
            self.wfile.write(jpeg)
        else:
            self.send_error(HTTPStatus.NOT_FOUND, explain="No video has come yet")
