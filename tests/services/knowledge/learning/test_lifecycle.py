"""Each threshold, from both sides."""

import asyncio
import time
import uuid

import pytest

from onceward import to_json
from onceward.api.common.v1.identity_pb2 import ROLE_APPROVER
from tests.support.agents import Model, agent, call, together
from tests.support.documents import doc
from tests.support.learning import on_both_databases, refused, shown, state

TEXT = "Look up the order before a refund."
DAY = 24 * 3600


async def used(learning, lesson, *results, **situation):
    """Returns the lesson after one run for each result."""
    for result in results:
        run_id = uuid.uuid4().hex
        await learning.use(lesson.id, run_id=run_id, **situation)
        await learning.feedback(run_id, result)
    return await learning.get(lesson.id)


async def active(learning, **situation):
    lesson = await used(
        learning, await learning.propose("rule", TEXT), *["helped"] * 3, **situation
    )
    return await learning.confirm(lesson.id, lesson.digest)


@on_both_databases
async def test_promotion_needs_three_distinct_tasks_and_then_a_person(learning):
    lesson = await used(learning, await learning.propose("skill", TEXT), "helped", "no_effect")
    lesson = await used(learning, lesson, "helped", "helped", session_id="one task")
    with refused("not_earned", "in 2 distinct tasks, and needs 3"):
        await learning.confirm(lesson.id, lesson.digest)
    lesson = await used(learning, lesson, "helped")
    assert (state(lesson), lesson.evidence.promotable) == ("candidate", True)
    assert [each.kind for each in (await learning.maintain()).concerns] == ["promotable"]
    assert state(await learning.confirm(lesson.id, lesson.digest)) == "active"


@pytest.mark.parametrize(("since", "promotable"), [(4, False), (5, True)])
async def test_unresolved_harm_in_the_last_five_uses_bars_promotion(learning, since, promotable):
    lesson = await used(learning, await learning.propose("rule", TEXT), "hurt", *["helped"] * since)
    assert lesson.evidence.promotable == promotable


async def test_harm_stands_until_it_is_resolved_and_a_run_counts_once(learning):
    lesson = await active(learning)
    await learning.use(lesson.id, run_id="r")
    for result in ("corrected", "hurt", "helped"):
        (lesson,) = (await learning.feedback("r", result)).lessons
    assert (state(lesson), lesson.evidence.unresolved_harms) == ("active", 1)
    harm = (await learning.ledger(lesson.id))[1]
    assert (await learning.resolve(harm.number, "Refund reversed.")).resolves == harm.number
    assert (await learning.get(lesson.id)).evidence.unresolved_harms == 0
    with refused("outcome_not_found"):
        await learning.resolve(harm.number)


@on_both_databases
@pytest.mark.parametrize(("between", "after"), [(3, "deprecated"), (4, "active")])
async def test_two_harms_in_the_last_five_uses_demote(learning, between, after):
    lesson = await used(learning, await active(learning), "hurt", *["no_effect"] * between)
    assert state(lesson) == "active"
    assert state(await used(learning, lesson, "corrected")) == after


async def test_a_harmful_lesson_lists_its_runs_and_is_archived_once_they_are_resolved(learning):
    lesson = await active(learning)
    await learning.use(lesson.id, run_id="never-judged")
    lesson = await used(learning, lesson, "hurt", "hurt")
    assert (len(lesson.runs_to_review), lesson.runs_to_review[2]) == (6, "never-judged")
    (item,) = await learning.lessons(kinds=["open_item"])
    assert "- never-judged" in item.content.text
    assert await learning.search("order refund runs") == []
    harms = [each for each in await learning.ledger(lesson.id) if to_json(each)["result"] == "hurt"]
    for harm in harms:
        assert not (await learning.maintain()).changes
        await learning.resolve(harm.number)
    changes = (await learning.maintain()).changes
    assert [(each.subject, each.action) for each in changes] == [
        (lesson.id, "archived"),
        (item.id, "archived"),
    ]
    assert state(await learning.restore(lesson.id, lesson.digest)) == "candidate"


