"""`x-agent-capability`: what a backend says of an operation that agents may use."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from onceward.errors import InvalidArgument
from onceward.spec.options import read_options
from onceward.spec.sources import RateLimitSpec
from onceward.tools.base import EffectName
from onceward_plugins.openapi.document import Unusable

KEY = "x-agent-capability"
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")


class _Part(BaseModel):
    # Strict, so that "false" in quotes never passes for true.
    model_config = ConfigDict(strict=True, frozen=True)


class _Safeguard(_Part):
    """A misspelt key here would silently drop a protection."""

    model_config = ConfigDict(extra="forbid")


class Rule(_Safeguard):
    param: str = Field(min_length=1)
    op: Literal[">", ">=", "<", "<=", "==", "!=", "in", "contains", "exists"]
    value: Any = None
    label: str = ""


class Approval(_Safeguard):
    required: bool = False
    prompt: str = ""
    when: list[Rule] = Field([], max_length=20)


class Risk(_Part):
    level: Literal["low", "medium", "high"] = "medium"


class Subject(_Safeguard):
    required: bool = False


class Execution(_Part):
    readonly: bool | None = None
    idempotent: bool | None = None
    timeout_ms: int | None = Field(None, ge=1, le=600_000)
    rate_limit: RateLimitSpec | None = None


class Audit(_Part):
    sensitive: bool = False


class Guidance(_Part):
    when_to_use: str = ""
    returns: str = ""
    examples: list[Any] = []


class Outcome(_Part):
    side_effect: Literal["none", "read", "write", "notify", "external"] | None = None


class Capability(_Part):
    version: Literal[1] = 1
    scope: str = Field("", max_length=191, pattern=r"^([!-~]([ -~]*[!-~])?)?$")
    risk: Risk = Risk()
    subject: Subject = Subject()
    approval: Approval = Approval()
    execution: Execution = Execution()
    audit: Audit = Audit()
    guidance: Guidance = Guidance()
    outcome: Outcome = Outcome()

    def effect(self, method: str) -> tuple[EffectName, str]:
        """With the reason. Only a method that HTTP calls safe is a read without saying so."""
        declared = self.execution
        if declared.readonly:
            return "read", f"its {KEY} says `readonly`"
        if declared.idempotent:
            return "idempotent", f"its {KEY} says `idempotent`"
        if method not in _SAFE_METHODS:
            return "write", f"it is a {method} that is not declared read-only or idempotent"
        acts = self.outcome.side_effect not in (None, "none", "read")
        if acts or False in (declared.readonly, declared.idempotent):
            return "write", f"its {KEY} says that this {method} is not safe to repeat"
        return "read", f"it is a {method}"


UNDECLARED = Capability()


def read_capability(declared: Any) -> Capability:
    if not isinstance(declared, dict) or declared.get("enabled") is not True:
        raise Unusable("disabled", f"Its {KEY} does not say `enabled: true`.")
    if not declared.get("scope"):
        raise Unusable("missing_scope", f"Its {KEY} has no `scope`.")
    try:
        return read_options(Capability, declared)
    except InvalidArgument as error:
        raise Unusable("invalid_capability", f"{KEY}: {error.message}") from None
