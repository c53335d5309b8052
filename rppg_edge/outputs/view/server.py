"""Serves the live page, to itself only: a face and its vitals must not be readable by other sites."""

import ipaddress
import json
import secrets
import socket
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from socketserver import ThreadingTCPServer
from threading import Thread
from urllib.parse import urlsplit

from rppg_edge.errors import InputError
from rppg_edge.outputs.view.feed import Feed

_ASSETS = {
    "/": ("page.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


class ViewServer(ThreadingTCPServer):
    """A context manager that serves from a thread. Beyond loopback, the feed needs the random key in `url`."""

    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, feed: Feed, host: str = "127.0.0.1", port: int = 0) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise InputError(f"cannot serve on {host} port {port}: {error.strerror}; choose another") from error
        bound = ipaddress.ip_address(str(self.server_address[0]))
        self.feed = feed
        self.host_name = socket.gethostname() if bound.is_unspecified else host
        self.query = "" if bound.is_loopback else f"key={secrets.token_urlsafe(16)}"
        name = f"[{self.host_name}]" if ":" in self.host_name else self.host_name
        self.url = f"http://{name}:{self.server_address[1]}/{self.query and '?'}{self.query}"

    def __enter__(self) -> "ViewServer":
        Thread(target=self.serve_forever, args=[0.2], name="rppg-edge view", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: ViewServer
    timeout = 30

    def handle(self) -> None:
        with suppress(OSError):  # the page was closed
            super().handle()

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        has_key = not self.server.query or secrets.compare_digest(query.encode(), self.server.query.encode())
        if not self._is_own_request():
            self.send_error(HTTPStatus.FORBIDDEN, explain="Type the address that rppg-edge printed into the browser")
        elif path in ("/", "/events") and not has_key:
            self.send_error(HTTPStatus.FORBIDDEN, explain="Use the whole address that rppg-edge printed, with its key")
        elif path == "/events":
            self._begin("text/event-stream")
            for event in self.server.feed.events():
                self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())
        elif path in _ASSETS:
            name, kind = _ASSETS[path]
            self._begin(kind)
            self.wfile.write((files("rppg_edge.outputs.view") / name).read_bytes())
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def log_message(self, format: str, *args: object) -> None:
        """Requests are not worth a line each."""

    def _is_own_request(self) -> bool:
        host = self.headers.get("Host", "")
        try:
            name = urlsplit(f"//{host}").hostname or ""
            if name not in ("localhost", self.server.host_name.lower()):
                # Another site can point its own name at this machine, but cannot own a bare address.
                address = ipaddress.ip_address(name)
                if not (address.is_loopback or self.server.query):
                    return False
        except ValueError:
            return False
        origin = self.headers.get("Origin", f"http://{host}")
        return origin == f"http://{host}" and self.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")

    def _begin(self, kind: str) -> None:
        self.send_response(HTTPStatus.OK)
        for name, value in {"Content-Type": f"{kind}; charset=utf-8", **_HEADERS}.items():
            self.send_header(name, value)
        self.end_headers()
