"""Model providers, as the operator configures them."""

from pydantic import ConfigDict, Field

from onceward.spec.base import SpecModel


class ProviderSpec(SpecModel):
    """An endpoint. Keys beyond these are options of its driver."""

    model_config = ConfigDict(extra="allow")

    driver: str = Field(description="`openai`, `anthropic`, `gemini`, `scripted`, or a plugin's.")
    base_url: str | None = None
    api_key_env: str | None = Field(None, description="The variable that holds the key.")
