"""What all parts of a spec share."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, StringConstraints

Id = Annotated[str, StringConstraints(min_length=1, max_length=128, pattern=r"^[^\x00-\x1f]+$")]


class SpecModel(BaseModel):
    # Unknown keys are errors here. The file loader turns the harmless ones into warnings.
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        validate_by_name=True,
        serialize_by_alias=True,
        defer_build=True,
    )


class PluginSpec(SpecModel):
    """Something that a plugin builds. Every key but `type` is an option of that plugin."""

    model_config = ConfigDict(extra="allow")

    type: str