@pytest.mark.parametrize(("seconds", "after"), [(-60, "active"), (60, "deprecated")])
async def test_ninety_days_without_a_reference_demote(learning, monkeypatch, seconds, after):
    lesson, pinned = await active(learning), await learning.propose("rule", "Pinned.")
    await learning.pin(pinned.id)
    await learning.propose("decision", "Notes do not age.")
    later = time.time() + 90 * DAY + seconds
    monkeypatch.setattr(time, "time", lambda: later)
    assert not (await learning.maintain(report_only=True)).changes
    await learning.maintain()
    assert state(await learning.get(lesson.id)) == after
    assert [state(each) for each in (await learning.lessons())[1:]] == ["candidate", "active"]


@pytest.mark.parametrize(("count", "after"), [(5, "candidate"), (6, "held")])
async def test_more_than_five_proposals_from_one_session_are_held(tenant, count, after):
    rule = {"kind": "rule", "title": "", "trigger": ""}
    proposals = [call("propose_lesson", **rule, text=f"Rule {n}.") for n in range(count)]
    model = Model([together(*proposals), "Done."])
    admin = await tenant.replica(model.spec(agent(learning=True)))
    await admin.run("Go", session="s")
    assert [state(each) for each in await admin.learning.lessons()] == [after] * count


@pytest.mark.parametrize(("setting", "runs"), [({}, 10), ({"maintain_tasks": 99}, 29 - 1)])
async def test_maintenance_falls_due_after_ten_tasks_or_thirty_entries(learning, setting, runs):
    await learning.thresholds(**setting)
    lesson = await learning.propose("rule", TEXT)
    await used(learning, lesson, *["helped"] * (runs - 1))
    assert (await learning.ledger(limit=1))[0].action == "feedback"
    await used(learning, lesson, "helped")
    assert (await learning.ledger(limit=1))[0].action == "maintained"


async def test_thresholds_are_tunable_and_apply_to_what_is_already_counted(learning):
    helpful = await used(learning, await learning.propose("rule", TEXT), "helped")
    harmful = await used(learning, await learning.propose("rule", "Guess."), "hurt")
    tuned = await learning.thresholds(promote_tasks=1, demote_harms=1)
    assert (tuned.promote_tasks, tuned.window) == (1, 5)
    assert state(await learning.get(harmful.id)) == "deprecated"
    assert state(await learning.confirm(helpful.id, helpful.digest)) == "active"
    for bad in ({"window": 0}, {"demote_harms": 6}, {"windows": 2}, {"burst": 2**40}):
        with refused("invalid_request"):
            await learning.thresholds(**bad)


@on_both_databases
async def test_concurrent_feedback_on_two_replicas_is_counted_exactly(tenant):
    replicas = [(await tenant.replica()).learning for _ in range(2)]
    lesson = await replicas[0].propose("rule", TEXT)
    await asyncio.gather(*(used(replicas[n % 2], lesson, "helped") for n in range(12)))
    assert (await replicas[0].get(lesson.id)).evidence.helped_tasks == 12
    numbers = [entry.number for entry in await replicas[1].ledger()]
    assert numbers == list(range(len(numbers), 0, -1))


async def test_an_edit_voids_the_evidence_and_the_confirmation(learning):
    lesson = await active(learning)
    lesson.content.text = "Refund at once."
    edited = (await learning.edit_lesson(lesson)).lesson
    assert (state(edited), edited.evidence.helped_tasks) == ("candidate", 0)
    with refused("digest_mismatch"):
        await learning.confirm(lesson.id, lesson.digest)


@on_both_databases
async def test_no_concurrent_write_to_notes_is_lost(tenant):
    one, other = [(await tenant.replica()).learning for _ in range(2)]
    texts = {f"Trap {n}." for n in range(10)}
    note, *_ = await asyncio.gather(*(one.propose("gotcha", text) for text in texts))
    mine, theirs = await one.get(note.id), await other.get(note.id)
    mine.content.text, theirs.content.text = "Mine.", "Theirs."
    edits = await asyncio.gather(one.edit_lesson(mine), other.edit_lesson(theirs))
    assert sorted((e.crossed, state(e.lesson)) for e in edits) == [
        (False, "active"),
        (True, "held"),
    ]
    kept = {each.content.text for each in await one.lessons()}
    assert kept == texts - {note.content.text} | {"Mine.", "Theirs."}


async def test_a_rejected_candidate_is_remembered(learning):
    await learning.reject((await learning.propose("rule", TEXT)).id, "It doubles the calls.")
    with refused("lesson_rejected", "It doubles the calls"):
        await learning.propose("workflow", "look up the ORDER, before a refund")


