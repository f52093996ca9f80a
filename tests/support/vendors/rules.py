"""What the fakes share. pydantic would skip an SDK's `Iterable` fields and unknown keys."""

import collections.abc
import hashlib
import json
import types
from functools import cache
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from typing_extensions import NotRequired, Required, get_type_hints, is_typeddict  # noqa: UP035

ANSWER = "It is sunny in both."
CITIES = ["Oslo", "Lima"]


class Refused(Exception):
    pass


def require(condition, rule):
    if not condition:
        raise Refused(rule)


def signed(*content):
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def require_json_object(text):
    try:
        require(isinstance(json.loads(text), dict), "arguments must be an object")
    except ValueError:
        raise Refused("arguments must be JSON") from None


@cache
def _fields(shape):
    return get_type_hints(shape, include_extras=True)


def conform(value, shape, path="body"):
    """Raises Refused unless JSON has the shape of an SDK's type."""
    origin, inner = get_origin(shape), get_args(shape)
    if origin in (Required, NotRequired, Annotated):
        conform(value, inner[0], path)
    elif origin in (Union, types.UnionType):
        reasons = []
        for choice in inner:
            try:
                return conform(value, choice, path)
            except Refused as reason:
                reasons.append(str(reason))
        raise Refused(max(reasons, key=lambda reason: len(reason.split()[0])))
    elif origin is Literal:
        require(value in inner, f"{path} is not one of {inner}")
    elif is_typeddict(shape):
        require(isinstance(value, dict), f"{path} is not an object")
        fields = _fields(shape)
        for name, field in fields.items():
            require(name in value or get_origin(field) is not Required, f"{path} lacks {name}")
        for name, item in value.items():
            require(name in fields, f"{path} may not have {name}")
            conform(item, fields[name], f"{path}.{name}")
    elif origin in (dict, collections.abc.Mapping):
        require(isinstance(value, dict), f"{path} is not an object")
        for name, item in value.items():
            conform(item, inner[1], f"{path}.{name}")
    elif origin is not None:
        require(isinstance(value, list), f"{path} is not a list")
        for index, item in enumerate(value):
            conform(item, inner[0], f"{path}[{index}]")
    elif shape is not Any:
        require(
            isinstance(value, int | float if shape is float else shape), f"{path} is no {shape}"
        )
    return None
