import asyncio
import json
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from string import ascii_lowercase
from uuid import UUID

import pytest
from pydantic import BaseModel, Field

from onceward import ToolContext, ToolError, WorkflowContext, tool, workflow
from onceward.api.provider.v1.message_pb2 import Media
from onceward.errors import InvalidArgument
from onceward.spec import Spec
from onceward.workflows import CallFailed, CallRefused, InvalidResult, RunFailed, StepFailed
from tests.support.agents import Model, agent, call, kinds, status


class Invoice(BaseModel):
    id: str
    amount: float


class Verdict(BaseModel):
    sound: bool


class Receipt(BaseModel):
    entry: str
    due: date


@pytest.fixture
def post():
    @tool(once_per="args.invoice")
    def post(invoice: str, amount: float) -> Receipt:
        if amount < 0:
            raise ToolError("The amount is negative.")
        post.made.append(invoice)
        return Receipt(entry=f"E-{invoice}", due=date(2030, 1, 2))

    post.made = []
    return post


async def test_a_whole_process_is_typed_from_end_to_end(anywhere, post):
    def due_date(days: int) -> date:
        return date(2030, 1, days)

    @workflow
    async def pay(ctx: WorkflowContext, invoice: Invoice) -> Receipt:
        verdict = await ctx.run("clerk", invoice, output=Verdict)
        receipt = await ctx.call(post, invoice.id, amount=invoice.amount)
        await ctx.sleep(0.01)
        assert (verdict.sound, await ctx.step(due_date, 2)) == (True, receipt.due)
        assert await ctx.ask("Go on?") == "123"
        return await ctx.signal("bank", output=Receipt)

    model = Model(["It looks fine.", '{"sound": true}'])
    async with anywhere(model.spec(), workflows=[pay]) as client:
        run = await client.run('{"id": "7", "amount": 5}', workflow="pay")
        assert (status(run), run.waiting[0].message) == ("suspended", "Go on?"), run.error
        await client.answer(run.waiting[0].id, "123")
        assert (await client.wait(run.run_id)).waiting[0].signal == "bank"
        await client.signal(run.run_id, "bank", Receipt(entry="B", due=date(2030, 1, 3)))
        run = await client.wait(run.run_id)
    assert (run.output, post.made) == ('{"entry":"B","due":"2030-01-03"}', ["7"])
    assert model.requests[0].texts == ['{"id":"7","amount":5.0}']


async def test_refusals_and_failures_raise_with_their_kind(anywhere, post):
    @workflow
    async def flow(ctx):
        attempts = [
            lambda: ctx.call(post, invoice="1", amount=-1),
            lambda: ctx.call("post", invoice="1", amount="much"),
            lambda: ctx.call("psot"),
            lambda: ctx.call(post, invoice="1", amount=1),
            lambda: ctx.call(post, invoice="1", amount=2),
            lambda: ctx.call(post, invoice="2", amount=500),
            lambda: ctx.run("nobody"),
            lambda: ctx.run("flow"),
            lambda: ctx.step(int, "x"),
            lambda: ctx.step(lambda: object()),
            lambda: ctx.signal("bank", output=Receipt),
        ]
        seen = []
        for attempt in attempts:
            try:
                seen.append((await attempt()).entry)
            except (CallRefused, CallFailed, RunFailed, StepFailed, InvalidResult) as error:
                seen.append(f"{type(error).__name__} {error.kind}")
        return ", ".join(seen)

    rules = [{"name": "post", "approval": "args.amount > 100"}]
    spec = Model().spec(workflows=[{"id": "flow", "type": "python", "tools": rules}])
    async with anywhere(spec, workflows=[flow]) as client:
        run = await client.run("", workflow="flow")
        await client.signal(run.run_id, "bank", {"entry": 1})
        await client.deny(run.waiting[0].id)
        run = await client.wait(run.run_id)
    assert run.output.split(", ") == [
        "CallFailed tool_failed",
        "CallRefused invalid_arguments",
        "CallRefused unknown_tool",
        "E-1",
        "CallRefused already_done",
        "CallRefused denied",
        "RunFailed unknown_agent",
        "RunFailed circular_agent_call",
        "StepFailed step_failed",
        "StepFailed invalid_result",
        "InvalidResult invalid_result",
    ]
    assert post.made == ["1"]


async def test_the_code_never_sees_an_unknown_outcome(anywhere):
    @tool
    def pay() -> str:
        raise ConnectionError

    @workflow
    async def flow(ctx):
        try:
            return await ctx.call(pay)
        except BaseException as error:
            return repr(error)

    async with anywhere(Spec(), workflows=[flow]) as client:
        run = await client.run("", workflow="flow")
        assert status(run) == "suspended"
        await client.resolve(run.waiting[0].id, "succeeded", "42")
        assert (await client.wait(run.run_id)).output == "42"


@pytest.mark.parametrize(
    ("returns", "slips", "text", "value"),
    [
        (Verdict, ["", "It was paid.", '{"sond": true}'], '{"sound": true}', Verdict(sound=True)),
        (str | None, [], "42", "42"),
    ],
)
async def test_a_person_cannot_give_a_result_that_the_code_cannot_read(
    anywhere, returns, slips, text, value
):
    @tool
    def pay() -> returns:
        raise ConnectionError

    @workflow
    async def flow(ctx):
        return repr(await ctx.call(pay))

    async with anywhere(Spec(), workflows=[flow]) as client:
        run = await client.run("", workflow="flow")
        for slip in slips:
            with pytest.raises(InvalidArgument, match=r"as a result of pay.*sound"):
                await client.resolve(run.waiting[0].id, "succeeded", slip)
        await client.resolve(run.waiting[0].id, "succeeded", text)
        assert (await client.wait(run.run_id)).output == repr(value)


