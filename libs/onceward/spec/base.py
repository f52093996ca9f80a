"""What all parts of a spec share."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationInfo,
    model_validator,
)

Id = Annotated[str, StringConstraints(min_length=1, max_length=128, pattern=r"^[^\x00-\x1f]+$")]
ProviderName = Annotated[str, StringConstraints(min_length=1, to_lower=True)]
Count = Annotated[int, Field(ge=0, lt=2**31)]
Seconds = Annotated[float, Field(gt=0, le=10**9)]
Texts = Annotated[
    tuple[str, ...],
    BeforeValidator(
        lambda value: [value] if isinstance(value, str) else value,
        json_schema_input_type=list[str] | str,
    ),
]


class SpecModel(BaseModel):
    # Unknown keys are errors here. The file loader turns the harmless ones into warnings.
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        validate_by_name=True,
        serialize_by_alias=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    noun: ClassVar[str] = ""
    """For a part that has an `id`, what errors call it."""

    @classmethod
    def takes_options(cls, written: Mapping[str, Any]) -> bool:
        """Whether the keys that are not fields belong to a plugin."""
        return cls.model_config["extra"] == "allow"

    @model_validator(mode="wrap")
    @classmethod
    def _through_reader(
        cls, data: Any, validate: Callable[[Any], Any], info: ValidationInfo
    ) -> Any:
        """Hands each mapping of a file to its `reading.Reader`, which is the context."""
        if info.context and isinstance(data, dict) and info.context.document.holds(data):
            return info.context.part(cls, data)
        return validate(data)


class PluginSpec(SpecModel):
    """Something that a plugin builds. Every key but `type` is an option of that plugin."""

    model_config = ConfigDict(extra="allow")

    type: str

    @property
    def options(self) -> dict[str, Any]:
        return self.model_extra or {}
