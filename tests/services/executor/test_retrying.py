"""A failed run is carried on from its journal, and repeats no effect."""

import asyncio
import json

import pytest

from onceward import Abort, Callback, ToolError, WorkflowContext, to_json, tool, workflow
from onceward.api.executor.v1.requests_pb2 import RetryRunRequest, RetryRunResponse
from onceward.errors import FailedPrecondition, NotFound
from onceward.tools.base import ReportedError
from onceward_plugins.sql import open_database
from onceward_plugins.sql.runs import restores
from tests.support.agents import Model, agent, call, kinds, status, together
from tests.support.waiting import eventually

UNPAID = {"error": {"kind": "billing"}}


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @tool
    def pay(invoice: str) -> str:
        paid.append(invoice)
        return "Paid."

    return pay


def failing(times, then):
    replies = [then, *[UNPAID] * times]
    return lambda _: replies.pop() if len(replies) > 1 else then


async def test_an_agent_goes_on_after_its_last_result(anywhere, pay, paid):
    model = Model([call("pay", invoice="A"), failing(2, "Done."), "Hello again."])
    async with anywhere(model.spec(agent(tools=["pay"])), tools=[pay]) as client:
        assert status(await client.run("Pay.", run_id="r", session="s")) == "failed"
        assert (await client.retry("r")).error.kind == "billing"

        run = await client.retry("r")

        assert (run.output, run.retries, run.HasField("error"), paid) == ("Done.", 2, False, ["A"])
        assert [status(each) for each in await client.runs()] == ["completed"]
        events = await client.events("r")
        assert [each.sequence for each in events] == list(range(1, len(events) + 1))
        await client.run("Hello.", session="s")
        assert model.requests[-1].texts == ["Pay.", "Done.", "Hello."]
        assert (await client.wait((await client.fork("r", 2)).run_id)).output == "Done."


WORKFLOWS = {
    "sequential": {"type": "sequential", "steps": [{"ref": "payer"}, {"ref": "clerk"}]},
    "parallel": {"type": "parallel", "steps": [{"ref": "payer"}, {"ref": "clerk"}]},
    "nested": {"type": "sequential", "steps": [{"ref": "payer"}, {"ref": "inner"}]},
    "dag": {
        "type": "workflow",
        "tasks": [
            {"id": "a", "agent": "payer", "prompt": "Pay."},
            {"id": "b", "agent": "clerk", "prompt": "Go.", "dependencies": ["a"]},
        ],
    },
}


@pytest.mark.parametrize("kind", WORKFLOWS)
async def test_a_workflow_retries_only_the_steps_that_failed(embedded, pay, paid, kind):
    model = Model(
        [call("pay", invoice="B"), failing(2, "Done.")], payer=[call("pay", invoice="A"), "Paid."]
    )
    inner = {"id": "inner", "type": "parallel", "steps": [{"ref": "clerk"}]}
    agents = agent(tools=["pay"]), agent("payer", tools=["pay"])
    spec = model.spec(*agents, workflows=[{"id": "w", **WORKFLOWS[kind]}, inner])
    async with embedded(spec, tools=[pay]) as client:
        assert status(await client.run("Go.", workflow="w", run_id="r")) == "failed"
        with pytest.raises(FailedPrecondition, match="part of run r"):
            await client.retry("r~2")
        assert status(await client.retry("r")) == "failed"
    async with embedded(spec, tools=[pay]) as client:
        run = await client.retry("r")
    assert (run.output, sorted(paid), len(model.asked("payer"))) == ("Done.", ["A", "B"], 2)
    assert (run.spend.tool_calls, run.iterations) == (2, 4)


async def test_a_stopped_sibling_asks_again_and_its_unknown_write_is_not_resent(
    embedded, pay, paid
):
    sent, go = [], asyncio.Event()

    @tool(once_per="'the-wire'")
    def wire() -> str:
        sent.append(1)
        raise ConnectionError

    async def clerk(_):
        return "Done." if go.is_set() else await go.wait() and UNPAID

    model = Model(clerk, payer=[together(call("wire"), call("pay", invoice="A")), "Paid."])
    payer = agent("payer", tools=["wire", {"name": "pay", "approval": "required"}])
    tasks = [{"id": name, "agent": name, "prompt": "Go."} for name in ("payer", "clerk")]
    spec = model.spec(agent(), payer, workflows=[{"id": "w", "type": "workflow", "tasks": tasks}])
    async with embedded(spec, tools=[pay, wire]) as client:
        await client.start("Go.", workflow="w", run_id="r")

        async def both_wait():
            return len(await client.waiting()) == 2 and model.asked("clerk")

        await eventually(both_wait, "the payer to wait")
        go.set()
        assert status(await client.wait("r")) == "failed"
        assert [status(each) for each in await client.calls()] == ["unknown", "cancelled"]

        items = {to_json(each)["kind"]: each for each in (await client.retry("r")).waiting}

        await client.approve(items["approval"].id)
        await client.resolve(items["reconciliation"].id, "succeeded")
        assert status(await client.wait("r")) == "completed"
    assert (sent, paid) == ([1], ["A"])


