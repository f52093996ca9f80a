import asyncio

import pytest

from onceward import tool
from onceward.errors import Conflict, FailedPrecondition, InvalidArgument
from tests.support.agents import Model, agent, call, status, together
from tests.support.waiting import eventually

GATED = {"name": "refund", "approval": "required"}


@pytest.fixture
def refund():
    @tool
    async def refund(amount: float | None = None) -> str:
        refund.made.append(amount)
        return "refunded"

    refund.made = []
    return refund


async def test_each_decision_binds_to_one_call(anywhere, refund):
    model = Model([together(call("refund", amount=1), call("refund", amount=2)), "done"])
    async with anywhere(model.spec(agent(tools=[GATED])), tools=[refund]) as client:
        run = await client.run("go")
        first, second = run.waiting
        assert (status(run), first.arguments, refund.made) == ("suspended", b'{"amount": 1}', [])
        assert [status(each) for each in await client.calls()] == ["waiting"] * 2

        await client.deny(second.id, "Too much.")
        assert list((await client.wait(run.run_id)).waiting) == [first]
        approved = await client.as_user("boss").approve(first.id, "Fine.")
        assert (await client.wait(run.run_id)).output == "done"
    assert (approved.decision.decider, approved.decision.text) == ("boss", "Fine.")
    assert (refund.made, len(model.requests)) == ([1], 2)
    assert "denied. Reason: Too much." in model.requests[1].results[1].text


async def test_an_approval_does_not_cover_the_same_call_again(embedded, refund):
    model = Model([call("refund", amount=1)] * 2)
    async with embedded(model.spec(agent(tools=[GATED])), tools=[refund]) as client:
        run = await client.run("go")
        await client.approve(run.waiting[0].id)
        again = await client.wait(run.run_id)
    assert (status(again), refund.made) == ("suspended", [1])
    assert again.waiting[0].id != run.waiting[0].id


async def test_a_decision_is_made_once(anywhere, refund):
    async with anywhere(
        Model([call("refund"), "done"]).spec(agent(tools=[GATED])), tools=[refund]
    ) as client:
        (item,) = (await client.run("go")).waiting
        with pytest.raises(InvalidArgument, match="approve or deny"):
            await client.resolve(item.id, "retry")
        with pytest.raises(FailedPrecondition, match="other arguments"):
            await client.approve(item.id, digest="0" * 64)
        await asyncio.gather(*(client.approve(item.id, digest=item.digest) for _ in range(5)))
        with pytest.raises(Conflict, match="approved by default"):
            await client.deny(item.id)
        await client.wait(item.run_id)
        await client.approve(item.id)
    assert len(refund.made) == 1


@pytest.mark.parametrize(
    ("arguments", "asks"), [({"amount": 100}, False), ({"amount": 100.5}, True), ({}, True)]
)
async def test_a_condition_asks_when_it_holds_or_cannot_be_evaluated(
    embedded, refund, arguments, asks
):
    spec = Model([call("refund", **arguments), "done"]).spec(
        agent(tools=[GATED | {"approval": "args.amount > 100"}])
    )
    async with embedded(spec, tools=[refund]) as client:
        assert bool((await client.run("go")).waiting) == asks != bool(refund.made)


async def test_an_approval_lapses_by_itself(anywhere, refund):
    model = Model([call("refund"), "done"])
    async with anywhere(
        model.spec(agent(tools=[GATED | {"approval": {"expires_after": 0.3}}])), tools=[refund]
    ) as client:
        await client.start("go", run_id="r")
        steps = [step async for step in client.watch("r", follow=True)]
        (opened,) = [
            s.event.waiting_opened.item for s in steps if s.event.HasField("waiting_opened")
        ]
        with pytest.raises(Conflict, match="expired"):
            await client.approve(opened.id)
    assert (steps[-1].run.output, refund.made) == ("done", [])
    assert "in time" in model.requests[1].results[0].text


async def test_embedded_a_decision_is_only_recorded(embedded, refund):
    spec = Model([call("refund"), "done"]).spec(agent(tools=[GATED]))
    async with embedded(spec, tools=[refund]) as client:
        (item,) = (await client.run("go", run_id="r")).waiting
    async with embedded(spec, tools=[refund]) as client:
        await client.approve(item.id)
        await client.run("another")
        assert (status(await client.get("r")), refund.made) == ("queued", [])
        assert (await client.run("go", run_id="r")).output == "done"


async def test_a_run_ends_on_the_definition_that_it_began_with(anywhere, refund):
    model = Model([call("refund"), "done"])
    async with anywhere(
        model.spec(agent(tools=[GATED], system_prompt="old")), tools=[refund]
    ) as client:
        (item,) = (await client.run("go")).waiting

    @tool(name="refund", description="New wording.")
    async def reworded(amount: float | None = None) -> str:
        return "new code"

    async with anywhere(
        model.spec(agent(tools=[GATED], system_prompt="new")), tools=[reworded]
    ) as client:
        await client.approve(item.id)
        await client.resume(item.run_id)
    assert model.requests[1].setup == model.requests[0].setup
    assert model.requests[1].results[0].text == "new code"


async def test_a_run_whose_tool_changed_waits_for_an_executor_that_has_the_old_one(
    anywhere, refund
):
    spec = Model([call("refund"), "done"]).spec(agent(tools=[GATED]))
    async with anywhere(spec, tools=[refund]) as client:
        (item,) = (await client.run("go", run_id="r")).waiting

    @tool(name="refund")
    async def in_cents(cents: int = 0) -> str:
        raise AssertionError

    async with anywhere(spec, tools=[in_cents]) as client:
        await client.approve(item.id)
        (lack,) = (await client.resume("r")).waiting
        assert "missing or changed: refund" in lack.message
        assert await client.waiting(kind="incompatible") == [lack]
    async with anywhere(spec, tools=[refund]) as client:
        assert (await client.run("go", run_id="r")).output == "done"
        assert await client.waiting() == []


@pytest.mark.parametrize(("now", "outcome"), [([GATED], "waiting"), ([], "rejected")])
async def test_a_tightened_policy_binds_a_run_under_way(anywhere, refund, now, outcome):
    published = asyncio.Event()

    async def after_publishing(_):
        await published.wait()
        return call("refund")

    model = Model(desk=[after_publishing, "done"])
    async with anywhere(model.spec(), tools=[refund]) as client:
        await client.publish("desk", str({"agents": [agent("desk", tools=["refund"])]}))
        run = await client.start("go", agent="desk")
        await eventually(lambda: model.requests, "the model call")
        await client.publish("desk", str({"agents": [agent("desk", tools=now)]}))
        published.set()
        await client.wait(run.run_id)
        assert [status(each) for each in await client.calls()] == [outcome]
    assert refund.made == []


async def test_a_published_spec_cannot_take_an_id_that_is_in_use(embedded):
    async with embedded(Model(desk=["hello"]).spec()) as client:
        with pytest.raises(Conflict, match="operator's spec"):
            await client.publish("mine", str({"agents": [agent()]}))
        await client.publish("mine", str({"agents": [agent("desk")]}))
    async with embedded(Model(desk=["hello"]).spec()) as client:
        assert [each.target.agent for each in await client.targets()] == ["clerk", "desk"]
        assert (await client.run("go", agent="desk")).output == "hello"
