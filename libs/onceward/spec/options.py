"""Reads the options that a spec gives to a plugin."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from onceward.errors import InvalidArgument, suggestion
from onceward.spec.wording import complaint

M = TypeVar("M", bound=BaseModel)


def read_options(model: type[M], options: Mapping[str, Any]) -> M:
    """Raises InvalidArgument, which names each wrong option and shows none of their values."""
    try:
        return model.model_validate(options)
    except ValidationError as error:
        sentences = (
            f"`{key}` is not an option.{suggestion(key, model.model_fields)}"
            if detail["type"] == "extra_forbidden"
            else complaint(detail, key)
            for detail in error.errors()
            for key in [".".join(map(str, detail["loc"]))]
        )
        raise InvalidArgument("invalid_options", " ".join(sentences)) from None
