"""Another framework's agent: a Python workflow whose code is that framework's loop."""

import inspect
from collections.abc import Sequence

from onceward._internal.ids import uuid7
from onceward._internal.json import compact_json
from onceward._internal.messages import clip, text_of, user_message
from onceward.api.executor.v1.call_pb2 import Call
from onceward.api.executor.v1.event_pb2 import Event, ModelReplied
from onceward.api.executor.v1.memory_pb2 import Entry, Turn
from onceward.api.executor.v1.run_pb2 import RUN_STATUS_COMPLETED, Outcome
from onceward.api.provider.v1.message_pb2 import SPEAKER_ASSISTANT, Message, Part, ProviderState
from onceward.errors import InvalidArgument
from onceward.integrations.adapter import Exchange
from onceward.journal.retries import is_cut_off
from onceward.journal.writes import MAY_HAVE_ACTED, was_sent_to_act
from onceward.secrets import redact
from onceward.spec.frameworks import FrameworkAgentSpec
from onceward.workflows.context import WorkflowContext
from onceward_services.executor.engine import sessions
from onceward_services.executor.engine.context import RunContext
from onceward_services.executor.engine.pins import workflow_fingerprint
from onceward_services.executor.engine.program import Incompatible
from onceward_services.executor.programs.agent.history import BYTES_PER_TOKEN
from onceward_services.executor.programs.python.history import cut_off
from onceward_services.executor.programs.python.instance import Main
from onceward_services.executor.programs.python.program import PythonProgram

_MAX_NOTED_BYTES = 1000


class FrameworkProgram(PythonProgram):
    def __init__(self, run: RunContext, spec: FrameworkAgentSpec) -> None:
        super().__init__(run, spec)
        self._agent = spec
        lineage = run.started.lineage
        assists = lineage.task or any(each.agent for each in lineage.ancestors)
        self._remembers = bool(run.started.session_id) and not assists
        self._earlier: list[Exchange] | None = None
        self._native = b""
        self._cut_replies: dict[str, Message] = {}

    @property
    def folds(self) -> Sequence[object]:
        return [*super().folds, self]

    def on_model_replied(self, replied: ModelReplied, _: Event) -> None:
        if is_cut_off(replied):
            self._cut_replies[replied.slot] = replied.completion.message

    def answer(self, output: str) -> None:
        """The framework's own caller could see that an answer was cut off, but ours cannot."""
        for slot, reply in self._cut_replies.items():
            if output and _is_made_of(output, reply):
                raise cut_off(slot)
        super().answer(output)

    def main(self) -> Main:
        environment, app = self.run.runtime.environment, self.run.pinned.definitions.app
        found = environment.agents.get(self._agent.id)
        if found is None or app != environment.definitions.app:
            message = f"This executor does not have the code of the agent '{self._agent.id}'."
            raise Incompatible(message, [workflow_fingerprint(app, self._agent.id)])
        adapter, make_deps = found

        async def main(ctx: WorkflowContext, input: str) -> str:
            if any(part.HasField("media") for part in self.run.started.input.parts):
                raise InvalidArgument("unsupported_input", "This agent takes only text.")
            deps = make_deps(ctx) if make_deps else None
            deps = await deps if inspect.isawaitable(deps) else deps
            exchange = await adapter.answer(ctx, input, self._earlier or (), deps)
            self._native = exchange.native
            return exchange.output

        return main

    async def prepare(self) -> None:
        run = self.run
        if self._earlier is None and self._remembers and run.state.last_turn:
            turns = await run.runtime.store.turns.turns(
                sessions.key_of(run), self._agent.id, run.state.last_turn, None
            )
            # A run that was retried has left a turn for each try, and the last one counts.
            self._earlier = [*{turn.run_id: self._exchange(turn) for turn in turns}.values()]
            if not run.state.turns:
                size = sum(len(each.native) for each in self._earlier)
                self.models.tokens += size // BYTES_PER_TOKEN
        await super().prepare()

    def _exchange(self, turn: Turn) -> Exchange:
        """Of a turn that another framework left, or none, only the text is used."""
        asked, answered = turn.entries[0].message, turn.entries[-1].message
        state = answered.provider_state
        native = state.content if state.origin == self._agent.framework else b""
        return Exchange(text_of(asked), text_of(answered), native)

    async def finishing(self, outcome: Outcome) -> None:
        await super().finishing(outcome)
        run = self.run
        outcome.iterations = run.state.turns
        had_its_turn = run.state.session_opened or run.started.HasField("lineage")
        if not (self._remembers and had_its_turn):
            return
        answer = Message(speaker=SPEAKER_ASSISTANT)
        if outcome.status == RUN_STATUS_COMPLETED:
            native = redact(self._native.decode()).encode()
            answer.parts.append(Part(text=outcome.output))
            answer.provider_state.CopyFrom(
                ProviderState(origin=self._agent.framework, content=native)
            )
        elif writes := [call for call in run.state.calls.values() if _may_have_acted(call)]:
            # A model that has forgotten these would make them again for the next message.
            lines = ["I was stopped before I could answer, after these calls:", *map(_note, writes)]
            answer.parts.append(Part(text="\n".join(lines)))
        else:
            return
        entries = [Entry(message=user_message(text_of(run.started.input))), Entry(message=answer)]
        turn = Turn(id=uuid7(), run_id=run.started.run_id, entries=entries)
        run.changes.turn = sessions.key_of(run), self._agent.id, turn


def _is_made_of(output: str, reply: Message) -> bool:
    if text := text_of(reply).strip():  # A short part of the output may be a label that was capped.
        return text in output and 2 * len(text) >= len(output)
    # A reply that was kept from watchers has its text only in the framework's form.
    return compact_json(output) in reply.provider_state.content


def _may_have_acted(call: Call) -> bool:
    return was_sent_to_act(call) and call.status in MAY_HAVE_ACTED


def _note(call: Call) -> str:
    arguments = clip(call.request.arguments.decode(), _MAX_NOTED_BYTES)
    return f"{call.request.name} {arguments}: {clip(call.result.text, _MAX_NOTED_BYTES)}"
