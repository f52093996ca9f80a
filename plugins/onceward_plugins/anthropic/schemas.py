"""Fits an output schema to the subset that Anthropic enforces."""

import json
from typing import Any

from onceward.driverkit.schemas import describes_object, subschemas

_BOUNDS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "uniqueItems"),
)


def can_be_closed(schema: dict[str, Any]) -> bool:
    """Whether forbidding unlisted keys would still leave the model every key that it needs."""
    return all(
        part.get("properties")
        and not part.get("additionalProperties")
        and set(part.get("required", ())) <= part["properties"].keys()
        for part in subschemas(schema)
        if describes_object(part)
    )


def fitted(schema: dict[str, Any]) -> dict[str, Any]:
    """Changes it in place. Bounds, which cannot be enforced, are told in the description."""
    for part in subschemas(schema):
        if describes_object(part):
            part["additionalProperties"] = False
        if bounds := {key: part.pop(key) for key in _BOUNDS if key in part}:
            part["description"] = f"{part.get('description', '')} {json.dumps(bounds)}".lstrip()
    return schema
