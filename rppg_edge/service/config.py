"""The service's TOML file. A mistake is named by its key, and no message quotes a value, which may be a secret."""

import difflib
import math
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from rppg_edge.errors import InputError
from rppg_edge.faces.region import checked_region
from rppg_edge.sources.redaction import redact

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MOST_CAMERAS = 256  # each is a process
_LARGEST_FILE_BYTES = 1 << 20
_SHORTEST_SECRET = 4  # masking anything shorter, such as a camera's index, would garble the messages
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_TableT = TypeVar("_TableT")


class ConfigError(InputError):
    """A mistake in the file."""


_Rule = tuple[str, Callable[[Any], object]]
_TEXT: _Rule = ("text in quotes, and not empty", lambda value: type(value) is str and value and "\0" not in value)
_SWITCH: _Rule = ("true or false", lambda value: type(value) is bool)
_POSITIVE: _Rule = ("a positive number", lambda value: type(value) in (int, float) and 0 < value < math.inf)
_COUNT: _Rule = ("a whole number, 1 or more", lambda value: type(value) is int and value > 0)
_PORT: _Rule = ("a whole number from 0 to 65535", lambda value: type(value) is int and 0 <= value < 1 << 16)
_SOURCE: _Rule = (
    "a URL, path or pipeline in quotes, or a camera's index",
    lambda value: _TEXT[1](value) or (type(value) is int and value >= 0),
)
_TOPIC: _Rule = (
    "a topic with no + or #, that starts with no $",
    lambda value: _TEXT[1](value) and value.isprintable() and re.fullmatch(r"(?!\$)[^+#]{1,200}", value),
)
_TOKEN: _Rule = ("ASCII text with no spaces", lambda value: type(value) is str and re.fullmatch(r"[!-~]+", value))
_CLIENT_ID: _Rule = ("1 to 200 characters", lambda value: _TEXT[1](value) and value.isprintable() and len(value) <= 200)


def _is_region(value: object) -> bool:
    try:
        return bool(checked_region(value))
    except InputError:
        return False


_REGION: _Rule = ("[x, y, width, height] in shares of the frame, such as [0, 0, 0.5, 1] for its left half", _is_region)


def _key(rule: _Rule, default: Any = MISSING) -> Any:
    return field(default=default, repr=False, metadata={"rule": rule})


@dataclass(frozen=True)
class HttpConfig:
    host: str = _key(_TEXT, "127.0.0.1")
    port: int = _key(_PORT, 8643)
    token: str | None = _key(_TOKEN, None)
    preview: bool = _key(_SWITCH, False)


@dataclass(frozen=True)
class MqttConfig:
    url: str = _key(_TEXT)
    username: str | None = _key(_TEXT, None)
    password: str | None = _key(_TEXT, None)
    topic_prefix: str = _key(_TOPIC, "rppg-edge")
    ca_file: str | None = _key(_TEXT, None)
    cert_file: str | None = _key(_TEXT, None)
    key_file: str | None = _key(_TEXT, None)
    client_id: str | None = _key(_CLIENT_ID, None)
    home_assistant: bool = _key(_SWITCH, False)


@dataclass(frozen=True)
class CameraConfig:
    """The keys are named after `measure`'s options. None leaves an option at its default."""

    source: str | int = _key(_SOURCE)
    model: str = _key(_TEXT, "lite")
    backend: str = _key(_TEXT, "auto")
    detector: str | None = _key(_TEXT, None)
    max_faces: int | None = _key(_COUNT, None)
    fps: float | None = _key(_POSITIVE, None)
    timeout: float = _key(_POSITIVE, 5.0)
    duration: float | None = _key(_POSITIVE, None)
    loop: bool = _key(_SWITCH, False)
    region: Sequence[float] | None = _key(_REGION, None)
    ca_file: str | None = _key(_TEXT, None)
    verify_tls: bool = _key(_SWITCH, True)


