"""What an agent remembers of its session."""

from collections.abc import Sequence

from onceward.api.executor.v1.memory_pb2 import Entry, Turn
from onceward.api.executor.v1.run_pb2 import RUN_STATUS_FAILED, Outcome
from onceward.ids import uuid7
from onceward.spec.agents import AgentSpec
from onceward_services.executor.agents.history import History, forget_reasoning
from onceward_services.executor.runs import sessions
from onceward_services.executor.runs.held import HeldRun


class Memory:
    """With a session id, an agent remembers unless it is being used as a tool or a DAG's task.

    With `memory` in its spec it remembers then too, and also between the steps of one workflow.
    """

    def __init__(self, run: HeldRun, agent: AgentSpec) -> None:
        self._run = run
        self._agent = agent
        started, lineage = run.started, run.started.lineage
        if agent.memory:
            self._in_use = bool(started.session_id or lineage.ancestors)
        else:
            assists = lineage.task or any(each.agent for each in lineage.ancestors)
            self._in_use = bool(started.session_id) and not assists
        self._window = agent.memory.window_size if agent.memory else None

    async def recall(self) -> Sequence[Turn]:
        run = self._run
        if not (self._in_use and run.state.last_turn) or self._window == 0:
            return ()
        return await run.runtime.store.turns.turns(
            sessions.key_of(run), self._agent.id, run.state.last_turn, self._window
        )

    def drop_void_reasoning(self, turns: Sequence[Turn], setup_digest: str) -> None:
        """Signed reasoning is valid only after the prefix that it was made with."""
        for turn in turns:
            if turn.setup_digest != setup_digest or len(turns) == self._window:
                forget_reasoning(turn.entries)

    def save(self, history: History, outcome: Outcome, setup_digest: str) -> None:
        run = self._run
        had_its_turn = run.state.session_opened or run.started.HasField("lineage")
        if not (self._in_use and had_its_turn) or run.started.forked_from:
            return
        history.seal()
        turn = Turn(
            id=uuid7(),
            run_id=run.started.run_id,
            entries=history.added(),
            replaces_history=history.was_compacted and bool(setup_digest),
            setup_digest=setup_digest,
        )
        if outcome.status == RUN_STATUS_FAILED:
            # What the model refused once it would refuse for the rest of the session.
            if not run.state.turns:
                return
            for entry in turn.entries:
                _drop_media(entry)
        run.changes.turn = sessions.key_of(run), self._agent.id, turn


def _drop_media(entry: Entry) -> None:
    for part in entry.message.parts:
        if part.HasField("media"):
            part.text = f"[{part.media.media_type} left out]"
        elif part.HasField("tool_result"):
            del part.tool_result.media[:]
