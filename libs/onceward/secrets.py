"""Keeps secrets out of journals, logs and errors.

The set is process-wide because the environment that secrets come from is.
"""

import os
import re

# A short value or a plain word, like `password`, is a placeholder. Hiding it would garble results.
_PLACEHOLDER = re.compile(r".{0,7}|[a-z]{8,11}")
_known: tuple[str, ...] = ()


def protect(secret: str) -> str:
    """Has `redact` hide this value from now on, and returns it."""
    global _known
    if not _PLACEHOLDER.fullmatch(secret) and secret not in _known:
        _known = tuple(sorted((*_known, secret), key=len, reverse=True))
    return secret


def read_secret(variable: str) -> str | None:
    """The protected value of an environment variable, or None where it is unset or blank."""
    return protect(os.environ.get(variable, "").strip()) or None


def redact(text: str) -> str:
    """The text without known secrets, and without lone surrogates, which cannot be stored."""
    for secret in _known:
        text = text.replace(secret, "[redacted]")
    return text if text.isascii() else text.encode(errors="replace").decode()