@dataclass(frozen=True)
class Config:
    folder: Path  # relative paths start here
    http: HttpConfig
    mqtt: MqttConfig | None
    cameras: dict[str, CameraConfig]
    secrets: frozenset[str] = field(repr=False)

    def hide(self, message: str) -> str:
        """Mask all that came from the environment. Sources mask the credentials that they recognise themselves."""
        for secret in sorted(self.secrets, key=len, reverse=True):
            message = message.replace(secret, "***")
        return message


def read_config(path: Path, environment: Mapping[str, str] = os.environ) -> Config:
    document = _parse(path)
    _refuse_unknown("", document, ["http", "mqtt", "cameras"])
    cameras = document.get("cameras")
    if not isinstance(cameras, dict) or not 0 < len(cameras) <= MOST_CAMERAS:
        raise ConfigError(f"cameras: give 1 to {MOST_CAMERAS} tables such as [cameras.door], each with a source")
    for name in cameras:
        if not (name.isprintable() and re.fullmatch(r"[^/+#]{1,100}", name)):
            raise ConfigError(f"cameras.{redact(name)!r}: a name is part of a topic; use 1 to 100 characters but / + #")
    reader = _Reader(environment)
    return Config(
        folder=path.absolute().parent,
        http=reader.table(HttpConfig, "http", document.get("http", {})),
        mqtt=reader.table(MqttConfig, "mqtt", document["mqtt"]) if "mqtt" in document else None,
        cameras={name: reader.table(CameraConfig, f"cameras.{name}", table) for name, table in cameras.items()},
        secrets=frozenset(secret for secret in reader.secrets if len(secret) >= _SHORTEST_SECRET),
    )


def _parse(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        content = file.read(_LARGEST_FILE_BYTES + 1)
    if len(content) > _LARGEST_FILE_BYTES:
        raise ConfigError("it is over 1 MiB; give the TOML file that lists the cameras")
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ConfigError("it is not UTF-8 text; save it as such") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"it is not valid TOML: {error}") from None


def _refuse_unknown(prefix: str, table: dict[str, Any], known: list[str]) -> None:
    for key in table:
        if key not in known:
            close = difflib.get_close_matches(key, known, 1)
            remedy = f"did you mean {close[0]}?" if close else f"use {', '.join(known)}"
            raise ConfigError(f"{prefix}{key}: there is no such key; {remedy}")


class _Reader:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self.secrets: set[str] = set()

    def table(self, kind: type[_TableT], name: str, table: object) -> _TableT:
        if not isinstance(table, dict):
            raise ConfigError(f"{name}: it must be a table; write [{name}] on a line, and its keys below")
        keys = fields(kind)  # type: ignore[arg-type]
        values = {key.replace("-", "_"): value for key, value in table.items()}  # as on the command line
        if len(values) < len(table):
            raise ConfigError(f"{name}: a key is given twice, with - and with _; keep one")
        _refuse_unknown(f"{name}.", values, [key.name for key in keys])
        for key in keys:
            wanted, is_valid = key.metadata["rule"]
            if key.name in values:
                values[key.name] = self._expand(f"{name}.{key.name}", values[key.name])
                if not is_valid(values[key.name]):
                    raise ConfigError(f"{name}.{key.name}: it must be {wanted}")
            elif key.default is MISSING:
                raise ConfigError(f"{name}.{key.name}: it is missing; give {wanted}")
        return kind(**values)

    def _expand(self, key: str, text: object) -> object:
        def value_of(match: re.Match[str]) -> str:
            if not (value := self._environment.get(match[1])):
                raise ConfigError(f"{key}: the environment variable {match[1]} is not set; set it for the service")
            before, after = match.string[: match.start()], match.string[match.end() :]
            in_credentials = re.search(r"://[^/\s]*$", before) and re.match(r"[^/\s]*@", after)
            written = quote(value, safe="") if in_credentials else value
            self.secrets |= {value, written}
            return written

        return _VARIABLE.sub(value_of, text) if isinstance(text, str) else text
