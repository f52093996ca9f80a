"""What a workflow is given: its only way to the world, the time and chance."""

import json
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import copy_context
from datetime import UTC, datetime, timedelta
from functools import partial
from types import NoneType
from typing import Any, Concatenate, ParamSpec, TypeVar, overload
from uuid import UUID

from onceward._internal.json import fields_of, parse_json
from onceward._internal.limits import MAX_WAIT_SECONDS
from onceward.secrets import redact
from onceward.spec.signals import check_signal_name
from onceward.tools.base import ToolContext
from onceward.tools.function import FunctionTool
from onceward.workflows import operations, values
from onceward.workflows.definition import Workflow
from onceward.workflows.errors import CallRefused, InvalidResult

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")


class WorkflowContext:
    """A workflow's first argument. What its methods return is the same on every replay."""

    def __init__(self, runner: operations.Runner) -> None:
        """The executor makes one for each run.

        Args:
            runner: Carries the operations out.
        """
        self._runner = runner
        started = runner.started
        self.run_id: str = started.run_id
        """Where to send this run's signals."""
        self.user: str = started.caller.user
        self.session_id: str = started.session_id
        self.variables: dict[str, Any] = fields_of(started.variables)
        """Those that the run was started with."""
        self.values: dict[str, Any] = fields_of(started.context)
        """The `context` that it was started with, which its tools get too."""

    @overload
    async def call(
        self,
        tool: FunctionTool[Concatenate[ToolContext, P], Coroutine[Any, Any, R]],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> R: ...
    @overload
    async def call(
        self,
        tool: FunctionTool[Concatenate[ToolContext, P], R],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> R: ...
    @overload
    async def call(
        self, tool: FunctionTool[P, Coroutine[Any, Any, R]], /, *args: P.args, **kwargs: P.kwargs
    ) -> R: ...
    @overload
    async def call(self, tool: FunctionTool[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R: ...
    @overload
    async def call(self, tool: str, /, **kwargs: Any) -> Any: ...
    async def call(self, tool: FunctionTool[..., Any] | str, /, *args: Any, **kwargs: Any) -> Any:
        """Calls a tool through the gate, and returns its result.

        While the call needs an approval or its outcome is unknown, this waits.

        Args:
            tool: A `@tool`, or any tool's name.
            *args: The tool's first arguments, unless it is given by name.
            **kwargs: The tool's arguments.

        Raises:
            CallRefused: It was not sent.
            CallFailed: It was sent, and failed.
            InvalidResult: It succeeded, but the result is not of the type that the tool declares.
        """
        if isinstance(tool, FunctionTool):
            function: Callable[..., Any] | None = tool.function
            name = self._runner.tool_name(tool.function) or _unknown(tool)
            if args:
                kwargs = tool.call_signature.bind_partial(*args, **kwargs).arguments
        elif isinstance(tool, str) and not args:
            name, function = tool, self._runner.tool_function(tool)
        else:
            raise TypeError("`ctx.call` takes a @tool, or a tool's name and keyword arguments.")
        arguments = _encoded(values.to_json, kwargs, f"The arguments of {name}")
        if redact(written := arguments.decode()) != written:
            message = f"The arguments of {name} hold a secret. Let the tool read it by itself."
            raise CallRefused("invalid_arguments", message, no_effect=True)
        declared = values.result_type(function) if function else Any
        hint = declared if declared is not NoneType and values.has_json_form(declared) else Any
        text = await self._runner.perform(operations.CallTool(name, arguments, result_type=hint))
        return None if declared is NoneType else _decoded(hint, text, f"The call of {name}")

    @overload
    async def run(self, id: Workflow[[], R], /) -> R: ...
    @overload
    async def run(self, id: Workflow[[T], R], input: T, /) -> R: ...
    @overload
    async def run(self, id: str, input: Any = "", *, output: type[R]) -> R: ...
    @overload
    async def run(self, id: str, input: Any = "") -> str: ...
    async def run(self, id: Workflow[..., Any] | str, input: Any = "", *, output: Any = str) -> Any:
        """Runs an agent or a workflow as a child run, and returns its response.

        Args:
            id: Its id, or a `@workflow` whose name is its id.
            input: A `str` is given as it is, and anything else as JSON.
            output: The type to read the response as. An agent is made to answer in that form.

        Raises:
            RunFailed: It failed, was cancelled or could not start.
            InvalidResult: The response is not of that type.
        """
        if isinstance(id, Workflow):
            output, id = id.output_type, id.name
        text = _encoded(values.to_text, input, f"The input of {id}")
        schema = b"" if output in (str, Any) else values.schema_of(output)
        response = await self._runner.perform(operations.RunChild(id, text, schema))
        return _decoded(output, response, f"The run of {id}")

    @overload
    async def step(
        self, function: Callable[P, Awaitable[R]], /, *args: P.args, **kwargs: P.kwargs
    ) -> R: ...
    @overload
    async def step(self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R: ...
    async def step(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Runs code that only reads, and records its result. After a crash it may run again.

        Args:
            function: A plain or async function. Its result is plain JSON data, or of the type that
                it is annotated to return.
            *args: For the function.
            **kwargs: For the function.

        Raises:
            StepFailed: It raised an exception, outlasted the workflow's `step_timeout`, or its
                result is not JSON.
        """
        if isinstance(function, FunctionTool | Workflow) or not callable(function):
            raise TypeError(
                "`ctx.step` takes a function and its arguments. A tool goes through `ctx.call`, "
                "and a workflow through `ctx.run`."
            )
        hint, bound = values.result_type(function), partial(function, *args, **kwargs)
        step = operations.RunStep(
            values.name_of(function),
            values.digest_of((bound.args, bound.keywords)),
            bound,
            partial(values.encode_as, hint),
            copy_context(),
        )
        text = await self._runner.perform(step)
        return _decoded(hint, text, f"The step {step.name}", is_json=True)

    async def sleep(self, time: float | timedelta) -> None:
        """Waits on a durable timer. The run is parked meanwhile.

        Args:
            time: Seconds, or a `timedelta`.
        """
        await self._runner.perform(operations.Sleep(_seconds(time)))

    @overload
    async def signal(
        self, name: str, timeout: float | timedelta | None = None, *, output: type[R]
    ) -> R: ...
    @overload
    async def signal(self, name: str, timeout: float | timedelta | None = None) -> Any: ...
    async def signal(
        self, name: str, timeout: float | timedelta | None = None, *, output: Any = Any
    ) -> Any:
        """Returns the JSON of the next signal of this name, even one that came earlier.

        Args:
            name: The signal's name.
            timeout: Seconds, or a `timedelta`. By default it waits for ever.
            output: The type to read the JSON as.

        Raises:
            TimeoutError: None came in time.
            InvalidResult: The signal is not of that type. It is used up all the same.
        """
        check_signal_name(name)
        wait = operations.AwaitSignal(name, None if timeout is None else _seconds(timeout))
        text = await self._runner.perform(wait)
        return _decoded(output, text, f"The signal '{name}'", is_json=True)

    async def ask(self, question: str) -> str:
        """Asks the run's user, and returns the answer.

        Args:
            question: What to ask.
        """
        arguments = json.dumps({"question": redact(question)}).encode()
        return await self._runner.perform(operations.CallTool(operations.ASK_USER, arguments))

    def now(self) -> datetime:
        """Returns when the run's latest operation ended, or else when it began, in UTC."""
        return datetime.fromtimestamp(self._runner.now(), UTC)

    def uuid(self) -> UUID:
        """Returns a new random UUID."""
        return self._runner.uuid()

    def changed(self, name: str) -> bool:
        """Returns False if the run had passed this point before this call was added to the code.

        Args:
            name: Names the change. A run always gets the same answer for one name.
        """
        return self._runner.changed(name)


def _seconds(time: float | timedelta) -> float:
    seconds = time.total_seconds() if isinstance(time, timedelta) else time
    if not seconds <= MAX_WAIT_SECONDS:
        raise ValueError(f"A wait is at most {MAX_WAIT_SECONDS:,} seconds, not {seconds}.")
    return max(seconds, 0)


def _unknown(tool: FunctionTool[..., Any]) -> str:
    raise CallRefused(
        "unknown_tool",
        f"The executor was not given the tool {values.name_of(tool)}. Define or import it in the "
        "workflow's module, or add it to `tool_sources`.",
        no_effect=True,
    )


def _encoded(encode: Callable[[Any], R], value: Any, subject: str) -> R:
    try:
        return encode(value)
    except ValueError as error:
        raise TypeError(f"{subject} cannot be written as JSON: {error}") from None


def _decoded(hint: Any, text: str, subject: str, *, is_json: bool = False) -> Any:
    try:
        if not is_json:
            return values.from_text(hint, text)
        return parse_json(text) if hint is Any else values.adapter(hint).validate_json(text)
    except ValueError as error:
        problem = values.problem_with(error)
        message = f"{subject} gave something other than {values.name_of(hint)}: {problem}."
        raise InvalidResult("invalid_result", message, details={"text": text}) from None
