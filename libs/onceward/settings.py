"""Settings. Each is read from the variable `ONCEWARD_` plus its name in capitals."""

import os
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, ValidationError

from onceward.errors import InvalidArgument
from onceward.identity import DEFAULT
from onceward.jsonform import parse_json

PREFIX = "ONCEWARD_"

_FromJson = BeforeValidator(lambda value: parse_json(value) if isinstance(value, str) else value)
_FromCommas = BeforeValidator(
    lambda value: value.replace(",", " ").split() if isinstance(value, str) else value
)


class StaticToken(BaseModel):
    """An API token that is set in the environment, and who holds it."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    token: SecretStr = Field(min_length=16)
    tenant: str = Field(DEFAULT, pattern=r"^[A-Za-z0-9._-]{1,64}$")
    user: str = Field(DEFAULT, min_length=1, max_length=256)
    role: Literal["caller", "approver", "operator"] = "caller"
    act_as: bool = False


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    database_url: str = Field(
        "sqlite:///.onceward/onceward.db",
        repr=False,
        description="Where everything is stored: `sqlite:///PATH` or `postgresql://...`.",
    )
    redis_url: str | None = Field(
        None, repr=False, description="Moves leases, dispatch and live events to Redis."
    )
    address: str | None = Field(
        None, description="The server that commands and clients talk to. Unset, they run embedded."
    )
    token: SecretStr | None = Field(None, description="The token that they send to it.")
    tokens: Annotated[tuple[StaticToken, ...], _FromJson] = Field(
        (), description="A JSON list of the tokens that a server accepts."
    )
    service_token: SecretStr | None = Field(
        None,
        min_length=16,
        description="The token that services send to, and accept from, each other.",
    )
    executor_address: str | None = Field(None, description="The executor, where it runs apart.")
    provider_address: str | None = Field(None, description="The provider, where it runs apart.")
    router_address: str | None = Field(None, description="The router, where it runs apart.")
    knowledge_address: str | None = Field(None, description="Knowledge, where it runs apart.")
    lease_ttl: float = Field(
        6, ge=0.2, description="Seconds for which a silent executor keeps its runs."
    )
    max_running: int = Field(2500, ge=1, description="Runs that one executor works on at once.")
    max_queued: int = Field(
        10_000, ge=0, description="Runs that may wait for an executor before new ones are refused."
    )
    drain_timeout: float = Field(
        25, ge=0, description="Seconds that a stopping server gives to calls under way."
    )
    reference_ttl: float = Field(
        300, gt=0, le=86_400, description="Seconds for which a search's references can be read."
    )
    plugins: Annotated[tuple[str, ...] | None, _FromCommas] = Field(
        None,
        description="If set, the only distributions whose plugins load, beside Onceward's own.",
    )

    @classmethod
    def from_environment(cls, **overrides: Any) -> Self:
        """Reads the environment. Overrides that are not None win over it."""
        values = {name: os.environ.get(PREFIX + name.upper()) for name in cls.model_fields}
        given = {name: value for name, value in values.items() if value}
        given |= {name: value for name, value in overrides.items() if value is not None}
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            first = error.errors()[0]
            name, *inside = first["loc"]
            place = PREFIX + str(name).upper() + "".join(f"[{step}]" for step in inside)
            raise InvalidArgument("invalid_setting", f"{place}: {first['msg']}.") from None
