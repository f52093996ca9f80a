"""What to make of a reply that asks for no tool: finish, ask the user, or send it back."""

from onceward._internal.messages import text_of
from onceward.api.executor.v1 import event_pb2 as events
from onceward.api.executor.v1.event_pb2 import Event
from onceward.api.executor.v1.waiting_pb2 import WAITING_KIND_INPUT, WaitingItem
from onceward.api.provider.v1 import completion_pb2
from onceward.api.provider.v1.completion_pb2 import Completion
from onceward.errors import OncewardError
from onceward.spec.agents import DEFAULT_RETRIES, AgentSpec
from onceward_services.executor.engine import waiting
from onceward_services.executor.engine.context import RunContext
from onceward_services.executor.programs.agent.criteria import Criteria, cap_reached
from onceward_services.executor.programs.agent.extension import tell

_ASK_PREFIX = "__ask_user__:"
_ANSWER, _CONTINUATION, _SCHEMA = "answer", "continuation", "schema"


class Replies:
    def __init__(self, run: RunContext, agent: AgentSpec) -> None:
        self._run = run
        self._agent = agent
        self._follow_ups = dict.fromkeys([_ANSWER, _CONTINUATION, _SCHEMA], 0)
        self._carried = ""
        self.latest: Completion | None = None
        """The last reply, until something has been done about it."""
        self.partial_text = ""

    @property
    def response(self) -> str:
        """The text of the latest reply, after that of any cut replies that it continues."""
        return self._carried + (text_of(self.latest.message) if self.latest else self.partial_text)

    @property
    def iteration(self) -> int:
        """Replies that count towards the cap: not questions, cut replies or retries of a task."""
        free = self._follow_ups[_ANSWER] + self._follow_ups[_CONTINUATION]
        if self._run.started.lineage.task:
            free += self._follow_ups[_SCHEMA]
        return self._run.state.turns - free

    def on_model_replied(self, replied: events.ModelReplied, _: Event) -> None:
        self.latest = replied.completion

    def on_model_requested(self, requested: events.ModelRequested, _: Event) -> None:
        if self.latest:
            paused = self.latest.stop_reason == completion_pb2.STOP_REASON_PAUSE
            self._carried, self.latest = self.response if paused else "", None

    def on_model_failed(self, failed: events.ModelFailed, _: Event) -> None:
        self.partial_text = failed.partial_text

    def on_message_added(self, added: events.MessageAdded, _: Event) -> None:
        if added.origin in self._follow_ups:
            self._follow_ups[added.origin] += 1
        if self.latest:
            self._carried, self.latest = (
                self.response if added.origin == _CONTINUATION else "",
                None,
            )

    def judge(self, criteria: Criteria) -> tuple[str, str] | None:
        """Returns the run's output and why it is complete, if it is. Raises to fail it."""
        assert self.latest
        response, stop_reason = self.response, self.latest.stop_reason
        if stop_reason == completion_pb2.STOP_REASON_REFUSAL:
            raise OncewardError(
                "refusal", f"The model declined to answer. {response[:500]}".strip()
            )
        if stop_reason == completion_pb2.STOP_REASON_MAX_TOKENS:
            self._continue()
        elif response.lstrip().startswith(_ASK_PREFIX):
            self._ask(response.lstrip().removeprefix(_ASK_PREFIX).strip())
        elif stop_reason != completion_pb2.STOP_REASON_PAUSE:
            return self._apply(criteria, response)
        return None

    def _continue(self) -> None:
        assert self.latest
        if self._follow_ups[_CONTINUATION] >= self._agent.max_continuations or not text_of(
            self.latest.message
        ):
            raise OncewardError(
                "output_cutoff",
                "The reply hit the output cap. Raise max_output_tokens, or set max_continuations.",
            )
        tell(
            self._run, "Your reply was cut off. Go on from exactly where it stopped.", _CONTINUATION
        )

    def _ask(self, question: str) -> None:
        run, slot = self._run, str(self._run.state.turns)
        if (answer := run.state.decisions.get(slot)) is not None:
            tell(run, answer.text, _ANSWER)
        elif not run.state.item_at(slot):
            waiting.open_item(
                run, WaitingItem(kind=WAITING_KIND_INPUT, slot=slot, message=question)
            )

    def _apply(self, criteria: Criteria, response: str) -> tuple[str, str] | None:
        reason, problem, output = criteria.judge(response, self.iteration)
        if reason:
            return output or response, reason
        cap = self._agent.iteration_cap
        last_try = self.iteration >= cap
        if problem is None:
            if last_try:
                return response, cap_reached(cap)
            tell(self._run, "Continue.", "criteria")
            return None
        if self._run.started.lineage.task:
            retries = self._agent.max_retries
            last_try = self._follow_ups[_SCHEMA] >= (
                DEFAULT_RETRIES if retries is None else retries
            )
        if last_try:
            first_line = problem.partition("\n")[0]
            raise OncewardError(
                "schema_invalid", f"The last reply still fails its schema. {first_line}"
            )
        tell(
            self._run,
            f"Your reply was not accepted. {problem}\nReply again, with only the JSON.",
            _SCHEMA,
        )
        return None
