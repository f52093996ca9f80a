"""Callbacks watch an agent, and may override or abort it. Criteria decide when it is done."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onceward.api.common.v1.error_pb2 import Error
from onceward.api.executor.v1.call_pb2 import Call
from onceward.api.executor.v1.waiting_pb2 import WaitingItem
from onceward.api.provider.v1.completion_pb2 import Completion
from onceward.api.provider.v1.message_pb2 import Message


@dataclass(frozen=True)
class Override:
    """Puts this text in place of a tool's result or, from any other hook, of the run's response."""

    text: str


@dataclass(frozen=True)
class Abort:
    """Fails the run with `callback_abort`."""

    message: str


Action = Override | Abort | None
"""None continues."""


@dataclass(frozen=True)
class CallbackContext:
    run_id: str
    tenant: str
    user: str
    agent_id: str
    iteration: int
    """How many replies the model has given so far."""
    max_iterations: int
    responses: Sequence[str]
    """The text of those replies."""


class Callback:
    """Override the hooks that you need, as plain or async methods.

    Callbacks run in the order declared, and the first to return an action decides. What they decide
    is journalled, so recovery does not ask again; a crash while one runs does ask it again. An
    exception fails the run.
    """

    def before_model_call(
        self, context: CallbackContext, history: Sequence[Message]
    ) -> Action | Awaitable[Action]:
        return None

    def after_model_call(
        self, context: CallbackContext, reply: Completion
    ) -> Action | Awaitable[Action]:
        return None

    def on_tool_call(self, context: CallbackContext, call: Call) -> Action | Awaitable[Action]:
        """Before approval and dispatch. With an override, the tool is not run."""
        return None

    def on_tool_result(self, context: CallbackContext, call: Call) -> Action | Awaitable[Action]:
        """An override changes what the model sees. The journal keeps the real result."""
        return None

    def on_complete(self, context: CallbackContext, response: str) -> Action | Awaitable[Action]:
        return None

    def on_error(self, context: CallbackContext, error: Error) -> Action | Awaitable[Action]:
        """Before a run fails. An override completes it instead."""
        return None

    def on_waiting(self, tenant: str, item: WaitingItem) -> Awaitable[None] | None:
        """A run needs a person. Called at least once per item; an exception has it tried again."""
        return None


CallbackFactory = Callable[[Mapping[str, Any], Path], Callback]
"""Makes a callback from its options in the spec and the spec's folder. Raises OncewardError."""

Criterion = Callable[[str], str | None]
"""Given the text of a reply, returns why the run is complete, or None. It must be pure."""

CriterionFactory = Callable[[Mapping[str, Any]], Criterion]
