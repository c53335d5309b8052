"""What the live page and the service share: a face and its vitals must not be readable by other sites."""

import ipaddress
import socket
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from socketserver import ThreadingTCPServer
from threading import Thread
from typing import TypeVar
from urllib.parse import urlsplit

from rppg_edge.errors import InputError

_ServerT = TypeVar("_ServerT", bound="Server")
_KINDS = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


class Server(ThreadingTCPServer):
    """A context manager that serves from a thread."""

    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, host: str, port: int, handler: type["Handler"]) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), handler)
        except OSError as error:
            raise InputError(f"cannot serve on {host} port {port}: {error.strerror}; choose another") from error
        bound = ipaddress.ip_address(str(self.server_address[0]))
        self.is_loopback = bound.is_loopback
        self.host_name = socket.gethostname() if bound.is_unspecified else host
        name = f"[{self.host_name}]" if ":" in self.host_name else self.host_name
        self.url = f"http://{name}:{self.server_address[1]}/"

    def __enter__(self: _ServerT) -> _ServerT:
        Thread(target=self.serve_forever, args=[0.2], name="rppg-edge http", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 30

    def handle(self) -> None:
        with suppress(OSError):  # the client has gone
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        """Requests are not worth a line each."""

    def is_own_request(self) -> bool:
        host = self.headers.get("Host", "")
        try:
            name = urlsplit(f"//{host}").hostname or ""
            if name not in ("localhost", self.server.host_name.lower()):
                # Another site can point its own name at this machine, but cannot own a bare address.
                address = ipaddress.ip_address(name)
                if self.server.is_loopback and not address.is_loopback:
                    return False
        except ValueError:
            return False
        origin = self.headers.get("Origin", f"http://{host}")
        return origin == f"http://{host}" and self.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")

    def begin(self, kind: str, status: HTTPStatus = HTTPStatus.OK) -> None:
        self.send_response(status)
        for name, value in {"Content-Type": f"{kind}; charset=utf-8", **_HEADERS}.items():
            self.send_header(name, value)
        if status is HTTPStatus.UNAUTHORIZED:
            self.send_header("WWW-Authenticate", "Bearer")
        self.end_headers()

    def send_asset(self, package: str, name: str) -> None:
        """Answer with one of a page's own files. The name must not come from the request."""
        self.begin(_KINDS[name.rpartition(".")[2]])
        self.wfile.write((files(package) / name).read_bytes())
