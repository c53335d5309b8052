"""A network camera."""

import errno
from collections.abc import Generator
from urllib.parse import urlsplit

import av

from rppg_edge.errors import SourceError
from rppg_edge.frames import Frame
from rppg_edge.sources.containers import open_input
from rppg_edge.sources.decoding import Decoder
from rppg_edge.sources.live import LiveSource
from rppg_edge.sources.tls import Trust

_OPTIONS = {
    "rtsp_flags": "prefer_tcp",  # a packet lost over UDP smears the skin until the next key frame
    "allowed_media_types": "video",
    "fpsprobesize": "0",  # frames would wait while FFmpeg estimates a rate that is never used
}
_TLS_PORT = 322


class RtspStream(LiveSource):
    """Times are the camera's own RTP timestamps, so network jitter does not reach the pulse."""

    _decoder: Decoder  # of the current connection

    def __init__(self, url: str, timeout_s: float, frame_rate_hz: float | None, trust: Trust | None) -> None:
        super().__init__(url, timeout_s, frame_rate_hz)
        self._trust, self._options = trust, _OPTIONS | (trust.ffmpeg_options() if trust else {})
        scheme, _, rest = url.partition("://")
        self._url = f"{scheme.lower()}://{rest}"
        if not _has_address(url):
            raise SourceError(
                f"cannot read {self.name}: its host or port is not valid; in a password, write / as %2F, "
                "? as %3F and # as %23"
            )

    def _worked_s(self) -> dict[str, float]:
        return super()._worked_s() | {"decoder": self._decoder.worked_s}

    def _connect(self) -> Generator[tuple[Frame, float], None, None]:
        cause = "the server ended the stream"
        try:
            with open_input(self._url, self._options, timeout=self._timeout_s) as container:
                decoder = self._decoder = Decoder(container, threaded=True)
                for picture in decoder.pictures():
                    if (stamp_s := picture.time) is not None:
                        yield decoder.to_frame(picture), stamp_s
        except (av.ExitError, av.TimeoutError):
            cause = f"no video came for {self._timeout_s:g} s"
        except av.InvalidDataError:
            cause = "it does not answer as an RTSP camera; check the address and port"
        except av.HTTPUnauthorizedError:
            cause = "the server refused the user name or password"
        except av.FFmpegError as error:
            cause = f"{error.strerror}; check the address and that the camera is on"
            if self._trust and error.errno == errno.EIO:
                parts = urlsplit(self._url)
                cause = self._trust.fault_of(str(parts.hostname), parts.port or _TLS_PORT, self._timeout_s) or cause
        # Raised out here, because FFmpeg's error holds the URL and would stay attached as the context.
        raise SourceError(cause)


def _has_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
