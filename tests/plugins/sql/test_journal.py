import asyncio
import time

import pytest

from onceward.api.executor.v1.budget_pb2 import Budget, Spend
from onceward.api.executor.v1.event_pb2 import Event, MessageAdded
from onceward.api.executor.v1.requests_pb2 import ListRunsRequest, ListWaitingItemsRequest
from onceward.api.executor.v1.run_pb2 import (
    RUN_STATUS_COMPLETED,
    RUN_STATUS_QUEUED,
    RUN_STATUS_RUNNING,
    RUN_STATUS_SUSPENDED,
    Run,
)
from onceward.api.executor.v1.waiting_pb2 import (
    VERDICT_APPROVED,
    VERDICT_DENIED,
    Decision,
    WaitingItem,
)
from onceward.errors import FailedPrecondition
from onceward.stores.journal import Changes, Commit, Fenced, Hold, NewRun, Release


def events(*sequences):
    return [Event(sequence=n, message_added=MessageAdded(origin=f"event {n}")) for n in sequences]


def new_run(run_id="r", holder="a", tenant="t", **options):
    summary = Run(run_id=run_id, user="u", session_id="s" if "session" in options else "")
    summary.create_time.GetCurrentTime()
    return NewRun(f"{tenant}/{run_id}", tenant, summary, events(1), holder, **options)


def leaving(status, **changes):
    return Changes(release=Release(Run(status=status, session_id="s")), **changes)


async def test_a_key_is_created_once(store):
    created = await asyncio.gather(*(store.journal.create(new_run()) for _ in range(5)))
    assert sorted(created) == [False] * 4 + [True]
    assert await store.journal.create(new_run(tenant="other"))


async def test_reading_after_any_event_gives_exactly_the_rest(store):
    await store.journal.create(new_run())
    for batch in ([2, 3, 4], [5], [6, 7]):
        await store.journal.append(Commit("t/r", 1, events(*batch)))
    for after in range(9):
        assert await store.journal.read("t/r", after) == events(*range(after + 1, 8))
        assert await store.journal.read("t/r", after, 2) == events(*range(after + 1, 8))[:2]


async def test_an_evicted_holder_commits_nothing(store):
    await store.journal.create(new_run())
    assert await store.journal.evict("a") == ["t/r"]
    with pytest.raises(Fenced):
        await store.journal.append(Commit("t/r", 1, events(2), Changes(children=[new_run("r~1")])))
    assert await store.journal.read("t/r") == events(1)
    assert await store.runs.get("t/r~1") is None


async def test_concurrent_claims_have_one_winner(store):
    await store.journal.create(new_run(holder=None))
    claims = await asyncio.gather(*(store.journal.claim(name, ["t/r"]) for name in "abcdef"))
    assert [hold for holds in claims for hold in holds] == [Hold("t/r", 1)]


async def test_repeating_a_commit_changes_nothing(store):
    await store.journal.create(new_run())
    await store.journal.create(new_run("other"))
    commit = Commit("t/r", 1, events(2, 3), Changes(mail=[("t/other", Event())]))
    assert (await store.journal.append(commit)).accepted
    assert (await store.journal.append(commit)).accepted
    assert await store.journal.read("t/r") == events(1, 2, 3)
    assert len(await store.journal.inbox("t/other", 0)) == 1


async def test_one_bad_commit_fails_no_other_in_its_group(store):
    for name in ("good", "bad", "stale", "bad~1"):
        await store.journal.create(new_run(name))
    good, bad, stale = await asyncio.gather(
        store.journal.append(Commit("t/good", 1, events(2))),
        store.journal.append(Commit("t/bad", 1, events(2), Changes(children=[new_run("bad~1")]))),
        store.journal.append(Commit("t/stale", 0, events(2))),
        return_exceptions=True,
    )
    assert (good.accepted, type(bad), type(stale)) == (True, ValueError, Fenced)
    assert await store.journal.read("t/bad") == events(1)


async def test_parking_is_refused_while_mail_is_unread(store):
    await store.journal.create(new_run())
    await store.journal.post("t/r", Event())
    park = Commit("t/r", 1, events(2), leaving(RUN_STATUS_SUSPENDED), if_posted=0)
    assert (await store.journal.append(park))[:2] == (False, 1)
    assert await store.journal.held_by("a") == [Hold("t/r", 1, 1, 0)]


