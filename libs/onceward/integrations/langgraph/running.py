"""Runs a graph, and those within it, as workflow code."""

import asyncio
import inspect
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from weakref import WeakKeyDictionary

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel

from onceward._internal.json import compact_json, parse_json
from onceward.errors import InvalidArgument, ModelError
from onceward.integrations.adapter import Adapter, Exchange, Options, rules_from
from onceward.integrations.langgraph import codec, hooks, sessions, updates
from onceward.integrations.langgraph.graphs import GatedGraphs, Graph, adds_messages
from onceward.integrations.langgraph.models import DECLINED, endings_of
from onceward.integrations.langgraph.plain_code import run_plain
from onceward.integrations.langgraph.scope import SCOPE, Scope, Visit
from onceward.integrations.recording import from_text, setting
from onceward.integrations.refusals import refusal
from onceward.workflows import values
from onceward.workflows.context import WorkflowContext
from onceward.workflows.operations import DEFAULT_EXECUTOR

_graphs_run: WeakKeyDictionary[WorkflowContext, int] = WeakKeyDictionary()


async def run(
    ctx: WorkflowContext,
    graph: Graph,
    input: Any,
    *,
    tools: Sequence[Mapping[str, Any]] = (),
    delegates: Sequence[str] = (),
    stream: bool = True,
    **options: Any,
) -> Any:
    """Like `graph.ainvoke`, inside a workflow. Replies are recorded, and calls pass the gate.

    Args:
        ctx: The workflow's context.
        graph: A compiled graph, such as `create_agent` returns. It is not changed.
        input: The graph's input.
        tools: Rules for its tools and nodes, written as under `tools` in a spec.
        delegates: The tools and nodes that act only through models, tools and graphs.
        stream: Whether to ask the model for streamed replies.
        **options: For `ainvoke`, such as `context` and `config`.

    Raises:
        InvalidArgument: A rule names nothing, or the graph has something that cannot be made safe.
    """
    rules = rules_from(tools)
    adapter = LangGraphAdapter(graph, Options(rules=rules, delegates=delegates, stream=stream))
    adapter.check_names()
    return await adapter.run(ctx, input, **options)


class LangGraphAdapter(Adapter):
    def __init__(self, graph: object, options: Options) -> None:
        super().__init__(options)
        hooks.install()
        graph = _made_by(graph) if inspect.isfunction(graph) else graph
        graph = graph.compile() if isinstance(graph, StateGraph) else graph
        if not isinstance(graph, Pregel):
            raise refusal(f"It is a {type(graph).__name__}, not a graph of LangGraph.")
        self._graph: Any = graph
        self._graphs = GatedGraphs(self)
        self._graphs.copy_of(graph)
        self._graphs.check_tools_functions()
        # Without a checkpointer, the graph's author expects each run to start afresh.
        self._kept_keys = sessions.lasting_keys(graph) if graph.checkpointer else []
        self._in_session = sessions.taking(graph, self._kept_keys)

    def _scope(self, ctx: WorkflowContext, *visits: Visit) -> Scope:
        return Scope(ctx, self, self._graphs.copy_of, self._graphs.read_tool, visits)

    async def run(self, ctx: WorkflowContext, input: Any, **options: Any) -> Any:
        return await self._run(ctx, self._graph, input, **options)

    async def _run(self, ctx: WorkflowContext, graph: Graph, input: Any, **options: Any) -> Any:
        number = _graphs_run[ctx] = _graphs_run.get(ctx, 0) + 1
        scope = self._scope(ctx, Visit(str(number)))
        input = updates.with_lasting_ids(input, scope, converts=adds_messages(graph))
        with setting(SCOPE, scope), setting(DEFAULT_EXECUTOR, run_plain):
            state = await graph.ainvoke(input, **options)
        if "__interrupt__" in updates.fields_of(state):
            raise refusal("It called `interrupt` outside any node or tool, such as in an edge.")
        return state

    async def answer(
        self, ctx: WorkflowContext, input: str, earlier: Sequence[Exchange], deps: Any
    ) -> Exchange:
        builder = self._graph.builder
        with setting(SCOPE, self._scope(ctx)):
            before, kept = _remembered(earlier)
            takes = builder.schemas[builder.input_schema]
            given = _as_input(input, before, takes)
            config: dict[str, Any] = {"configurable": {"thread_id": ctx.session_id or ctx.run_id}}
            if self.options.max_turns:
                config["recursion_limit"] = self.options.max_turns
            options = {"config": config, "context": deps}
            gives = builder.schemas[builder.output_schema]
            if hidden := [key for key in self._kept_keys if key not in gives]:
                options["output_keys"] = [*self._graph.output_channels, *hidden]
            whole = await self._run(ctx, self._in_session, kept | given, **options) or {}
            whole = dict(updates.fields_of(whole))
            kept = sessions.storable({k: v for k, v in whole.items() if k in self._kept_keys})
            state = {key: value for key, value in whole.items() if key not in hidden}
            messages = state.pop("messages", [])
            native = compact_json(codec.encode(_to_remember(before, messages, kept)))
        return Exchange(input, _as_output(state, messages), native)


