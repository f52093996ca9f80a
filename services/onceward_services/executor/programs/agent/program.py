"""The agent loop: call the model, run the tools that it asks for, and judge its answer."""

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any

from onceward._internal.json import compact_json
from onceward.api.common.v1.error_pb2 import Error
from onceward.api.executor.v1.budget_pb2 import Budget
from onceward.api.executor.v1.call_pb2 import (
    CALL_STATUS_FAILED,
    CALL_STATUS_REJECTED,
    CALL_STATUS_SUCCEEDED,
    Call,
    CallResult,
)
from onceward.api.executor.v1.run_pb2 import RUN_STATUS_COMPLETED, Outcome
from onceward.api.provider.v1.completion_pb2 import ModelSetup
from onceward.api.provider.v1.message_pb2 import Message
from onceward.callbacks import Abort, Override
from onceward.errors import OncewardError
from onceward.spec.agents import AgentSpec
from onceward_services.executor.engine import stopping
from onceward_services.executor.engine.budget import BUDGET_EXHAUSTED
from onceward_services.executor.engine.calls import results
from onceward_services.executor.engine.calls.binding import ToolBinding, ToolResolver
from onceward_services.executor.engine.calls.gate import Gate
from onceward_services.executor.engine.context import RunContext
from onceward_services.executor.engine.program import Program
from onceward_services.executor.programs.agent import pages
from onceward_services.executor.programs.agent.callbacks import (
    ABORTED,
    OVERRIDDEN,
    CallbackRunner,
    Undecided,
)
from onceward_services.executor.programs.agent.criteria import Criteria
from onceward_services.executor.programs.agent.extension import ExtensionFactory
from onceward_services.executor.programs.agent.history import History
from onceward_services.executor.programs.agent.memory import Memory
from onceward_services.executor.programs.agent.model import AgentModel
from onceward_services.executor.programs.agent.model_call import MODEL
from onceward_services.executor.programs.agent.recent_conversations import RecentConversations
from onceward_services.executor.programs.agent.replies import Replies
from onceward_services.executor.programs.toolset import Toolset


