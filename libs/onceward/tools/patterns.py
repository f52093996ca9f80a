"""Patterns that pick tools. Only `*` is special."""

import fnmatch
import re
from collections.abc import Sequence
from functools import lru_cache

from onceward.tools.base import Tool


def picks(patterns: Sequence[str], tool: Tool) -> bool:
    """By its name, or by a label such as its scope or its route."""
    return matches(patterns, tool.name, *tool.labels)


def matches(patterns: Sequence[str], *names: str) -> bool:
    exact, wild = _compiled(tuple(patterns))
    return any(name in exact or (wild and wild.match(name)) for name in names)


@lru_cache(maxsize=256)
def _compiled(patterns: tuple[str, ...]) -> tuple[frozenset[str], re.Pattern[str] | None]:
    wild = [fnmatch.translate(re.sub(r"[?[]", r"[\g<0>]", p)) for p in patterns if "*" in p]
    return frozenset(patterns), re.compile("|".join(wild)) if wild else None
