"""Pydantic's errors, in the words of someone who writes YAML."""

import re

from pydantic_core import ErrorDetails

from onceward.errors import suggestion

_MAPPING, _LIST, _WHOLE = "must be a mapping", "must be a list", "must be a whole number"
_PHRASES = {
    "missing": "is missing",
    "model_type": _MAPPING,
    "model_attributes_type": _MAPPING,
    "dict_type": _MAPPING,
    "tuple_type": _LIST,
    "list_type": _LIST,
    "string_type": "must be text",
    "string_too_short": "must not be empty",
    "too_short": "must not be empty",
    "string_pattern_mismatch": "holds a character that is not allowed",
    "int_type": _WHOLE,
    "int_parsing": _WHOLE,
    "int_from_float": _WHOLE,
    "float_type": "must be a number",
    "float_parsing": "must be a number",
    "bool_type": "must be true or false",
    "bool_parsing": "must be true or false",
    "union_tag_not_found": "needs a `type`",
}


def complaint(detail: ErrorDetails, key: str) -> str:
    """One sentence about the value of a key, which is empty for the mapping as a whole."""
    kind, context = detail["type"], detail.get("ctx", {})
    subject = f"`{key}`" if key else "It"
    if kind == "literal_error":
        return _choose(subject, context["expected"], detail["input"])
    if kind == "union_tag_invalid":
        return _choose("`type`", context["expected_tags"], context["tag"])
    if kind == "value_error":
        text = str(context["error"])
        return f"{subject}: {text}." if key else f"{text[:1].upper()}{text[1:]}."
    phrase = _PHRASES.get(kind) or re.sub(r"^\w+ should", "must", detail["msg"])
    return f"{subject} {phrase}."


def _choose(subject: str, choices: str, given: object) -> str:
    return f"{subject} must be one of {choices}." + (
        suggestion(given, re.findall(r"'(.*?)'", choices)) if isinstance(given, str) else ""
    )
