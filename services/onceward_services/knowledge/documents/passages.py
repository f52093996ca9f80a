"""Cuts a text into passages, and picks the excerpt that best shows why one matched."""

import math
import re
from collections import deque
from collections.abc import Collection
from itertools import chain, islice

from onceward_services.knowledge.terms import term_of, words_of

MAX_PASSAGE_BYTES = 2048

_TRIES = 3
_WIDE_STOPS = "\u3002\uff01\uff1f"
# Where to cut, best first: before a heading, then after a paragraph, line, sentence or word.
_BREAKS = [
    re.compile(pattern.encode())
    for pattern in (
        r"\n(?=#{1,6} )",
        r"\n\n",
        r"\n",
        r"[.!?] |" + "|".join(_WIDE_STOPS),
        r"\s",
    )
]
_ENDS_IN_HEADING = re.compile(rb"(?:\A|\n)#{1,6} [^\n]*\n*\Z")
_SENTENCE_GAP = re.compile(rf"(?<=[.!?])\s+|(?<=[{_WIDE_STOPS}])|\n(?=[\n#*|-])\n*")


def split(text: str) -> list[str]:
    """Passages of like size that, joined, are the text. There is always one."""
    data = text.encode()
    passages, start = [], 0
    while (left := len(data) - start) > MAX_PASSAGE_BYTES:
        even = left // math.ceil(left / MAX_PASSAGE_BYTES)
        end = _cut(data, start, even)
        passages.append(data[start:end].decode())
        start = end
    return [*passages, data[start:].decode()]


def _cut(data: bytes, start: int, size: int) -> int:
    end = start + size
    for pattern in _BREAKS:
        later = pattern.finditer(data, end, start + MAX_PASSAGE_BYTES)
        last = min(end + 8, start + MAX_PASSAGE_BYTES)  # A break may lie across the middle.
        earlier = deque(pattern.finditer(data, start + size // 3, last), _TRIES)
        nearby = [match.end() for match in chain(earlier, islice(later, _TRIES))]
        for at in sorted(nearby, key=lambda at: abs(at - end)):
            if not _ENDS_IN_HEADING.search(data, max(start, at - 200), at):
                return at
    while data[end] & 0xC0 == 0x80:  # The middle of a character.
        end -= 1
    return end


def excerpt(passage: str, title: str, asked: Collection[int], size: int) -> str:
    """The sentence with the most terms of the query, cut to the part that has them."""

    def matches(text: str) -> int:
        return len(set(map(term_of, words_of(text))).intersection(asked))

    sentences = [part for part in map(str.strip, _SENTENCE_GAP.split(passage)) if part]
    # The title is shown anyway, and a heading says less than what stands under it.
    telling = [s for s in sentences if s != title and (s[0] != "#" or "\n" in s)]
    best = max(telling or sentences, key=matches, default="")
    if len(best) <= size:
        return best
    windows = [_window(best, at, size) for at in range(0, len(best), size // 2)]
    return max(windows, key=matches)


def _window(text: str, start: int, size: int) -> str:
    """Of whole words, where the text has spaces."""
    end = start + size
    if start:
        start = text.find(" ", start, start + 20) + 1 or start
    if end < len(text) and (space := text.rfind(" ", end - 20, end + 1)) > 0:
        end = space
    return text[start:end]
