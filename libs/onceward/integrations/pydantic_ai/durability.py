"""Onceward as one of Pydantic AI's durable execution engines."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    DeferredToolResults,
    ExternalToolset,
    FunctionToolset,
    ModelRetry,
    RunContext,
    ToolCallPart,
    ToolDefinition,
    ToolFailed,
)
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import AbstractCapability, CombinedCapability
from pydantic_ai.durable_exec import JSON_CODEC, BaseDurabilityCapability, DurabilityEngineSpec
from pydantic_ai.toolsets import (
    AbstractToolset,
    CombinedToolset,
    DynamicToolset,
    PrefixedToolset,
    RenamedToolset,
    WrapperToolset,
)

from onceward.integrations.adapter import Options
from onceward.integrations.pydantic_ai.backend import Backend
from onceward.integrations.pydantic_ai.calls import check_changed
from onceward.integrations.pydantic_ai.models import show_text
from onceward.integrations.pydantic_ai.scope import SCOPE
from onceward.integrations.recording import current_tool, setting
from onceward.integrations.refusals import refusal, runs_an_agent
from onceward.tools.base import OutcomeUnknown

Toolset = AbstractToolset[Any]

_NO_REPLY = (-32000, -32001)
"""The codes that an MCP client gives to a closed connection and to a time-out."""


class OncewardDurability(BaseDurabilityCapability[Any]):
    """The capability that `run` adds to an agent. Outside `run` it does nothing."""

    engine_spec = DurabilityEngineSpec(
        engine_name="Onceward",
        durable_unit_noun="operation",
        durable_container_noun="workflow",
        codec=JSON_CODEC,
        toolset_lifecycles={
            "function": "enter-always",
            "mcp": "enter-outside-durable",
            "dynamic": "enter-never",
        },
        thread_wakeable_loop=False,
    )

    def __init__(self, *, stream: bool = False, **options: Any) -> None:
        """Add it to an agent yourself only to set these.

        Args:
            stream: Whether to stream the model's text to those who watch the run.
            **options: For Pydantic AI's base class, such as `models`.
        """
        if stream:
            options["event_stream_handler"] = show_text
        super().__init__(**options)
        self._stand_ins: dict[int, Toolset] = {}
        self._known_ids: set[str | None] = set()

    @property
    def in_durable_context(self) -> bool:
        return SCOPE.get() is not None

    def get_durable_operation_backend(self) -> Backend:
        return Backend()

    def for_agent(self, agent: AbstractAgent[Any, Any]) -> AbstractCapability[Any]:
        """The base class records only toolsets that have an id and are of a kind that it knows.

        It records a dynamic toolset whatever that gives, so each other one is put inside one.
        """
        assert isinstance(agent, Agent)
        self._stand_ins, self._known_ids = {}, set()
        stand_ins, ids = self._stand_ins, self._known_ids

        def named(leaf: Toolset) -> Toolset:
            is_dynamic = isinstance(leaf, DynamicToolset)  # It may give an MCP toolset.
            if is_dynamic or not (_is_recorded(leaf) or isinstance(leaf, ExternalToolset)):
                stand_in = DynamicToolset(_giving(leaf), id=f"onceward-{len(stand_ins)}")
                leaf = stand_ins.setdefault(id(leaf), stand_in)
            ids.add(leaf.id)
            return leaf

        _own, *others = [toolset.visit_and_replace(named) for toolset in agent.toolsets]
        self.name = self.name or agent.name or "agent"
        with agent.override(toolsets=others):
            return super().for_agent(agent)

    def get_wrapper_toolset(self, toolset: Toolset) -> Toolset | None:
        def recorded(leaf: Toolset) -> Toolset:
            leaf = self._stand_ins.get(id(leaf), leaf)
            is_known = leaf.id in self._known_ids and _is_recorded(leaf)
            if not (is_known or isinstance(leaf, ExternalToolset)):
                raise refusal(
                    f"{leaf.label} was added for this run alone, so its calls would not pass the "
                    "gate. Give it to the agent's constructor, with an `id`."
                )
            return leaf

        if self.in_durable_context:
            toolset = toolset.visit_and_replace(recorded)
        return super().get_wrapper_toolset(toolset)

    async def before_run(self, ctx: RunContext[Any]) -> None:
        if self.in_durable_context and self.in_durable_unit:
            raise runs_an_agent(current_tool())
        await super().before_run(ctx)

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, **rest: Any
    ) -> Any:
        if (scope := SCOPE.get()) is not None:
            check = partial(check_changed, ctx, call.tool_name)
            scope = replace(scope, called_as=call.tool_name, check_changed=check)
            check_durable(call.tool_name, tool_def, scope.options)  # `prepare` may have changed it.
            is_delegate = call.tool_name in scope.options.delegates
            if not is_delegate:
                self._check_source(ctx, call.tool_name)
            if is_delegate and (ctx.run_id, ctx.run_step, call.tool_call_id) in scope.to_approve:
                raise refusal(f"'{call.tool_name}' needs an approval, but does not pass the gate.")
        with setting(SCOPE, scope):
            return await super().wrap_tool_execute(ctx, call=call, tool_def=tool_def, **rest)

    def _check_source(self, ctx: RunContext[Any], name: str) -> None:
        """The gate stands at the recorded toolsets, so a tool that a wrapper adds is outside it."""
        assert ctx.tool_manager
        source = (ctx.tool_manager.tools or {})[name].toolset
        while isinstance(source, PrefixedToolset | RenamedToolset):
            source = source.wrapped
        if isinstance(source, WrapperToolset | CombinedToolset):
            is_outside = all(is_overridden(source, each) for each in ("get_tools", "call_tool"))
        else:
            is_outside = source.id is None or source.id not in self._known_ids
        if is_outside:
            raise refusal(
                f"The tool '{name}' comes from a wrapper toolset, so it would not pass the gate. "
                "Give it to the agent in a toolset of its own. If it only calls other tools, add "
                f"`delegates: [{name}]`."
            )

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        """Lets a call that needs an approval go on to the gate, which asks for it."""
        if (scope := SCOPE.get()) is None:
            return None
        scope.to_approve.update(
            (ctx.run_id, ctx.run_step, call.tool_call_id) for call in requests.approvals
        )
        answers: dict[str, Any] = {
            call.tool_call_id: await scope.ctx.ask(f"{call.tool_name} {call.args_as_json_str()}")
            for call in requests.calls
        }
        return requests.build_results(approve_all=True, calls=answers)


def is_overridden(part: object, method: str) -> bool:
    """Whether its method is other code than Pydantic AI's or ours."""
    return not getattr(part, method).__module__.startswith(("pydantic_ai.", __name__))