async def test_mail_wakes_a_parked_run(store):
    await store.journal.create(new_run())
    await store.journal.append(Commit("t/r", 1, events(2), leaving(RUN_STATUS_SUSPENDED), 0))
    assert await store.journal.claim_ready("b", 10) == []
    await store.journal.post("t/r", Event())
    assert await store.journal.claim_ready("b", 10, roots=["t/another"]) == []
    assert await store.journal.claim_ready("b", 10, roots=["t/r"]) == [Hold("t/r", 2, 1, 0)]


async def test_a_timer_holds_a_run_back_until_it_is_due(store):
    for name, delay in (("due", -1), ("later", 600)):
        await store.journal.create(new_run(name))
        release = Release(Run(status=RUN_STATUS_QUEUED), time.time() + delay)
        await store.journal.append(Commit(f"t/{name}", 1, events(2), Changes(release=release)))
    assert await store.journal.backlog(10) == 1
    assert [hold.key for hold in await store.journal.claim_ready("b", 10)] == ["t/due"]


async def test_an_item_is_decided_once_and_its_tree_reports_it(store):
    await store.journal.create(new_run())
    parked = leaving(RUN_STATUS_SUSPENDED, children=[new_run("r~1")])
    await store.journal.append(Commit("t/r", 1, events(2), parked))
    assert (await store.runs.get("t/r")).status == RUN_STATUS_RUNNING

    item = WaitingItem(id="r~1:2", run_id="r~1", arguments=b"{}")
    await store.journal.append(
        Commit("t/r~1", 1, events(2), leaving(RUN_STATUS_SUSPENDED, opened=[item]))
    )
    assert (await store.runs.get("t/r")).status == RUN_STATUS_SUSPENDED
    assert await store.runs.waiting("t", "", ListWaitingItemsRequest(run_id="r")) == ([item], "")
    assert await store.runs.waiting("other", "", ListWaitingItemsRequest()) == ([], "")

    verdicts = [VERDICT_APPROVED, VERDICT_DENIED] * 3
    stood = await asyncio.gather(
        *(store.journal.decide("t/r~1", item.id, Decision(verdict=v)) for v in verdicts)
    )
    assert len({item.decision.verdict for item in stood}) == 1
    assert len(await store.journal.inbox("t/r~1", 0)) == 1
    assert (await store.runs.get("t/r")).status == RUN_STATUS_RUNNING


async def test_a_shared_budget_admits_only_what_fits(store):
    names = [f"r~{n}" for n in range(8)]
    for name in ("r", *names):
        await store.journal.create(new_run(name))

    def draw(name):
        budgets = {"t/r": Budget(max_tool_calls=1)}
        return store.journal.draw(Hold(f"t/{name}", 1), budgets, Spend(tool_calls=1), enforce=True)

    refusals = await asyncio.gather(*map(draw, names))
    assert refusals.count(None) == 1
    assert await draw(names[refusals.index(None)]) is None


async def test_a_session_wakes_its_runs_in_order(store):
    for name in ("first", "second", "third"):
        await store.journal.create(new_run(name, session="t/s"))
    with pytest.raises(FailedPrecondition, match="busy with run first"):
        await store.journal.create(new_run("fourth", session="t/s", only_if_idle=True))
    assert await store.turns.ahead_of("t/third") == ["t/first", "t/second"]
    await store.journal.append(Commit("t/first", 1, events(2), leaving(RUN_STATUS_COMPLETED)))
    assert [len(await store.journal.inbox(f"t/{n}", 0)) for n in ("second", "third")] == [1, 0]


async def test_pages_cover_every_run_once_newest_first(store):
    for number in range(7):
        await store.journal.create(new_run(f"r{number}"))
    seen, token = [], ""
    for _ in range(3):
        runs, token = await store.runs.page("t", ListRunsRequest(page_size=3, page_token=token))
        seen += [run.run_id for run in runs]
    assert (seen, token) == ([f"r{number}" for number in reversed(range(7))], "")
