"""YAML 1.2 with line numbers and limits: libyaml's syntax, under the core schema."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import yaml

MAX_DEPTH = 100
MAX_ALIASED_VALUES = 1_000_000
MAX_ALIASED_CHARACTERS = 64 * 2**20

_WORDS: dict[str, Any] = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
}
_NUMBER = re.compile(
    r"(?P<decimal>[-+]?[0-9]{1,4000})|(?P<based>0o[0-7]+|0x[0-9a-fA-F]+)"
    r"|(?P<float>[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?)"
    r"|(?P<special>[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))"
)
_CORE = "tag:yaml.org,2002:"


class YamlError(ValueError):
    def __init__(self, problem: str, line: int) -> None:
        super().__init__(problem)
        self.line = line


@dataclass
class Document:
    """Plain data whose keys are all strings. Aliases share the value of their anchor."""

    value: Any = None
    _lines: dict[int, tuple[Any, dict[Any, int]]] = field(default_factory=dict, repr=False)

    def line(self, path: Sequence[str | int]) -> int:
        """The line of the key or item at this path, or of as much of the path as exists."""
        line, value = 1, self.value
        for step in path:
            _, lines = self._lines.get(id(value), (None, {}))
            if step in lines:
                line, value = lines[step], value[step]
        return line


def parse_yaml(source: str | bytes, *, merge_keys: bool = False) -> Document:
    """Raises YamlError. `<<` is an ordinary key unless `merge_keys` is set."""
    try:
        return _Reader(yaml.parse(source, yaml.CSafeLoader), merge_keys).document()
    except yaml.MarkedYAMLError as error:
        problem = " ".join(filter(None, [error.problem, error.context]))
        raise YamlError(problem, error.problem_mark.line + 1 if error.problem_mark else 1) from None
    except yaml.YAMLError as error:
        raise YamlError(" ".join(str(error).split()), 1) from None


class _Reader:
    def __init__(self, events: Iterator[Any], merge_keys: bool) -> None:
        self._events = events
        self._merge_keys = merge_keys
        self._document = Document()
        self._anchors: dict[str, tuple[Any, int, int, int]] = {}
        # What the document would hold with its aliases written out, and their share of that.
        self._values = self._characters = self._deepest = 0
        self._aliased_values = self._aliased_characters = 0

    def document(self) -> Document:
        starts = (event for event in self._events if isinstance(event, yaml.DocumentStartEvent))
        if next(starts, None):
            self._document.value = self._value(next(self._events), 0)
        for start in starts:
            if self._value(next(self._events), 0) is not None:
                raise YamlError("a second document begins here; only one is allowed", _line(start))
        return self._document

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if event.anchor is None:
            return self._written(event, depth)
        values, characters, deepest, self._deepest = (
            self._values,
            self._characters,
            self._deepest,
            depth,
        )
        value = self._written(event, depth)
        size = self._values - values, self._characters - characters, self._deepest - depth
        self._anchors[event.anchor] = (value, *size)
        self._deepest = max(self._deepest, deepest)
        return value

    def _written(self, event: Any, depth: int) -> Any:
        self._values += 1
        if event.tag not in (None, "!") and not event.tag.startswith(_CORE):
            raise YamlError(f"the tag {event.tag} is not supported", _line(event))
        if isinstance(event, yaml.ScalarEvent):
            self._characters += len(event.value)
            is_text = event.tag in ("!", f"{_CORE}str") or (event.style and event.tag is None)
            return event.value if is_text else _resolve(event.value)
        self._reach(depth + 1, event)
        read = self._sequence if isinstance(event, yaml.SequenceStartEvent) else self._mapping
        value, lines = read(depth + 1)
        self._document._lines[id(value)] = value, lines
        return value

    def _sequence(self, depth: int) -> tuple[Any, dict[Any, int]]:
        items: list[Any] = []
        lines = {}
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            lines[len(items)] = _line(event)
            items.append(self._value(event, depth))
        return items, lines

    def _mapping(self, depth: int) -> tuple[Any, dict[Any, int]]:
        entries: dict[str, Any] = {}
        lines: dict[Any, int] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            resolved = self._value(event, depth)
            if not isinstance(key := getattr(event, "value", resolved), str):
                raise YamlError("a key must be plain text", _line(event))
            if key in lines:
                raise YamlError(
                    f"the key '{key}' is already set on line {lines[key]}", _line(event)
                )
            lines[key] = _line(event)
            entries[key] = self._value(next(self._events), depth)
        if self._merge_keys and "<<" in entries:
            merged, line = entries.pop("<<"), lines.pop("<<")
            for other in merged if isinstance(merged, list) else [merged]:
                if not isinstance(other, dict):
                    raise YamlError("'<<' takes a mapping or a list of mappings", line)
                entries, lines = other | entries, self._document._lines[id(other)][1] | lines
        return entries, lines

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise YamlError(f"no finished anchor is named '{event.anchor}'", _line(event))
        value, values, characters, height = self._anchors[event.anchor]
        self._reach(depth + height, event)
        self._values += values
        self._characters += characters
        self._aliased_values += values
        self._aliased_characters += characters
        if (
            self._aliased_values > MAX_ALIASED_VALUES
            or self._aliased_characters > MAX_ALIASED_CHARACTERS
        ):
            raise YamlError(
                f"aliases expand to over {MAX_ALIASED_VALUES:,} values or "
                f"{MAX_ALIASED_CHARACTERS:,} characters",
                _line(event),
            )
        return value

    def _reach(self, depth: int, event: Any) -> None:
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise YamlError(f"nested more than {MAX_DEPTH} levels deep", _line(event))


def _resolve(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if not (number := _NUMBER.fullmatch(text)):
        return text
    if number["decimal"] or number["based"]:
        integer = int(text, 0 if number["based"] else 10)
        # Only a float can keep the sign of zero, which a graph's checks tell apart.
        return -0.0 if integer == 0 and text.startswith("-") else integer
    return float(text.replace(".", "") if number["special"] else text)


def _line(event: Any) -> int:
    return int(event.start_mark.line + 1)
