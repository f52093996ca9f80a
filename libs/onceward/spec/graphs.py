"""Graph providers, as the operator loads them."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from onceward.spec.base import SpecModel


class GraphProviderSpec(SpecModel):
    """Written in full, or as just the path. Paths are relative to the spec."""

    path: str = Field(description="A provider's or a bundle's manifest, or the folder with it.")
    workspace: str = Field(".", description="Where its commands and scripts run.")
    env: tuple[str, ...] = Field(
        (), description="Variables that they inherit. The values are kept secret."
    )


GraphProviderUse = Annotated[
    GraphProviderSpec, BeforeValidator(lambda use: {"path": use} if isinstance(use, str) else use)
]
