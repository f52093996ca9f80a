"""Model providers, as the operator configures them."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, PositiveInt, model_validator

from onceward.spec.base import SpecModel

Price = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class OutputBudgetSpec(SpecModel):
    """How long a reply may be, and how the server is told."""

    ceiling: int = Field(ge=1, le=131_072, description="The highest cap that an agent may ask for.")
    default: PositiveInt | None = Field(None, description="The cap of an agent that names none.")
    parameter: Literal["max_tokens", "max_completion_tokens", "max_output_tokens"] | None = Field(
        None, description="The field of the request that the server obeys."
    )
    scope: Literal["completion_total", "final_answer"] | None = Field(
        None, description="Whether the server counts reasoning against the cap."
    )
    model_maximum: int | None = Field(
        None, ge=1, le=10_000_000, description="The vendor's own limit, to check the ceiling by."
    )

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if len({self.default is None, self.parameter is None, self.scope is None}) > 1:
            raise ValueError("set `default`, `parameter` and `scope` together, or none of them")
        if self.default and self.default > self.ceiling:
            raise ValueError("`default` is above `ceiling`")
        if self.model_maximum and self.ceiling > self.model_maximum:
            raise ValueError("`ceiling` is above `model_maximum`")
        if self.parameter == "max_completion_tokens" and self.scope != "completion_total":
            raise ValueError("max_completion_tokens counts reasoning: use scope completion_total")
        return self


class PriceSpec(SpecModel):
    """US dollars per million tokens."""

    input: Price
    output: Price
    cached_input: Price | None = Field(None, description="By default, the price of input.")
    cache_write: Price | None = Field(None, description="By default, the price of input.")


class ProviderSpec(SpecModel):
    """An endpoint. Keys beyond these are options of its driver."""

    model_config = ConfigDict(extra="allow")

    driver: str | None = Field(
        None, description="`openai`, `anthropic`, `gemini`, `scripted`, or a plugin's."
    )
    preset: str | None = Field(
        None, description="The preset to start from. Without a driver, the provider's own name."
    )
    base_url: str | None = None
    api_key_env: str | tuple[str, ...] | None = Field(
        None, description="The variable that holds the key, or several to try in order."
    )
    output_budget: OutputBudgetSpec | None = None
    prices: dict[str, PriceSpec] = Field({}, description="By model. They win over the price list.")
    price_list: str | None = Field(None, description="The vendor's id in genai-prices.")
    context_windows: dict[str, PositiveInt] = Field({}, description="In tokens, by model.")
    max_concurrency: PositiveInt | None = Field(
        None, description="Calls under way at once in one process. The rest wait."
    )
    max_attempts: int = Field(3, ge=1, le=10, description="Tries of a call that showed no content.")
    retry_delay: float = Field(
        0.5, ge=0, le=30, description="Seconds before the second try. It doubles after that."
    )
