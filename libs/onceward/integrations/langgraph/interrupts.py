"""`interrupt`, as a waiting item. The graph never sees one, and so needs no checkpointer."""

import ast
import inspect
import textwrap
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any, TypedDict, TypeVar

import jsonschema_rs
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphInterrupt
from langgraph.graph import START, StateGraph
from langgraph.runtime import get_runtime
from langgraph.types import Command, interrupt
from pydantic_core import to_jsonable_python

from onceward.integrations import recording
from onceward.integrations.langgraph.scope import SCOPE, Scope

T = TypeVar("T")


class Question(TypedDict):
    value: Any
    schema: dict[str, Any] | None


class _NoState(TypedDict):
    pass


def question_in(error: GraphInterrupt) -> Question:
    asked = error.args[0][0]
    value = to_jsonable_python(asked.value, fallback=str, bytes_mode="base64")
    return Question(value=value, schema=asked.response_schema)


async def ask(scope: Scope, question: Question) -> Any:
    """Returns the user's answer: as data if it is JSON, and else as text."""
    text, schema = recording.as_text(question["value"]), question["schema"]
    if schema:
        text += f"\nAnswer with JSON that fits: {recording.as_text(schema)}"

    async def until_it_fits() -> Any:
        while True:
            written = await scope.ctx.ask(text)
            for answer in (recording.from_text(written), written):
                if jsonschema_rs.validator_for(schema or {}, offline=True).is_valid(answer):
                    return answer

    return await scope.once(("question", text), until_it_fits)


async def with_answers(
    answers: Sequence[Any], code: Callable[[RunnableConfig], Awaitable[T]], config: RunnableConfig
) -> T:
    """Runs code once, with its first `interrupt`s returning these. The next raises GraphInterrupt.

    Only a graph that is resumed can give `interrupt` an answer, and only one at a time. So a graph
    of one node collects them first, and runs the code when it is given the last.
    """
    if not answers:
        return await code(config)
    scope, runtime = SCOPE.get(), get_runtime()
    assert scope
    outcome: list[T | Exception] = []
    given = 0

    async def node(state: _NoState, config: RunnableConfig) -> None:
        while given < len(answers):
            interrupt(None)
        try:
            with recording.setting(SCOPE, scope):
                outcome.append(await code(config))
        except Exception as error:
            outcome.append(error)

    builder = StateGraph(_NoState).add_node(node).add_edge(START, "node")
    graph: Any = builder.compile(InMemorySaver(), store=runtime.store)
    own = {
        key: value
        for key, value in config.get("configurable", {}).items()
        if not key.startswith(("__", "checkpoint_"))
    }
    alone = {"configurable": {"thread_id": "answers"} | own, "metadata": config.get("metadata")}
    with (
        recording.setting(SCOPE, replace(scope, is_recorded=True, within="")),
        recording.setting(var_child_runnable_config, None),
    ):
        state = await graph.ainvoke({}, alone, context=runtime.context)
        for answer in answers:
            given += 1
            resume: Command[Any] = Command(resume={state["__interrupt__"][0].id: answer})
            state = await graph.ainvoke(resume, alone, context=runtime.context)
    if isinstance(outcome[0], Exception):
        raise outcome[0]
    return outcome[0]


def leave_to_gate(scope: Scope, question: Question, state: Any) -> Any:
    """Answers a `HumanInTheLoopMiddleware` with yes, and has the gate ask for those approvals.

    Returns None for any other question, which is then put to the user as it is.
    """
    match question["value"], state:
        case {"type": "tool_approval", "tool_call_id": id, "name": name}, _:
            calls, answer = [{"id": id, "name": name}], dict[str, Any](type="approve")
            if not jsonschema_rs.is_valid(question["schema"] or False, answer):
                return None
        case {"action_requests": actions, "review_configs": reviews}, {"messages": messages}:
            proposed: Any = next((m.tool_calls for m in reversed(messages) if m.type == "ai"), [])
            asked = [(each["name"], each["args"]) for each in actions]
            calls = [call for call in proposed if (call["name"], call["args"]) in asked]
            may_approve = all("approve" in each["allowed_decisions"] for each in reviews)
            if len(calls) < len(actions) or not may_approve:
                return None
            answer = {"decisions": [{"type": "approve"}] * len(actions)}
        case _:
            return None
    if any(call["name"] in scope.options.delegates or not call["id"] for call in calls):
        return None  # It would not reach the gate, or not be known there.
    for call in calls:
        scope.to_approve.setdefault(call["id"], set()).add(call["name"])
    return answer


def asks_first(function: Callable[..., Any]) -> bool:
    """Whether its first statement calls `interrupt` and nothing else, and it asks nowhere else."""
    try:
        [definition] = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    except (OSError, TypeError, SyntaxError, ValueError):
        return False
    if not isinstance(definition, ast.FunctionDef | ast.AsyncFunctionDef):
        return False
    first, *rest = definition.body[bool(ast.get_docstring(definition)) :] or [ast.Pass()]
    opening = first.test if isinstance(first, ast.If) else first
    later = [*first.body, *first.orelse, *rest] if isinstance(first, ast.If) else rest
    return (
        not hasattr(function, "__wrapped__")
        and isinstance(first, ast.Assign | ast.AnnAssign | ast.Expr | ast.Return | ast.If)
        and _called_in(opening) == ["interrupt"]
        and not any("interrupt" in _called_in(each) for each in later)
    )


def _called_in(code: ast.AST) -> list[str]:
    calls = [each.func for each in ast.walk(code) if isinstance(each, ast.Call)]
    return [ast.unparse(each).rpartition(".")[2] for each in calls]
