import pytest

from onceward import tool
from onceward.errors import FailedPrecondition, PermissionDenied
from tests.support.agents import Model, agent, call, status


def last_result(request):
    return request.results[-1].text


async def test_a_childs_approval_survives_a_restart_and_the_parent_gets_its_result(anywhere):
    refund = tool(name="refund", approval="required")(lambda: "refunded")
    model = Model(
        [call("helper", input="Refund 7."), last_result], helper=[call("refund"), last_result]
    )
    spec = model.spec(agent(tools=[{"agent": "helper"}]), agent("helper", tools=["refund"]))
    async with anywhere(spec, tools=[refund]) as client:
        run = await client.run("go", agent="clerk", run_id="r")
        assert (status(run), run.waiting[0].run_id) == ("suspended", "r~1.0")
        assert [each.run_id for each in await client.runs(status="suspended")] == ["r"]
    async with anywhere(spec, tools=[refund]) as client:
        await client.approve(run.waiting[0].id)
        assert (await client.resume("r")).output == "refunded"
    assert model.asked("helper")[0].texts == ["Refund 7."]
    assert len(model.requests) == 4


@pytest.mark.parametrize(
    "asking", ["__ask_user__: Which order?", call("ask_user", question="Which order?")]
)
async def test_a_question_from_any_depth_resumes_where_it_stood(anywhere, asking):
    def answered(request):
        return " ".join([request.texts[0], *(r.text for r in request.results), *request.texts[2:]])

    model = Model([call("steps", input="Refund"), last_result], helper=[asking, answered])
    steps = {"id": "steps", "type": "sequential", "steps": [{"ref": "helper"}]}
    spec = model.spec(
        agent(tools=[{"workflow": "steps"}]), agent("helper", ask_user=True), workflows=[steps]
    )
    async with anywhere(spec) as client:
        (question,) = (await client.run("go", agent="clerk", run_id="r")).waiting
        assert question.message == "Which order?"
        with pytest.raises(PermissionDenied):
            await client.as_user("someone").answer(question.id, "8")
        await client.answer(question.id, "7")
        assert (await client.wait("r")).output == "Refund 7"


@pytest.mark.parametrize(
    ("root", "use", "told"),
    [
        ({}, {}, "bottom"),
        ({}, {"disallow_sub_agent_calls": True}, "may not call other agents"),
        ({}, {"disallowed_agent_ids": ["c"]}, "'c' may not be run here"),
        ({"max_depth": 2}, {}, "nested as deeply as is allowed"),
    ],
)
async def test_limits_on_delegation_bind_all_descendants(embedded, root, use, told):
    model = Model(
        [call("a"), last_result],
        a=[call("b"), last_result],
        b=[call("c"), last_result],
        c=["bottom"],
    )
    agents = [agent("a", tools=[{"agent": "b"}]), agent("b", tools=[{"agent": "c"}]), agent("c")]
    async with embedded(
        model.spec(agent(tools=[{"agent": "a", **use}], **root), *agents)
    ) as client:
        assert told in (await client.run("go", agent="clerk")).output
    assert bool(model.asked("c")) == (told == "bottom")


async def test_a_fork_reuses_recorded_results_and_repeats_no_effect(anywhere):
    made = []

    @tool
    async def pay(bill: int) -> str:
        made.append(bill)
        return f"paid {bill}"

    model = Model([call("pay", bill=1), call("pay", bill=2), "done"])
    async with anywhere(model.spec(agent(tools=["pay"])), tools=[pay]) as client:
        await client.run("go", run_id="r")
        await client.fork("r", 1, run_id="early", input="Think again.")
        (item,) = (await client.wait("early")).waiting
        assert (item.arguments, model.requests[-1].texts) == (
            b'{"bill": 2}',
            ["go", "Think again."],
        )
        assert model.requests[-1].results[0].text == "paid 1"

        for turns in (2, 3):
            assert (await client.wait((await client.fork("r", turns)).run_id)).output == "done"
        assert (
            status(await client.fork("r", 1, run_id="early", input="Think again.")) == "suspended"
        )
        with pytest.raises(FailedPrecondition, match="3 finished turns"):
            await client.fork("r", 4)
    assert made == [1, 2]


async def test_a_fork_asks_before_repeating_a_write_of_the_turns_that_it_kept(embedded):
    pay = tool(name="pay")(lambda: "paid")
    model = Model([call("pay"), "done", call("pay"), "done twice"])
    async with embedded(model.spec(agent(tools=["pay"])), tools=[pay]) as client:
        await client.run("go", run_id="r")
        await client.fork("r", 2, input="Are you sure?", run_id="fork")
        assert [item.tool for item in (await client.wait("fork")).waiting] == ["pay"]
