"""Keeps passwords out of everything that is shown or stored."""

import re
from urllib.parse import unquote

_MASK = "***"
_SECRETS = (
    # Up to the last @, because passwords are pasted with their own @ and / unescaped.
    re.compile(r"(?::/+|^(?=[^\s/]+:[^/]))(.*)@", re.DOTALL),
    # In a query, a camera's own path scheme, or an element's property.
    re.compile(r"""(?:pass\w*|pas|pwd?|token|secret|key|auth\w*|sig\w*)\s*=\s*("[^"]*"|'[^']*'|[^\s&]+)""", re.I),
)


def _secret_spans(text: str) -> list[tuple[int, int]]:
    return sorted(match.span(1) for pattern in _SECRETS for match in pattern.finditer(text))


def redact(text: str) -> str:
    """Mask whatever may be a credential in a URL or pipeline."""
    shown, position = "", 0
    for start, end in _secret_spans(text):
        if start >= position:
            shown += text[position:start] + _MASK
        position = max(position, end)
    return shown + text[position:]


def scrub(message: str, source: str) -> str:
    """Mask the credentials of `source` in a message from other software, which may quote them in any context."""
    secrets = [source[start:end].strip("\"'") for start, end in _secret_spans(source)]
    secrets += [secret.partition(":")[2] for secret in secrets]
    pieces = {piece for secret in secrets for piece in (secret, unquote(secret), *secret.split()) if piece}
    for piece in sorted(pieces, key=len, reverse=True):
        message = message.replace(piece, _MASK)
    return message
