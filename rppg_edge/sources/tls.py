"""Which cameras to trust over TLS, and why one was not trusted."""

import os
import socket
import ssl
from contextlib import suppress

from rppg_edge.errors import InputError

_NAME_MISMATCHES = {62, 64}  # OpenSSL's codes for a host name and for an IP address
_UNKNOWN_SIGNERS = {2, 18, 19, 20, 21}
_OR_UNVERIFIED = "or connect unverified (--no-verify-tls, or verify_tls=False)"


class Trust:
    """Trusts the certificates in `ca_file`, or else the system's. Without `verify`, it trusts anyone."""

    def __init__(self, ca_file: str | os.PathLike[str] | None, verify: bool) -> None:
        if ca_file is not None and not verify:
            raise InputError("a CA file is of no use when certificates are not verified; give only one of the two")
        self._verify = verify
        # PyAV's own TLS library looks for the system's certificates only where Red Hat keeps them.
        self._ca_file = ssl.get_default_verify_paths().cafile if ca_file is None else os.fspath(ca_file)
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        try:
            if verify and self._ca_file is not None:
                self._context.load_verify_locations(self._ca_file)
        except OSError as error:
            cause = "it holds no certificate" if isinstance(error, ssl.SSLError) else error.strerror
            raise InputError(f"cannot use the CA file {self._ca_file!r}: {cause}; give a PEM file") from error

    def ffmpeg_options(self) -> dict[str, str]:
        """FFmpeg's own default depends on its version."""
        return {"tls_verify": str(int(self._verify))} | ({"ca_file": self._ca_file} if self._ca_file else {})

    def fault_of(self, host: str, port: int, timeout_s: float) -> str | None:
        """What is wrong with a camera's certificate. FFmpeg does not say, so this repeats the handshake."""
        if not self._verify:
            return None
        with suppress(OSError), socket.create_connection((host, port), timeout_s) as connection:
            try:
                self._context.wrap_socket(connection, server_hostname=host).close()
            except ssl.SSLCertVerificationError as error:
                remedy = "renew it and check this machine's date"
                if error.verify_code in _NAME_MISMATCHES:
                    remedy = "call the camera by the name in its certificate"
                elif error.verify_code in _UNKNOWN_SIGNERS:
                    remedy = "give that certificate or its signer's (--ca-file, or ca_file=)"
                cause = error.verify_message.rstrip(".")
                return f"its TLS certificate is not trusted ({cause}); {remedy}, {_OR_UNVERIFIED}"
        return None