def _made_by(function: Any) -> object:
    """For a graph whose tools must first be fetched, as an MCP server's are."""
    if not inspect.iscoroutinefunction(function):
        return function()
    with ThreadPoolExecutor(1) as thread:  # This thread's event loop may be running.
        return thread.submit(asyncio.run, function()).result()


def _as_input(text: str, before: list[BaseMessage], takes: Mapping[str, Any]) -> dict[str, Any]:
    if "messages" in takes:
        return {"messages": [*before, HumanMessage(text)]}
    if not isinstance(given := from_text(text), dict) or given.keys() - takes.keys():
        message = f"This graph takes a JSON object, with any of these keys: {', '.join(takes)}."
        raise InvalidArgument("unsupported_input", message)
    return given


def _as_output(state: dict[str, Any], messages: Sequence[Any]) -> str:
    if (typed := state.get("structured_response")) is not None:
        return values.to_text(typed)
    if not messages:
        return values.to_text(state)
    if isinstance(last := messages[-1], AIMessage) and last.invalid_tool_calls:
        name = last.invalid_tool_calls[0]["name"]
        message = f"The graph ended on a call of '{name}' whose arguments are not valid JSON."
        raise ModelError("malformed_reply", f"{message} The call was not made.")
    if isinstance(last, AIMessage) and not last.text and (reason := _refusal_in(last)):
        raise ModelError("refusal", f"The model declined to answer: {reason}")
    return str(last.text if isinstance(last, BaseMessage) else last)


def _refusal_in(reply: AIMessage) -> str:
    """Chat Completions and Responses each put it apart from the text. A filter gives no words."""
    blocks = [each for each in reply.content if isinstance(each, dict)]
    said = "".join(each.get("refusal") or "" for each in [reply.additional_kwargs, *blocks])
    return said or min(endings_of(reply) & DECLINED, default="")


def _to_remember(before: list[Any], messages: list[Any], state: dict[str, Any]) -> dict[str, Any]:
    """Only the new messages, unless the graph has rewritten the earlier ones, as a summary does."""
    keeps = [*map(_content_of, messages[: len(before)])] == [*map(_content_of, before)]
    return {"keeps": keeps, "messages": messages[len(before) * keeps :], "state": state}


def _content_of(message: Any) -> Any:
    return getattr(message, "content", message)


def _remembered(earlier: Sequence[Exchange]) -> tuple[list[BaseMessage], dict[str, Any]]:
    messages: list[BaseMessage] = []
    state = {}
    for exchange in earlier:
        if not exchange.native:
            messages += [HumanMessage(exchange.input), AIMessage(exchange.output)]
            continue
        turn = codec.decode(parse_json(exchange.native))
        messages[len(messages) * turn["keeps"] :] = turn["messages"]
        state = turn["state"]
    return messages, state
