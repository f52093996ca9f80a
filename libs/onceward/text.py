"""Turns the bytes of a user's file into text. Loader plugins can call `decode_text`."""

import logging
import re
from pathlib import Path

_log = logging.getLogger(__name__)

WESTERN = "cp1252"
READ_AS_WESTERN = "It was read as Windows-1252. If letters are wrong, save it as UTF-8."

_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("utf-32", "utf-32-le", "utf-32-be", WESTERN),
    # These are known only to be refused, since short texts do not tell them from one another.
    *(f"cp{page}" for page in (850, 852, 874, 932, 949, 1250, 1251, *range(1253, 1258))),
    *("mac-roman", "big5", "gb18030", "euc-jp", "iso-2022-jp", "koi8-r"),
]
_TIE = 0.02
"""Scores this close say nothing: a list of names, or a lone £, fits no one language."""
_CONTROLS = re.compile(rb"[\x00-\x06\x0e\x10-\x19]")
"""Halves of letters in UTF-16. Those that terminals and old editors write are not among them."""


def decode_text(data: bytes) -> str:
    """Returns the text of a file in Unicode or Windows-1252, without its byte order mark.

    Args:
        data: The whole file.

    Raises:
        UnicodeError: It may be in another code page. The message says what to do.
    """
    text, encoding = text_and_encoding(data)
    if encoding == WESTERN:
        _log.warning("A text is not Unicode. %s", READ_AS_WESTERN)
    return text


def text_and_encoding(data: bytes) -> tuple[str, str]:
    """As `decode_text`, for a caller that gives the warning itself."""
    try:
        return data.decode(encoding := encoding_of(data)), encoding
    except UnicodeDecodeError:
        raise unknown_encoding() from None


def read_text(path: Path) -> str:
    """As `decode_text`, with every line ending as a line feed. Raises OSError too."""
    return decode_text(path.read_bytes()).replace("\r\n", "\n").replace("\r", "\n")


def encoding_of(data: bytes, declared: str = "") -> str:
    """`declared` is the code page that the file names, if any. Raises UnicodeError."""
    import chardet

    ranked = chardet.detect_all(
        data,
        ignore_threshold=True,
        max_bytes=len(data) + 1,
        compat_names=False,
        include_encodings=_ENCODINGS,
        no_match_encoding=None,
    )
    best = ranked[0]["encoding"] or ""  # None is for data with control characters.
    if best.startswith("utf"):
        return best
    if not best and _CONTROLS.search(data):
        raise UnicodeError(
            "It has control characters, as a file that is not text has, or UTF-16 without a byte "
            'order mark. Save it as UTF-8, which Excel calls "CSV UTF-8".'
        )
    # chardet believes any code page that a text mentions. Only ISO-2022 hides in ASCII bytes.
    if declared or not best or (data.isascii() and not best.startswith("iso2022")):
        return declared or "utf-8"
    least = ranked[0]["confidence"] - _TIE
    if not any(each["encoding"] == WESTERN and each["confidence"] >= least for each in ranked):
        raise unknown_encoding()
    return WESTERN


def unknown_encoding() -> UnicodeError:
    return UnicodeError(
        "It is not Unicode, and may not be Windows-1252 either, so its letters cannot be told. "
        'Save it as UTF-8, which Excel calls "CSV UTF-8".'
    )
