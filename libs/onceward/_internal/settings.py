"""Settings. Each is read from the variable `ONCEWARD_` plus its name in capitals."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
)

from onceward._internal.identity import DEFAULT, TENANT_PATTERN
from onceward._internal.json import parse_json
from onceward.errors import InvalidArgument

PREFIX = "ONCEWARD_"

_FromJson = BeforeValidator(lambda value: parse_json(value) if isinstance(value, str) else value)
_FromCommas = BeforeValidator(
    lambda value: value.replace(",", " ").split() if isinstance(value, str) else value
)


class StaticToken(BaseModel):
    """An API token that is set in the environment, and who holds it."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    token: SecretStr = Field(min_length=16)
    tenant: str = Field(DEFAULT, pattern=TENANT_PATTERN)
    user: str = Field(DEFAULT, min_length=1, max_length=256)
    role: Literal["caller", "approver", "operator"] = "caller"
    act_as: bool = False


class TenantLimits(BaseModel):
    """What a tenant may use. Zero means no limit."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    requests_per_second: float = Field(0, ge=0)
    max_active_runs: int = Field(0, ge=0, lt=2**63)
    max_tokens_per_day: int = Field(0, ge=0, lt=2**63)
    max_cost_usd_per_day: float = Field(0, ge=0)


_UNLIMITED = TenantLimits()


def _origin(given: str) -> str:
    """As a browser sends it."""
    origin = given.strip().lower().removesuffix("/")
    if not re.fullmatch(r"https?://[^/*?#@\s]+", origin):
        raise ValueError("an origin is a scheme and a host, such as https://shop.example")
    return origin.removesuffix(":443" if origin.startswith("https") else ":80")


class Widget(BaseModel):
    """A chat widget: who answers in it, and where it may be shown."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    agent: str
    origins: tuple[Annotated[str, AfterValidator(_origin)], ...] = Field(min_length=1)
    secret: SecretStr = Field(min_length=16)
    tenant: str = Field(DEFAULT, pattern=TENANT_PATTERN)
    user_prefix: str | None = Field(None, max_length=128)
    title: str = "Chat"
    greeting: str = ""
    messages_per_minute: int = Field(20, ge=1)
    total_messages_per_minute: int = Field(600, ge=1)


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
    tenant: str | None = Field(
        None,
        pattern=TENANT_PATTERN,
        description="The tenant that they act for when embedded, or with the service token.",
    )
    tokens: Annotated[tuple[StaticToken, ...], _FromJson] = Field(
        (), description="A JSON list of the tokens that a server accepts."
    )
    service_token: SecretStr | None = Field(
        None,
        min_length=16,
        description="The token that services send to, and accept from, each other.",
    )
    other_service_token: SecretStr | None = Field(
        None, min_length=16, description="A second one that they accept, while it is replaced."
    )
    authenticators: Annotated[tuple[str, ...], _FromCommas] = Field(
        ("stored",), description="The plugins that a server asks, in order, about other tokens."
    )
    tls_cert: Path | None = Field(None, description="This process's certificate chain, in PEM.")
    tls_key: Path | None = Field(None, description="Its private key.")
    tls_ca: Path | None = Field(None, description="The authority that servers must be signed by.")
    tls_client_ca: Path | None = Field(
        None, description="Has a server demand client certificates from this authority."
    )
    limits: Annotated[dict[str, TenantLimits], _FromJson] = Field(
        {}, description="A JSON object of limits by tenant. `*` stands for those not named."
    )
    executor_address: str | None = Field(None, description="The executor, where it runs apart.")
    provider_address: str | None = Field(None, description="The provider, where it runs apart.")
    router_address: str | None = Field(None, description="The router, where it runs apart.")
    knowledge_address: str | None = Field(None, description="Knowledge, where it runs apart.")
    gateway_hosts: Annotated[tuple[str, ...], _FromCommas] = Field(
        (), description="Names that the gateway answers to, beside `localhost` and addresses."
    )
    widgets: Annotated[dict[str, Widget], _FromJson] = Field(
        {}, description="A JSON object of the gateway's chat widgets, by name."
    )
    lease_ttl: float = Field(
        6, ge=0.2, description="Seconds for which a silent executor keeps its runs."
    )
    stall_timeout: float = Field(
        15,
        ge=1,
        description="Seconds without progress, after which an executor stops renewing its lease.",
    )
    max_running: int = Field(
        2500, ge=1, description="Runs of one tenant that an executor works on at once."
    )
    max_queued: int = Field(
        10_000, ge=0, description="Runs that may wait for an executor before new ones are refused."
    )
    wait_out_sleeps: float | None = Field(
        None,
        ge=0,
        description=(
            "Waiting for a run goes on through a sleep that ends within so many seconds. By "
            "default, 60 on a server and any sleep embedded."
        ),
    )
    drain_timeout: float = Field(
        25, ge=0, description="Seconds that a stopping server gives to calls under way."
    )
    connection_age: float = Field(
        60, ge=0.1, le=86_400, description="Seconds until a client is asked to look for replicas."
    )
    retention_days: float | None = Field(
        None,
        gt=0,
        description="Has servers delete finished runs and idle sessions of this age. Less than 1 "
        "counts as 1, so that a late retry still finds its run.",
    )
    audit_retention_days: float | None = Field(
        None, gt=0, description="Has servers delete audit records of this age."
    )
    log_format: Literal["text", "json"] = Field("text", description="`text` or `json`.")
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        "info", description="The least that a server logs."
    )
    metrics: bool = Field(False, description="Serves `/metrics` at the address of `--monitor`.")
    otlp_endpoint: str | None = Field(
        None,
        pattern=r"^https?://",
        repr=False,
        description="The OTLP/HTTP collector that gets traces, such as `http://collector:4318`.",
    )
    trace_content: bool = Field(
        False, description="Puts inputs, replies, arguments and results into traces."
    )
    reference_ttl: float = Field(
        300, gt=0, le=86_400, description="Seconds for which a search's references can be read."
    )
    index_memory: int = Field(
        1024, ge=1, description="MiB of search indexes to keep. The longest unused is dropped."
    )
    plugins: Annotated[tuple[str, ...] | None, _FromCommas] = Field(
        None,
        description="If set, the only distributions whose plugins load, beside Onceward's own.",
    )

    @property
    def database_file(self) -> Path | None:
        """The file of a SQLite database, which may not exist yet."""
        _, is_file, path = self.database_url.partition("sqlite:///")
        return Path(path).absolute() if is_file else None

    def limits_of(self, tenant: str) -> TenantLimits:
        return self.limits.get(tenant) or self.limits.get("*") or _UNLIMITED

    def model_post_init(self, _: Any) -> None:
        if bool(self.tls_cert) != bool(self.tls_key) or (self.tls_client_ca and not self.tls_cert):
            raise InvalidArgument(
                "invalid_setting",
                "ONCEWARD_TLS_CERT and ONCEWARD_TLS_KEY go together, and ONCEWARD_TLS_CLIENT_CA "
                "needs both.",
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
