"""Stands before an RTSP server on loopback, to give it TLS or a wrong clock."""

import re
import socket
import ssl
import subprocess
from contextlib import suppress
from select import select
from threading import Thread


def certificate(folder, name, address="127.0.0.1", signer=None):
    """A PEM file, with its key beside it. Like most cameras', it is self-signed unless `signer` is given."""
    path = folder / f"{name}.pem"
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
    command += ["-subj", f"/CN={name}", "-addext", f"subjectAltName=IP:{address}"]
    if signer:
        command += ["-CA", signer, "-CAkey", signer.with_suffix(".key"), "-addext", "basicConstraints=CA:FALSE"]
    subprocess.run([*command, "-out", path, "-keyout", path.with_suffix(".key")], check=True, capture_output=True)
    return path


class Relay:
    """`speed` is how fast the RTP timestamps run against real time. The frames come as promptly as before."""

    def __init__(self, server, *, pem=None, speed=1.0):
        self._server_port, self._speed, self._tls = server.port, speed, None
        if pem:
            self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self._tls.load_cert_chain(pem, pem.with_suffix(".key"))
        self._listener = socket.create_server(("127.0.0.1", 0))
        url = server.url.replace(f":{server.port}/", f":{self._listener.getsockname()[1]}/")
        self.url = url.replace("rtsp", "rtsps") if pem else url
        self.requested = False  # whether anything, and so perhaps a password, came from a client
        Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, client):
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self._server_port)) as server:
            client = self._tls.wrap_socket(client, server_side=True) if self._tls else client
            first_ticks, pending = None, b""
            with client:
                while True:  # one thread, because a TLS socket may not be shared
                    for ready in select([client, server], [], [])[0]:
                        if not (data := ready.recv(1 << 16)):
                            return
                        if ready is client:
                            self.requested = True
                            server.sendall(data)
                            continue
                        pending += data
                        while size := _whole_message_bytes(pending):
                            message, pending = bytearray(pending[:size]), pending[size:]
                            if message.startswith(b"$\0"):  # an RTP packet, after four bytes of framing
                                ticks = int.from_bytes(message[8:12], "big")
                                first_ticks = ticks if first_ticks is None else first_ticks
                                ticks = first_ticks + round((ticks - first_ticks) % 2**32 * self._speed)
                                message[8:12] = (ticks % 2**32).to_bytes(4, "big")
                            client.sendall(message)


def _whole_message_bytes(data):
    """The length of the packet or the reply that `data` starts with, or 0 if some of it is still to come."""
    if data.startswith(b"$"):
        size = 4 + int.from_bytes(data[2:4], "big")
    else:
        head, blank_line, _ = data.partition(b"\r\n\r\n")
        body = re.search(rb"(?i)content-length: *(\d+)", head)
        size = len(head) + 4 + (int(body[1]) if body else 0) if blank_line else 0
    return size if size <= len(data) else 0