@pytest.mark.parametrize("failing_part", ["call", "step", "run"])
async def test_a_python_workflow_goes_on_with_all_its_branches(embedded, pay, paid, failing_part):
    broken = {failing_part}

    def check(part):
        if part in broken:
            raise ToolError("Closed.")
        return part

    @tool
    def book() -> str:
        paid.append(check("call"))
        return "Booked."

    @workflow
    async def flow(ctx: WorkflowContext) -> str:
        async def work():
            try:
                await ctx.call("book")
                await ctx.step(check, "step")
                return await ctx.run("clerk", "Go.")
            finally:
                await ctx.step(str, "tidy")

        await ctx.call("pay", invoice="A")
        return (await asyncio.gather(ctx.signal("bank"), work()))[1]

    spec = Model(lambda _: UNPAID if "run" in broken else "Done.").spec()
    async with embedded(spec, tools=[pay, book], workflows=[flow]) as client:
        assert status(await client.run("", workflow="flow", run_id="r")) == "failed"
        broken.clear()
        (item,) = (await client.retry("r")).waiting
        await client.signal("r", item.signal)
        assert ((await client.wait("r")).output, paid) == ("Done.", ["A", "call"])


@pytest.mark.parametrize("first", ["refused", "unknown"])
async def test_a_direct_call_is_sent_again_only_if_it_had_no_effect(embedded, first):
    sent = []

    @tool(once_per="'the-wire'")
    def wire() -> str:
        sent.append(1)
        if len(sent) == 1:
            raise ToolError("Closed.") if first == "refused" else ReportedError("Oops.")
        return "Sent."

    async with embedded(Model().spec(agent(tools=["wire"])), tools=[wire]) as client:
        await client.tools.invoke("wire", {}, invocation_id="r")
        assert status(await client.get("r")) == "failed"
        run = await client.retry("r")
    expected = ("completed", 2) if first == "refused" else ("suspended", 1)
    assert (status(run), len(sent)) == expected


async def test_a_callback_that_aborted_is_asked_again(embedded, pay, paid):
    verdicts = [None, Abort("Not now.")]
    gate = type("Gate", (Callback,), {"on_tool_call": lambda *_: verdicts.pop()})()
    spec = Model([call("pay", invoice="A"), "Done."]).spec(
        agent(tools=["pay"], callbacks=[{"name": "gate"}])
    )
    async with embedded(spec, tools=[pay], callbacks={"gate": gate}) as client:
        assert (await client.run("Pay.", run_id="r")).error.kind == "callback_abort"
        assert ((await client.retry("r")).output, paid) == ("Done.", ["A"])


async def test_what_cannot_be_retried_and_a_repeated_request(anywhere):
    async with anywhere(
        Model(lambda _: UNPAID, brief=["Hi."]).spec(agent(), agent("brief"))
    ) as client:
        await client.run("Go.", agent="brief", run_id="done")
        for run_id in "first", "second":
            await client.run("Go.", agent="clerk", run_id=run_id, session="s")
        for run_id, problem in ("done", "has not failed"), ("first", "gone on with run second"):
            with pytest.raises(FailedPrecondition, match=problem):
                await client.retry(run_id)
        with pytest.raises(NotFound):
            await client.retry("none")

        for _ in range(2):
            request = RetryRunRequest(run_id="second", request_id="once")
            await client.transport.call(request, RetryRunResponse)
            await client.wait("second")
        assert kinds(await client.events("second")).count("run_retried") == 1


async def test_a_run_retried_after_a_restore_has_its_writes_checked(embedded, pay, paid):
    spec = Model([failing(1, call("pay", invoice="A")), "Done."]).spec(agent(tools=["pay"]))
    async with embedded(spec, tools=[pay]) as client:
        await client.run("Pay.", run_id="r")
        database = open_database(embedded.keywords["database_url"])
        await database.write(restores.mark)
        await database.close()
        (item,) = (await client.retry("r")).waiting
    assert (to_json(item)["kind"], paid) == ("reconciliation", [])


def test_the_command_goes_on_with_the_mended_provider(shell, tmp_path):
    def write_spec(*replies):
        providers = {"fake": {"driver": "scripted", "replies": [call("missing"), *replies]}}
        (tmp_path / "agents.json").write_text(
            json.dumps({"providers": providers, "agents": [agent()]})
        )

    write_spec(UNPAID)
    assert shell("run", "agents.json", "Go.", "--run-id", "r").code == 1
    write_spec("Done.")
    retried = shell("runs", "retry", "r")
    assert (retried.code, retried.out.strip()) == (0, "Done.")
    assert "has not failed" in shell("runs", "retry", "r").err


async def test_a_run_that_ended_unwatched_is_not_remembered_past_its_retry(anywhere):
    async def has_failed():
        return [status(each) for each in await client.runs()] == ["failed"]

    async with anywhere(Model([failing(1, "Done.")]).spec()) as client:
        await client.start("Hello.", run_id="r")
        await eventually(has_failed, "the failure")
        assert (await client.retry("r")).output == (await client.get("r")).output == "Done."
