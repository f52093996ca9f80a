import asyncio

import pytest

from onceward import ToolContext, ToolError, tool
from onceward.api.provider.v1.completion_pb2 import Delta
from tests.support.agents import Model, agent, call, status, together
from tests.support.waiting import eventually


async def test_every_call_gets_a_truthful_result_and_the_session_goes_on(anywhere):
    started = []

    def hanging(effect):
        async def hang() -> None:
            started.append(effect)
            await asyncio.Future()

        return tool(name=effect, effect=effect)(hang)

    @tool
    def careful(context: ToolContext) -> None:
        started.append("careful")
        context.cancelled.wait(60)
        raise ToolError("Rolled back.")

    tools = [hanging("read"), hanging("idempotent"), hanging("write"), careful]
    names = ["read", "idempotent", "write", "careful", "gated"]
    gated = tool(name="gated", approval="required")(lambda: None)
    model = Model([together(*map(call, names)), "Stopped, then."])
    async with anywhere(model.spec(agent(tools=names)), tools=[*tools, gated]) as client:
        run = await client.start("go", session="s")
        await eventually(lambda: len(started) == 4, "the tools to start")
        run = await client.cancel(run.run_id, "Changed my mind.")
        assert (status(run), run.error.message) == ("cancelled", "Changed my mind.")
        ends = [status(each) for each in await client.calls()]
        assert ends == ["cancelled", "unknown", "unknown", "failed", "cancelled"]
        assert await client.waiting() == []
        assert (await client.run("next", session="s")).output == "Stopped, then."
    acted = ["may have taken effect" in result.text for result in model.requests[1].results]
    assert acted == [False, True, True, False, False]


async def test_the_partial_text_is_kept_and_marked_interrupted(anywhere):
    closed = asyncio.Event()

    async def ramble(request):
        for number in range(20):
            request.on_delta(Delta(text=f"{number} "))
        try:
            await asyncio.Future()
        finally:
            closed.set()

    model, text = Model([ramble, "done"]), "".join(f"{number} " for number in range(20))
    async with anywhere(model.spec()) as client:
        run = await client.start("go", session="s")
        async for step in client.watch(run.run_id):
            if step.delta.text.endswith("19 "):
                assert (await client.cancel(run.run_id)).output == text
        await client.run("next", session="s")
    assert closed.is_set()
    assert model.requests[1].texts == ["go", text, "next"]
    assert model.requests[1].history[1].interrupted


async def test_a_suspended_run_is_cancelled_without_its_spec_and_an_ended_one_stays_as_it_is(
    embedded,
):
    gated = tool(name="gated", approval="required")(lambda: pytest.fail("It ran."))
    spec = Model([call("gated")], quick=["done"]).spec(agent(tools=["gated"]), agent("quick"))
    async with embedded(spec, tools=[gated]) as client:
        runs = [await client.run("go", agent=name) for name in ("clerk", "quick")]
    async with embedded() as client:
        assert [status(await client.cancel(run.run_id)) for run in runs] == [
            "cancelled",
            "completed",
        ]


async def test_closing_lets_a_write_finish_and_the_run_goes_on_later(anywhere):
    began, made = asyncio.Event(), []

    @tool
    async def charge() -> None:
        began.set()
        await asyncio.sleep(0.2)
        made.append(1)

    model = Model([call("charge"), "done"])
    async with anywhere(model.spec(agent(tools=["charge"])), tools=[charge]) as client:
        await client.start("go", run_id="r")
        await began.wait()
    assert len(model.requests) == 1
    async with anywhere(model.spec(agent(tools=["charge"])), tools=[charge]) as client:
        assert (await client.resume("r")).output == "done"
        assert not any(event.run_claimed.recovered for event in await client.events("r"))
    assert made == [1]
