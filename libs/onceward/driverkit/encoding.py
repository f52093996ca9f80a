"""JSON and text that stay valid whatever a model sends."""

import json
from typing import Any

import orjson


def well_formed(text: str) -> str:
    """Joins surrogate pairs that arrived in halves, and replaces lone ones."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def loads(data: bytes) -> Any:
    """Raises ValueError. Strings in the result may hold half of a surrogate pair."""
    try:
        return orjson.loads(data)
    except ValueError:
        return json.loads(data.decode(errors="replace"))


def dumps(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except TypeError:
        return orjson.dumps(_mended(value))


def _mended(value: Any) -> Any:
    if isinstance(value, dict):
        return {well_formed(key): _mended(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_mended(item) for item in value]
    if isinstance(value, int) and value.bit_length() > 63:
        return orjson.Fragment(str(value))
    return well_formed(value) if isinstance(value, str) else value