class AgentProgram(Program, ToolResolver):
    def __init__(
        self,
        run: RunContext,
        agent: AgentSpec,
        extensions: Sequence[ExtensionFactory],
        recent: RecentConversations | None,
    ) -> None:
        super().__init__(run, agent)
        self._agent = agent
        self.max_parallel, self.max_depth = agent.max_parallel_tools, agent.max_depth
        self.has_delegates = any(use.agent or use.workflow for use in agent.tools)
        self._history = History(agent.context.max_result_bytes)
        self._model = AgentModel(run, agent, self._history)
        self._replies = Replies(run, agent)
        self._callbacks = CallbackRunner(run, agent)
        self._memory = Memory(run, agent, recent)
        self._extensions = [make(run, agent, self._history) for make in extensions]
        self._toolset = Toolset(run, agent)
        self._set_up_for: object = None
        # How the run will end, while callbacks are asked about that.
        self._failing: Error | None = None
        self._completing: tuple[str, str] | None = None

    @property
    def folds(self) -> Sequence[object]:
        return [
            self._history,
            self._model,
            self._model.retries,
            self._replies,
            self._callbacks,
            self._memory,
            *self._extensions,
        ]

    async def prepare(self) -> None:
        self._toolset.check()
        self._callbacks.prepare()
        self.callbacks = self._callbacks.callbacks
        self._criteria = Criteria(self._agent.criteria, self.run.runtime.environment.criteria)
        if not await self._take_over_conversation():
            await self._prepare_conversation()

    async def next_request(self) -> tuple[ModelSetup, Sequence[Message]]:
        """What the model would be sent now. Unlike `prepare`, it does not need the run's tools."""
        await self._prepare_conversation()
        return self._model.setup, self._history.messages

    async def _take_over_conversation(self) -> bool:
        """From the session's previous run, if that was on this executor with the same setup."""
        if not (recent := await self._memory.take_recent()):
            return False
        is_taken = False
        try:
            self._history.go_on_from(recent.history)
            await self._prepare_setup()
            is_taken = self._model.take_over(recent.model)
        finally:
            if not is_taken:
                recent.model.conversation.close()
        return is_taken

    async def _prepare_conversation(self) -> None:
        turns = await self._memory.recall()
        if turns or self._history.recalled:
            self._history.remember([entry for turn in turns for entry in turn.entries])
        await self._prepare_setup()
        self._memory.drop_void_reasoning(turns, self._model.digest)

    async def _prepare_setup(self) -> None:
        for extension in self._extensions:
            await extension.prepare()
        await self._set_up()

    async def _set_up(self) -> None:
        history = self._history
        tools = [tool for extension in self._extensions for tool in extension.tools()]
        if history.has_pages:
            tools.append(
                pages.reader(self.run, history.receipts, self._agent.context.max_result_bytes)
            )
        self._toolset.add_built_in(tools)
        instructions = "\n\n".join(
            filter(None, (extension.instructions() for extension in self._extensions))
        )
        await self._model.set_up(self._toolset, instructions, self.budget)
        self._set_up_for = history.messages, self.budget

    async def advance(self) -> None:
        with suppress(Undecided):
            if self._failing:
                await self.fail(self._failing)
            elif self._completing:
                self._complete(*self._completing)
            else:
                await self._advance()

    async def _advance(self) -> None:
        run, replies = self.run, self._replies
        if MODEL in run.work:
            return None
        if run.state.requests:
            stopping.close_lost_requests(run)
        if run.state.waiting:
            self._model.retries.withdraw_item_if_over()
        if self._model.fatal:
            return await self.fail(self._model.fatal)
        if replies.latest:
            if self.callbacks and self._is_overruled("after_model_call", replies.latest):
                return None
            goes_on = await self._run_calls() if run.state.latest_calls else await self._judge()
            if not goes_on:
                return None
        return await self._call_model()

    async def _run_calls(self) -> bool:
        """Returns whether every call of the turn has its result."""
        run, state = self.run, self.run.state
        if state.open_calls:
            self._show_results()
            await Gate(run, self, lambda: self.budget).advance()
        if state.open_calls or run.ending:
            return False
        self._show_results()
        for call in state.latest_calls:
            if call.status == CALL_STATUS_REJECTED and call.result.error_kind == BUDGET_EXHAUSTED:
                raise OncewardError(BUDGET_EXHAUSTED, call.result.text)
        return True

    def _show_results(self) -> None:
        state = self.run.state
        for call in state.latest_calls if self.callbacks else ():
            if call.slot not in state.open_calls:
                _raise_abort(self._callbacks.consult("on_tool_result", call.slot, call))

    async def _judge(self) -> bool:
        """Returns whether the model is to be called again."""
        if ending := self._replies.judge(self._criteria):
            self._complete(*ending)
        return not (self.run.ending or self.run.state.waiting)

    async def _call_model(self) -> None:
        model, history, limits = self._model, self._history, self.budget
        if self._replies.iteration >= (cap := self._agent.iteration_cap):
            raise OncewardError(
                "max_iterations_exceeded",
                f"The agent was not done after {cap} replies. Raise max_iterations.",
            )
        if not model.retries.is_due():
            return
        history.seal()
        if not _same(self._set_up_for, history.messages, limits):
            await self._set_up()
        if await model.compact_if_full(limits, self._extensions):
            return
        for extension in self._extensions:
            await extension.before_model()
        if not (self.callbacks and self._is_overruled("before_model_call", history.messages)):
            await model.ask(limits)

    def find(self, call: Call) -> ToolBinding:
        if call.fingerprint or not self._toolset.has(call.request.name):
            for extension in self._extensions:
                if binding := extension.bind(call):
                    return binding
        return self._toolset.named(call.request.name)

    async def screen(self, call: Call, binding: ToolBinding, arguments: dict[str, Any]) -> bool:
        for extension in self._extensions:
            await extension.screen(call, binding, arguments)
        if not self.callbacks or call.attempts:
            return True
        # An edit makes it another call, which the callbacks have yet to see.
        subject = f"{call.slot}/{len(call.editors)}" if call.editors else call.slot
        as_sent = deepcopy(call)
        as_sent.request.arguments = compact_json(arguments)
        match self._callbacks.consult("on_tool_call", subject, as_sent):
            case Override(text):
                results.finish(self.run, results.stand_in(call, CallResult(text=text)))
            case Abort(message):
                await self.fail(Error(kind=ABORTED, message=message))
            case None:
                return True
        return False

    def _is_overruled(self, hook: str, payload: object) -> bool:
        action = self._callbacks.consult(hook, self.run.state.turns, payload)
        _raise_abort(action)
        if isinstance(action, Override):
            self._complete(action.text, OVERRIDDEN)
        return action is not None

    def _complete(self, response: str, reason: str) -> None:
        self._completing = response, reason
        action = self._callbacks.consult("on_complete", "", response)
        _raise_abort(action)
        if isinstance(action, Override):
            response, reason = action.text, OVERRIDDEN
        self.run.end(
            Outcome(status=RUN_STATUS_COMPLETED, output=response, completion_reason=reason)
        )

    async def fail(self, error: Error) -> None:
        self._failing = error = self._failing or error
        try:
            action = self._callbacks.consult("on_error", "", error)
        except Undecided:
            return
        match action:
            case Override(text):
                self.run.end(
                    Outcome(
                        status=RUN_STATUS_COMPLETED,
                        output=text,
                        completion_reason=OVERRIDDEN,
                    )
                )
            case Abort(message):
                await super().fail(Error(kind=ABORTED, message=message))
            case None:
                await super().fail(error)

    async def finishing(self, outcome: Outcome) -> None:
        replies, calls = self._replies, self.run.state.latest_calls
        if outcome.status != RUN_STATUS_COMPLETED and outcome.error.kind != ABORTED:
            outcome.output = replies.partial_text if calls else replies.response
        for call in calls if self._agent.callbacks else ():
            by_the_tool = call.status in (CALL_STATUS_SUCCEEDED, CALL_STATUS_FAILED)
            if by_the_tool and self._callbacks.has_yet_to_see(call.slot):
                self._history.withhold(call.slot)
        for extension in self._extensions:
            extension.finishing(outcome)
        self._memory.save(self._history, outcome, self._model)

    def close(self) -> None:
        self._model.close()


def _raise_abort(action: Override | Abort | None) -> None:
    if isinstance(action, Abort):
        raise OncewardError(ABORTED, action.message)


def _same(known: Any, messages: object, limits: Budget) -> bool:
    return bool(known) and known[0] is messages and known[1] is limits
