"""An agent's options for the Messages API."""

from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from onceward.driverkit.options import Options
from onceward.spec.base import SpecModel


class Thinking(SpecModel):
    type: Literal["enabled", "adaptive", "between_tools", "disabled"]
    budget_tokens: int | None = Field(None, ge=1024)
    display: Literal["summarized", "omitted"] | None = None

    @model_validator(mode="after")
    def _has_budget_if_enabled(self) -> Self:
        if (self.type == "enabled") != bool(self.budget_tokens):
            raise ValueError("type `enabled` needs `budget_tokens`, and no other type takes it")
        return self


class OutputConfig(SpecModel):
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None


class MessagesOptions(Options):
    reserved = frozenset(
        {"model", "messages", "system", "tools", "stream"}
        | {"max_completion_tokens", "max_output_tokens"}
    )

    max_tokens: NonNegativeInt | None = None
    temperature: float | None = Field(None, ge=0, le=1)
    top_p: float | None = Field(None, ge=0, le=1)
    top_k: NonNegativeInt | None = None
    stop_sequences: list[str] | None = None
    thinking: Thinking | None = None
    output_config: OutputConfig | None = None
    tool_choice: dict[str, Any] | None = None
    metadata: dict[str, str] | None = None
    service_tier: str | None = None
    cache: bool = Field(
        True, exclude=True, description="Sets breakpoints after the instructions and the history."
    )
