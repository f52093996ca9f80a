"""Lists of runs, definitions, sessions and state."""

import asyncio
from collections import Counter

import pytest

from onceward._internal.ids import sha256
from onceward.api.executor.v1.call_pb2 import STATE_SCOPE_APP, STATE_SCOPE_USER, StateWrite
from onceward.api.executor.v1.definition_pb2 import Definition
from onceward.api.executor.v1.memory_pb2 import Turn
from onceward.api.executor.v1.requests_pb2 import ListRunsRequest
from onceward.api.executor.v1.run_pb2 import (
    RUN_STATUS_COMPLETED,
    RUN_STATUS_QUEUED,
    RUN_STATUS_RUNNING,
    Target,
)
from onceward.errors import FailedPrecondition, InvalidArgument
from onceward.stores.journal import Changes, Commit, Fenced
from onceward.stores.memory import Owner
from onceward.stores.store import Store
from onceward.testing.contracts.store.base import StorePart, events, leaving, new_run


class Runs(StorePart):
    async def test_pages_cover_every_run_once_newest_first(self, store: Store) -> None:
        for number in range(7):
            await store.journal.create(new_run(f"r{number}"))
        seen: list[str] = []
        token = ""
        for _ in range(3):
            runs, token = await store.runs.page("t", ListRunsRequest(page_size=3, page_token=token))
            seen += [run.run_id for run in runs]
        assert (seen, token) == ([f"r{number}" for number in reversed(range(7))], "")

    async def test_a_session_wakes_its_runs_in_order(self, store: Store) -> None:
        for name in ("first", "second", "third"):
            await store.journal.create(new_run(name, session="t/s"))
        with pytest.raises(FailedPrecondition) as refusal:
            await store.journal.create(new_run("fourth", session="t/s", only_if_idle=True))
        assert refusal.value.kind == "session_busy"
        assert await store.turns.ahead_of("t/third") == ["t/first", "t/second"]
        assert await store.turns.just_ahead_of("t/third") == "t/second"
        assert await store.turns.just_ahead_of("t/first") is None
        await store.journal.append(Commit("t/first", 1, events(2), leaving(RUN_STATUS_COMPLETED)))
        assert [len(await store.journal.inbox(f"t/{n}", 0)) for n in ("second", "third")] == [1, 0]

    async def test_of_runs_that_want_an_idle_session_at_once_one_gets_it(
        self, store: Store
    ) -> None:
        async def start(run_id: str, session: str) -> bool | str:
            try:
                return await store.journal.create(
                    new_run(run_id, session=session, only_if_idle=True)
                )
            except FailedPrecondition as refusal:
                return refusal.kind

        sessions = ["t/a", "t/b"] * 3
        started = await asyncio.gather(*(start(f"r{n}", key) for n, key in enumerate(sessions)))
        assert Counter(started[::2]) == Counter(started[1::2]) == {True: 1, "session_busy": 2}
        winner = started.index(True)
        assert await start(f"r{winner}", sessions[winner]) is False

    async def test_runs_that_join_and_leave_sessions_together_do_not_deadlock(
        self, store: Store, replica: Store
    ) -> None:
        async def converse(via: Store, session: str, caller: int) -> None:
            for number in range(5):
                # The runs' keys are in another order than their sessions' keys.
                run = new_run(sha256(f"{session} {caller} {number}")[:8], session=session)
                await via.journal.create(run)
                changes = leaving(RUN_STATUS_COMPLETED, turn=(session, "a", Turn(id=run.key)))
                await asyncio.gather(
                    via.journal.append(Commit(run.key, 1, events(2), changes)),
                    replica.journal.create(run),
                )

        sessions, callers = [f"t/s{n}" for n in range(10)], [store, replica] * 2
        await asyncio.gather(
            *(converse(via, key, n) for key in sessions for n, via in enumerate(callers))
        )
        for key in sessions:
            last = (await store.turns.session(key)).last_turn
            assert len(await store.turns.turns(key, "a", last, None)) == 20

    async def test_lists_keep_to_their_tenant_and_filters(self, store: Store) -> None:
        async def listed(request: ListRunsRequest) -> list[str]:
            return [run.run_id for run in (await store.runs.page("t", request))[0]]

        for run in (
            new_run(),
            new_run("r~1"),
            new_run("q", None, user="v"),
            new_run("x", tenant="other"),
        ):
            await store.journal.create(run)
        assert await listed(ListRunsRequest()) == ["q", "r"]
        assert await listed(ListRunsRequest(user="u")) == ["r"]
        assert await listed(ListRunsRequest(status=RUN_STATUS_QUEUED)) == ["q"]
        assert await listed(ListRunsRequest(parent_run_id="r")) == ["r~1"]
        assert await listed(ListRunsRequest(target=Target(agent="a"))) == ["q", "r"]
        at_any_depth = ListRunsRequest(target=Target(agent="a"), include_children=True)
        assert await listed(at_any_depth) == ["q", "r~1", "r"]
        assert [run.run_id for run in await store.runs.unfinished_below(["t/r", "t/q"])] == ["r~1"]
        with pytest.raises(InvalidArgument):
            await listed(ListRunsRequest(page_token="not a token"))
        assert await store.runs.heads(["t/r", "t/x"]) == {"t/r": (1, RUN_STATUS_RUNNING)}
        (first, token), (second, _) = await store.runs.tree("t", "", "t/r", "", 10)
        assert (first, second) == ("t/r~1", "t/r")
        assert [key for key, _ in await store.runs.tree("t", "u", "", token, 10)] == ["t/r"]

    async def test_publishing_raises_the_policy_revision_that_commits_see(
        self, store: Store
    ) -> None:
        definition = Definition(spec=b"{}")
        for _ in range(2):
            await store.definitions.put("t", "d1", definition)
        assert await store.definitions.get("t", "d1") == definition
        assert await store.definitions.get("other", "d1") is None
        await store.journal.create(new_run())
        revisions = []
        for sequence, digest in enumerate(["d1", "d2"], 2):
            revision, _ = await store.definitions.published("t")
            assert await store.definitions.publish("t", "shop", digest, revision)
            assert not await store.definitions.publish("t", "late", digest, revision)
            committed = await store.journal.append(Commit("t/r", 1, events(sequence)))
            assert await store.definitions.published("t") == (
                committed.policy_revision,
                {"shop": digest},
            )
            revisions.append(committed.policy_revision)
        assert 0 < revisions[0] < revisions[1]
        assert await store.definitions.published("other") == (0, {})

    async def test_turns_begin_at_the_last_summary_and_keep_to_their_window(
        self, store: Store
    ) -> None:
        assert await store.turns.session("t/s") == (0, [])
        await store.journal.create(new_run(session="t/s"))
        turns = [Turn(id=str(n), run_id="r", replaces_history=n == 1) for n in range(4)]
        positions = []
        for sequence, turn in enumerate(turns, 2):
            changes = Changes(turn=("t/s", "clerk", turn), unsettled=("t/s", [turn.id]))
            await store.journal.append(Commit("t/r", 1, events(sequence), changes))
            session = await store.turns.session("t/s")
            assert session.unsettled == [turn.id]
            positions.append(session.last_turn)
        assert await store.turns.turns("t/s", "clerk", positions[0], None) == turns[:1]
        assert await store.turns.turns("t/s", "clerk", positions[3], None) == turns[1:]
        assert await store.turns.turns("t/s", "clerk", positions[3], 2) == turns[2:]
        assert await store.turns.turns("t/s", "other", positions[3], None) == []
        assert await store.turns.head("t/s", "clerk", positions[2]) == (3, "2")
        assert await store.turns.head("t/s", "other", positions[3]) == (0, "")

    async def test_state_commits_with_the_journal_or_not_at_all(self, store: Store) -> None:
        owner = Owner(STATE_SCOPE_USER, "t", "shop", "u")

        async def write(fence: int, sequence: int, value: bytes) -> StateWrite:
            change = StateWrite(scope=STATE_SCOPE_USER, key="tier", value=value)
            await store.journal.append(
                Commit("t/r", fence, events(sequence), Changes(writes=[(owner, change)]))
            )
            return change

        await store.journal.create(new_run())
        kept = await write(1, 2, b'"gold"')
        with pytest.raises(Fenced):
            await write(0, 3, b'"lead"')
        assert await store.state.load([owner]) == await store.state.load_if_small(owner) == [kept]
        assert await store.state.value(owner, kept.key) == kept.value
        assert await store.state.value(owner, "other") == b""
        others = [
            owner._replace(user="v"),
            owner._replace(tenant="x"),
            Owner(STATE_SCOPE_APP, "t", "shop"),
        ]
        assert await store.state.load(others) == []
        await write(1, 3, b"")
        assert await store.state.load([owner]) == []