def check_durable(name: str, definition: ToolDefinition, options: Options) -> None:
    if definition.durable is False and name not in options.delegates:
        raise refusal(f"The tool '{name}' has `durable=False`, so it would be repeated.")


class _RevealsOverrides(Agent[Any, Any]):
    @property
    def root_capability(self) -> CombinedCapability[Any]:
        return self.effective_root_capability if SCOPE.get() else super().root_capability


def reveal_overrides(agent: Agent[Any, Any]) -> None:
    """Has its `root_capability` include the engine, but only within a run on Onceward.

    A run looks for its engine there, where an override does not show. It would take itself for an
    ordinary run: tell capabilities so, and give its model a new HTTP client every time.
    """
    if not isinstance(agent, _RevealsOverrides):
        agent.__class__ = _revealing(type(agent))


@cache
def _revealing(kind: type[Any]) -> type[Any]:
    bases = (_RevealsOverrides,) if kind is Agent else (kind, _RevealsOverrides)
    return type(kind.__name__, bases, {"__module__": kind.__module__})


def _is_recorded(leaf: Toolset) -> bool:
    """An MCP toolset is left to a stand-in, since its class needs a package of its own."""
    return leaf.id is not None and isinstance(leaf, FunctionToolset | DynamicToolset)


def _giving(toolset: Toolset) -> Callable[[RunContext[Any]], Toolset]:
    guarded = _RaisesLostReplies(toolset)
    return lambda _: guarded


class _RaisesLostReplies(WrapperToolset[Any]):
    """An `MCPToolset` reports a lost reply to the model, as if the server had sent an error."""

    async def call_tool(self, *args: Any, **options: Any) -> Any:
        try:
            return await super().call_tool(*args, **options)
        except (ModelRetry, ToolFailed) as error:
            if SCOPE.get() and _is_lost_reply(error.__cause__):
                raise OutcomeUnknown(error.message) from error
            raise

    async def get_tool_for_tool_def(self, *args: Any, **options: Any) -> Any:
        return await self.wrapped.get_tool_for_tool_def(*args, **options)


def _is_lost_reply(error: BaseException | None) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return any(map(_is_lost_reply, error.exceptions))
    return getattr(error, "code", None) in _NO_REPLY
