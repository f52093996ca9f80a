"""What a name in a call stands for."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from onceward.api.executor.v1.call_pb2 import (
    EFFECT_IDEMPOTENT,
    EFFECT_READ,
    EFFECT_WRITE,
    Call,
    Effect,
)
from onceward.api.executor.v1.definition_pb2 import PinnedTool
from onceward.spec.agents import ApprovalSpec, ToolUse
from onceward.tools.base import OncePer, Tool
from onceward_services.executor.engine.context import RunContext


@dataclass(frozen=True, slots=True)
class ToolBinding:
    """A tool with the rules for calling it. With nothing else to do, it asks the user."""

    name: str
    parameters: bytes
    effect: Effect.ValueType = EFFECT_READ
    tool: Tool | None = None
    delegate: ToolUse | None = None
    """An agent or workflow, to run as a child."""
    set_alarm: Callable[[RunContext, str, dict[str, Any]], None] | None = None
    """Has the call in a slot wait for a time or a signal."""
    timeout: float = 0
    approvals: Sequence[ApprovalSpec] = ()
    """A call needs an approval if any of these applies. Of those that do, the strictest holds."""
    once_per: Sequence[OncePer] = ()
    """A call is sent only if it can claim its action under each of these."""
    repeatable: bool = False
    question: str = ""
    """What to ask the approver, where every call needs one."""
    result_type: Any = Any
    """What the caller reads the result as."""

    @property
    def acts_each_time(self) -> bool:
        """Whether a second call with the same arguments, which has a new key, may act again."""
        if self.effect == EFFECT_IDEMPOTENT:
            return bool(self.tool and self.tool.relies_on_key)
        return self.effect == EFFECT_WRITE


def bind(
    pinned: PinnedTool, tool: Tool, uses: Sequence[ToolUse] = (), result_type: Any = Any
) -> ToolBinding:
    """`uses` are the run's own entry for the tool, then the current one. The stricter rule wins."""
    effects = [Effect.Value(f"EFFECT_{(use.effect or tool.effect).upper()}") for use in uses]
    written = [use.approval for use in uses if use.approval]
    # A tool's own rule is only a condition. What may be edited, and how long, is the spec's to say.
    terms = written[0].model_dump(include={"editable", "expires_after"}) if written else {}
    conditions = dict.fromkeys(filter(None, [pinned.approval, tool.approval]))
    once_per = [
        tool.once_per,
        *(OncePer(u.once_per.key, u.once_per.within) for u in uses if u.once_per),
    ]
    repeatable = [tool.repeatable if use.repeatable is None else use.repeatable for use in uses]
    return ToolBinding(
        name=pinned.name,
        parameters=pinned.parameters,
        effect=max(effects, default=pinned.effect),
        tool=tool,
        timeout=(uses and uses[0].timeout) or tool.timeout,
        approvals=[*written, *(ApprovalSpec(when=when, **terms) for when in conditions)],
        once_per=[*dict.fromkeys(filter(None, once_per))],
        repeatable=all(repeatable) if uses else tool.repeatable,
        result_type=result_type,
    )


class ToolResolver(ABC):
    """What the gate asks of the program whose calls it handles."""

    max_parallel = 1
    max_depth = 0
    has_delegates = False
    """Whether it can use agents or workflows as tools."""

    @abstractmethod
    def find(self, call: Call) -> ToolBinding:
        """Raises an OncewardError to refuse the call, or Incompatible to hold the run."""

    async def screen(self, call: Call, binding: ToolBinding, arguments: dict[str, Any]) -> bool:
        """Runs before every dispatch, approved and repeated ones included.

        Raises an OncewardError to refuse the call. Returns False where it has dealt with the call
        in some other way, such as by ending it or putting it off.
        """
        return True