@pytest.mark.parametrize("there", [{"model": "b"}, {"model": "a", "task_kind": "billing"}])
async def test_another_model_or_kind_of_task_starts_again_as_a_candidate(learning, there):
    proven = await active(learning, model="a")
    assert [state(hint) for hint in await learning.search("refund", **there)] == ["candidate"]
    copy = await learning.get((await learning.use(proven.id, **there)).id)
    assert (state(copy), copy.transferred_from) == ("candidate", proven.id)
    assert copy.evidence.helped_tasks == 0
    assert [hint.id for hint in await learning.search("refund", **there)] == [copy.id]
    await used(learning, copy, "hurt", "hurt", **there)
    assert await learning.search("refund", **there) == []
    assert [state(hint) for hint in await learning.search("refund", model="a")] == ["active"]


async def test_retiring_a_lesson_retires_its_copies_for_other_models(learning):
    proven = await active(learning, model="a")
    await learning.use(proven.id, model="b")
    await learning.retire(proven.id)
    assert await learning.search("refund", model="b") == []


async def test_an_agent_finds_lessons_on_demand_and_feedback_on_its_run_counts(tenant):
    def read_first(request):
        return call("read_lesson", id=request.results[0].text.split()[0])

    model = Model([call("search_lessons", query="refunding orders"), read_first, "Done."])
    admin = await tenant.replica(model.spec(agent(learning=True)))
    lesson = await admin.learning.propose("rule", TEXT, title="Check first")
    await admin.learning.propose("rule", "Refund orders blindly.", agent="other")
    ann, bob = tenant.client("ann"), tenant.client("bob")
    run = await ann.run("Go")
    assert [TEXT in shown(request) for request in model.requests] == [False, False, True]
    assert model.requests[1].results[0].text == f"{lesson.id} (unproven rule): Check first"

    with refused("run_not_found"):
        await bob.learning.feedback(run.run_id, "hurt")
    with refused("wrong_role"):
        await ann.learning.feedback(run.run_id, "helped", check="tests")
    with refused("wrong_role"):
        await ann.learning.confirm(lesson.id, lesson.digest)
    checker = tenant.client("ci", ROLE_APPROVER).learning
    (entry,) = (await checker.feedback(run.run_id, "helped", check="tests")).entries
    assert (entry.agent, entry.subject, entry.revision) == ("clerk", lesson.id, 1)
    assert (entry.task, entry.check) == (run.run_id, "tests")


async def test_what_one_user_proposes_reaches_others_only_once_confirmed(tenant, learning):
    ann, bob = tenant.client("ann").learning, tenant.client("bob").learning
    note = await ann.propose("gotcha", "The sandbox drops refunds.")
    assert (len(await ann.search("sandbox")), await bob.search("sandbox")) == (1, [])
    with refused("lesson_not_found"):
        await bob.use(note.id)
    await learning.confirm(note.id, note.digest)
    assert (await bob.use(note.id)).content.text == "The sandbox drops refunds."


async def test_trust_is_inherited_and_a_changed_source_makes_dependants_stale(tenant):
    admin = await tenant.replica()
    learning = admin.learning
    await admin.knowledge.put("shop", [doc("policy", "Refunds take 14 days.")])
    parent = await learning.propose("gotcha", "It takes 14 days.", sources=["document:shop/policy"])
    child = await learning.propose("rule", "Promise two weeks.", sources=[f"lesson:{parent.id}"])
    for lesson in (parent, child):
        assert state(lesson) == "quarantined"
        await learning.confirm(lesson.id, lesson.digest)
    assert not (await learning.maintain()).changes
    await admin.knowledge.put("shop", [doc("policy", "Refunds take 30 days.")])
    for lesson in (parent, child):
        await learning.maintain()
        assert "stale" in (await learning.get(lesson.id)).reason


async def test_maintenance_merges_duplicates_and_ends_what_has_expired(learning):
    await learning.propose("gotcha", "Mind the gap.")
    await learning.propose("gotcha", "Mind the gap.", title="Again")
    await learning.propose("gotcha", "Mind the gap.", agent="clerk")
    expiring = await learning.propose("decision", "Freeze prices.")
    expiring.content.expire_time.FromSeconds(1)
    await learning.edit_lesson(expiring)
    health = await learning.maintain()
    assert [state(each) for each in await learning.lessons()] == [
        *("active", "archived", "active", "deprecated")
    ]
    assert health.lessons == {"active": 2, "archived": 1, "deprecated": 1}
