"""Keeps passwords out of everything that is shown or stored."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

_SECRETS = (
    # Up to the last @, because passwords are pasted with their own @ and / unescaped.
    re.compile(r"(?::/+|^(?=[^\s/]+:[^/]))(.*)@", re.DOTALL),
    # In a query, a camera's own path scheme, or an element's property.
    re.compile(
        r"(?:pas|pass(?:wd|word|phrase)?|pwd?|token|secret|key|auth|sig|signature)\s*=\s*"
        r"""("[^"]*"|'[^']*'|[^\s&]+?(?=_channel=|[\s&]|$))""",
        re.IGNORECASE,
    ),
)


def redact(text: str) -> str:
    """Mask whatever may be a credential in a URL or pipeline."""
    return _mask(text, (match.span(1) for pattern in _SECRETS for match in pattern.finditer(text)))


def scrub(message: str, source: str) -> str:
    """Mask the credentials of `source` in a message from other software, which may quote them in any context."""
    secrets = [found.strip("\"'") for pattern in _SECRETS for found in pattern.findall(source)]
    secrets += [secret.partition(":")[2] for secret in secrets]
    pieces = {piece for secret in secrets for piece in (secret, unquote(secret), *secret.split()) if piece}
    return _mask(message, (match.span() for piece in pieces for match in re.finditer(re.escape(piece), message)))


def _mask(text: str, spans: Iterable[tuple[int, int]]) -> str:
    shown, position = "", 0
    for start, end in sorted(spans):
        if start > position or not shown:
            shown += text[position:start] + "***"
        position = max(position, end)
    return shown + text[position:]