async def test_a_run_that_failed_on_a_bad_signal_is_retried_on_code_that_skips_it(anywhere):
    tolerated = []

    @workflow
    async def flow(ctx):
        while True:
            with suppress(*tolerated):
                return await ctx.signal("bank", output=Verdict)

    async with anywhere(Spec(), workflows=[flow]) as client:
        run = await client.run("", workflow="flow")
        await client.signal(run.run_id, "bank", {"sond": True})
        assert (await client.wait(run.run_id)).error.kind == "invalid_result"
        tolerated.append(InvalidResult)
        await client.retry(run.run_id)
        await client.signal(run.run_id, "bank", {"sound": True})
        assert (await client.wait(run.run_id)).output == '{"sound":true}'


async def test_steps_time_and_ids_are_the_same_on_replay(anywhere):
    passes, reads = [], []

    async def read():
        reads.append(1)
        return len(reads)

    @workflow
    async def flow(ctx):
        passes.append((ctx.now(), ctx.uuid(), await ctx.step(read), ctx.now(), ctx.uuid()))
        await ctx.signal("go")

    async with anywhere(Spec(), workflows=[flow]) as client:
        run = await client.run("", workflow="flow")
        await client.signal(run.run_id, "go")
        assert (await client.wait(run.run_id)).output == "null"
        await client.run("", workflow="flow")
    first, replayed, other = passes
    assert (first, len(reads)) == (replayed, 2)
    assert first[0] < first[3] <= datetime.now(UTC)
    assert len({first[1], first[4], other[1]}) == 3
    assert isinstance(first[1], UUID)


async def test_a_workflow_at_work_is_not_replayed(embedded):
    starts = []

    @tool(effect="read")
    async def double(n: int) -> int:
        return 2 * n

    @workflow
    async def flow(ctx, count: int) -> int:
        starts.append(1)
        total = sum([await ctx.step(abs, -n) + await ctx.call(double, n) for n in range(count)])
        return total + sum(await asyncio.gather(*(ctx.call(double, n) for n in range(200))))

    async with embedded(workflows=[flow]) as client:
        run = await client.run("20", workflow="flow")
        events = kinds(await client.events(run.run_id))
    assert (run.output, starts) == (str(3 * 190 + 199 * 200), [1])
    assert events.count("step_finished") == 20


async def test_it_can_be_a_step_a_tool_and_a_child(embedded):
    @workflow
    async def shout(ctx, text: str) -> str:
        """Shouts."""
        return await ctx.step(str.upper, text)

    @workflow
    async def outer(ctx, text: str) -> list[str]:
        return [await ctx.run(shout, text), await shout(ctx, "b"), await ctx.run("chain", "c")]

    model = Model([call("shout", input="d"), lambda request: request.results[0].text])
    chain = {"id": "chain", "type": "sequential", "steps": [{"ref": "shout"}, {"ref": "clerk"}]}
    spec = model.spec(agent(tools=[{"workflow": "shout"}]), workflows=[chain])
    async with embedded(spec, workflows=[shout, outer]) as client:
        assert (await client.run("a", workflow="outer")).output == '["A","B","D"]'
    assert model.requests[0].setup.tools[0].description == "Shouts."


async def test_bytes_sets_and_data_that_refers_to_itself_are_no_trouble(embedded):
    @tool(effect="read")
    def stamp(tags: set[str]) -> bytes:
        return b"\xff" * len(tags)

    def mirror(data: bytes, loop: list) -> bytes:
        return data[::-1]

    @workflow
    async def flow(ctx):
        (loop := []).extend([loop, loop])
        return (await ctx.step(mirror, b"\0" + await ctx.call(stamp, {"b", "a"}), loop)).hex()

    async with embedded(workflows=[flow]) as client:
        assert (await client.run("", workflow="flow")).output == "ffff00"
        assert (await client.calls())[0].request.arguments == b'{"tags":["a","b"]}'


async def test_a_set_inside_a_model_is_written_in_one_order(embedded):
    """Or the call would have other arguments when another process replays it."""

    @dataclass
    class Line:
        tags: set[str]

    class Order(BaseModel):
        lines: dict[str, list[Line]] = Field(alias="Lines")

    @tool(effect="read")
    def count(order: Order) -> int:
        return len(order.lines["a"][0].tags)

    @workflow
    async def flow(ctx):
        return await ctx.call(count, Order(Lines={"a": [Line(set(ascii_lowercase))]}))

    async with embedded(workflows=[flow]) as client:
        assert (await client.run("", workflow="flow")).output == "26"
        order = json.loads((await client.calls())[0].request.arguments)["order"]
        assert order == {"Lines": {"a": [{"tags": list(ascii_lowercase)}]}}


async def test_attached_files_are_refused_and_not_dropped(embedded):
    @workflow
    async def flow(ctx, text: str):
        return text

    scan = Media(media_type="application/pdf", data=b"%PDF-1.7")
    async with embedded(workflows=[flow]) as client:
        with pytest.raises(InvalidArgument, match="takes only text"):
            await client.run("Pay this", workflow="flow", media=[scan])


async def test_a_tool_may_take_its_context_first_and_call_another_tool(embedded):
    @tool
    def note(text: str) -> str:
        return text

    @tool
    def sign(context: ToolContext, text: str) -> str:
        return note(f"{text} {context.run_id}")

    @workflow
    async def flow(ctx):
        return await ctx.call(sign, "by")

    async with embedded(workflows=[flow], tools=[sign]) as client:
        assert (await client.run("", workflow="flow", run_id="r")).output == "by r"
