"""Patterns that pick tools. Only `*` is special."""

import fnmatch
import re
from collections.abc import Sequence
from functools import lru_cache


def matches(patterns: Sequence[str], name: str) -> bool:
    exact, wild = _compiled(tuple(patterns))
    return name in exact or bool(wild and wild.match(name))


@lru_cache(maxsize=256)
def _compiled(patterns: tuple[str, ...]) -> tuple[frozenset[str], re.Pattern[str] | None]:
    wild = [fnmatch.translate(re.sub(r"[?[]", r"[\g<0>]", p)) for p in patterns if "*" in p]
    return frozenset(patterns), re.compile("|".join(wild)) if wild else None
