"""Looking into JSON Schemas, to fit them to a vendor's subset."""

from collections.abc import Iterator
from typing import Any

_NAMED = ("properties", "$defs", "definitions")
_NESTED = ("items", "prefixItems", "anyOf", "oneOf", "allOf")


def subschemas(schema: Any) -> Iterator[dict[str, Any]]:
    """The schema and those inside it. Data, such as `default` or a property's name, is skipped."""
    if isinstance(schema, list):
        for item in schema:
            yield from subschemas(item)
    elif isinstance(schema, dict):
        yield schema
        for key in _NAMED:
            if isinstance(schema.get(key), dict):
                yield from subschemas(list(schema[key].values()))
        for key in _NESTED:
            yield from subschemas(schema.get(key))


def describes_object(schema: dict[str, Any]) -> bool:
    kinds = schema.get("type")
    return "properties" in schema or "object" in (kinds if isinstance(kinds, list) else [kinds])


def is_strict(schema: dict[str, Any]) -> bool:
    """Whether every object in it is closed and requires all its properties."""
    return all(
        part.get("additionalProperties") is False
        and set(part.get("required", ())) == set(part.get("properties", ()))
        for part in subschemas(schema)
        if describes_object(part)
    )
