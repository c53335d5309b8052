"""Serves the live page, to itself only."""

import json
import secrets
from http import HTTPStatus
from importlib.resources import files

from rppg_edge.outputs.http import Handler, Server
from rppg_edge.outputs.view.feed import Feed

_ASSETS = {
    "/": ("page.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}


class ViewServer(Server):
    """Beyond loopback, the feed needs the random key in `url`."""

    def __init__(self, feed: Feed, host: str = "127.0.0.1", port: int = 0) -> None:
        super().__init__(host, port, _Handler)
        self.feed = feed
        self.query = "" if self.is_loopback else f"key={secrets.token_urlsafe(16)}"
        self.url += f"{self.query and '?'}{self.query}"


class _Handler(Handler):
    server: ViewServer

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        has_key = not self.server.query or secrets.compare_digest(query.encode(), self.server.query.encode())
        if not self.is_own_request():
            self.send_error(HTTPStatus.FORBIDDEN, explain="Type the address that rppg-edge printed into the browser")
        elif path in ("/", "/events") and not has_key:
            self.send_error(HTTPStatus.FORBIDDEN, explain="Use the whole address that rppg-edge printed, with its key")
        elif path == "/events":
            self.begin("text/event-stream")
            for event in self.server.feed.events():
                self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())
        elif path in _ASSETS:
            name, kind = _ASSETS[path]
            self.begin(kind)
            self.wfile.write((files("rppg_edge.outputs.view") / name).read_bytes())
        else:
            self.send_error(HTTPStatus.NOT_FOUND)
