"""The JSON Schema for editors: `python -m onceward.spec.json_schema > docs/spec.schema.json`."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from onceward.spec.document import Spec
from onceward.spec.keys import PRIVATE
from onceward.spec.workflows import PromptFile


class _ForEditors(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> dict[str, Any]:
        """The loader takes null for any optional field."""
        generated = super().default_schema(schema)
        if isinstance(generated.get("type"), str) and "enum" not in generated:
            generated["type"] = [generated["type"], "null"]
        return generated


def json_schema() -> dict[str, Any]:
    _, generated = models_json_schema(
        [(Spec, "validation"), (PromptFile, "validation")], schema_generator=_ForEditors
    )
    parts = generated["$defs"]
    parts["TaskSpec"]["properties"]["prompt"]["anyOf"].append({"$ref": "#/$defs/PromptFile"})
    return {
        "$schema": _ForEditors.schema_dialect,
        **parts.pop("Spec"),
        "title": "Onceward spec",
        "patternProperties": {PRIVATE.pattern: {}},
        "$defs": parts,
    }


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=2))
