"""Making and walking JSON Schemas, in which a property may have the name of a keyword."""

from collections.abc import Callable, Mapping
from typing import Any

_BY_NAME = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_DIRECT = {
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames", "contentSchema"),
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
}
_WORDING = {"description", "title", "examples", "example", "$comment"}


def object_schema(*required: str, **properties: Any) -> dict[str, Any]:
    """For arguments that may have these properties and no others."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(required),
        "additionalProperties": False,
    }


def map_subschemas(schema: Mapping[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
    """A copy with each schema directly inside this one changed."""
    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in _BY_NAME and isinstance(value, Mapping):
            copy[keyword] = {name: change(inner) for name, inner in value.items()}
        elif keyword in _DIRECT:
            copy[keyword] = list(map(change, value)) if isinstance(value, list) else change(value)
    return copy


def without_wording(schema: Any) -> Any:
    """Only what decides which arguments are valid."""
    if not isinstance(schema, Mapping):
        return schema
    return map_subschemas({k: v for k, v in schema.items() if k not in _WORDING}, without_wording)
