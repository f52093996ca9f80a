"""A mistake in a workflow's code is explained, and harms no other run."""

import asyncio
import sys
import threading
import time
from contextlib import suppress

import pytest

from onceward import tool, workflow
from onceward.errors import InvalidArgument
from onceward.secrets import read_secret
from onceward.spec import Spec, SpecError
from onceward.workflows import StepFailed
from onceward_services.executor.programs.python import instance
from tests.support.agents import status
from tests.support.waiting import eventually


async def exits(ctx):
    sys.exit(3)


async def exits_in_a_task(ctx):
    await asyncio.wait([asyncio.create_task(exits(ctx))])


async def raises(ctx):
    return {}["missing"]


async def spins(ctx):
    while True:
        pass


async def yields_to_nobody(ctx):
    while True:
        await asyncio.sleep(0)


async def blocks(ctx):
    time.sleep(1)


async def uses_a_thread(ctx):
    try:
        await asyncio.to_thread(int)
    except Exception:
        return "hidden"


async def uses_the_network(ctx):
    await asyncio.open_connection("127.0.0.1", 1)


async def waits_for_nothing(ctx):
    await asyncio.Event().wait()


async def returns_no_json(ctx):
    return object()


async def returns_another_type(ctx) -> int:
    return "many"


async def takes_a_number(ctx, amount: int):
    return amount


async def passes_no_json(ctx):
    await ctx.call("pay", to=object())


async def uses_ctx_in_a_step(ctx):
    await ctx.step(ctx.sleep, 1)


async def exits_in_a_step(ctx):
    await ctx.step(sys.exit)


@tool
def send() -> None:
    raise AssertionError


async def writes_directly(ctx):
    send()


async def writes_in_a_step(ctx):
    await ctx.step(lambda: send())


async def goes_on_for_ever(ctx):
    while True:
        await ctx.step(int)


MISTAKES = {
    exits: ("workflow_error", "SystemExit: 3 (at test_mistakes.py:"),
    exits_in_a_task: ("workflow_error", "SystemExit: 3"),
    raises: ("workflow_error", "KeyError: 'missing' (at test_mistakes.py:"),
    spins: ("workflow_stalled", "without waiting for `ctx` (at test_mistakes.py:"),
    yields_to_nobody: ("workflow_stalled", "without waiting"),
    blocks: ("workflow_stalled", "(at test_mistakes.py:"),
    uses_a_thread: ("outside_workflow", "uses a thread"),
    uses_the_network: ("outside_workflow", "uses the network"),
    waits_for_nothing: ("outside_workflow", "can bring (at test_mistakes.py:"),
    returns_no_json: ("invalid_result", "cannot be kept"),
    returns_another_type: ("invalid_result", "valid integer"),
    takes_a_number: ("invalid_input", "must be JSON for int"),
    passes_no_json: ("workflow_error", "arguments of pay cannot be written as JSON"),
    uses_ctx_in_a_step: ("step_failed", "only in its own workflow"),
    exits_in_a_step: ("step_failed", "SystemExit"),
    writes_directly: ("outside_workflow", "Use `await ctx.call(send, ...)`. (at test_mistakes.py:"),
    writes_in_a_step: ("step_failed", "calls the tool send directly"),
    goes_on_for_ever: ("workflow_too_long", "child workflow"),
}


async def test_each_is_explained_and_the_executor_goes_on(embedded, monkeypatch):
    monkeypatch.setattr(instance, "MAX_WORKFLOW_OPERATIONS", 20)
    entries = [
        {"id": each.__name__, "type": "python", "stall_timeout": 0.3}
        for each, (kind, _) in MISTAKES.items()
        if kind == "workflow_stalled"
    ]
    spec = Spec.model_validate({"workflows": entries})
    async with embedded(spec, workflows=[*map(workflow, MISTAKES)]) as client:
        for mistake, (kind, words) in MISTAKES.items():
            error = (await client.run("x", workflow=mistake.__name__)).error
            assert (error.kind, words in error.message) == (kind, True), error.message

        def is_spinning():
            frames = sys._current_frames().values()
            return any(each.f_code.co_name in ("spins", "run_until_idle") for each in frames)

        await eventually(lambda: not is_spinning(), "the stalled code to be stopped")


async def test_other_runs_are_served_while_one_is_stuck(embedded):
    entered, release = threading.Event(), threading.Event()

    @workflow
    async def stuck(ctx):
        entered.set()
        release.wait()

    @workflow
    async def quick(ctx):
        return await ctx.step(abs, -1)

    async with embedded(workflows=[stuck, quick]) as client:
        first = await client.start("", workflow="stuck")
        await eventually(entered.is_set, "it to block")
        assert (await client.run("", workflow="quick")).output == "1"
        release.set()
        assert status(await client.wait(first.run_id)) == "completed"


@pytest.fixture
def pay():
    @tool(repeatable=True)
    def pay(amount: int, note: str = "") -> int:
        pay.made.append(amount)
        return amount

    pay.made = []
    return pay


async def original(ctx):
    await ctx.step(abs, -1)
    await ctx.call("pay", amount=1, note="a")
    await ctx.signal("go")
    await ctx.call("pay", amount=2)


async def other_arguments(ctx):
    await ctx.step(abs, -1)
    await ctx.call("pay", amount=5, note="a")


async def other_step(ctx):
    await ctx.step(abs, -2)


async def a_call_added(ctx):
    await ctx.call("pay", amount=9)
    await original(ctx)


async def ends_early(ctx):
    await ctx.step(abs, -1)


async def raises_early(ctx):
    raise ValueError("a new bug")


def as_flow(function):
    async def flow(ctx):
        return await function(ctx)

    return [workflow(flow)]


async def test_code_that_differs_on_replay_suspends_the_run_and_sends_nothing(embedded, pay):
    async with embedded(workflows=as_flow(original), tools=[pay]) as client:
        run = await client.run("", workflow="flow")
    async with embedded() as client:
        await client.signal(run.run_id, "go")
        assert "does not have the code" in (await client.resume(run.run_id)).waiting[0].message
    for changed, words in {
        other_arguments: "operation 2 was `call pay`, and now has other arguments",
        other_step: "operation 1 was `step abs`, and now has other arguments",
        a_call_added: "operation 1 was `step abs`, and now is `call pay`",
        ends_early: "operation 2 was `call pay`, which the code no longer gets to",
        raises_early: "ValueError: a new bug",
    }.items():
        async with embedded(workflows=as_flow(changed), tools=[pay]) as client:
            (item,) = (await client.resume(run.run_id)).waiting
            assert words in item.message
            assert (await client.resume(run.run_id)).waiting == [item]
    assert pay.made == [1]
    async with embedded(workflows=as_flow(original), tools=[pay]) as client:
        assert (status(await client.resume(run.run_id)), pay.made) == ("completed", [1, 2])


async def test_changed_is_false_only_for_a_run_that_had_passed_the_point(embedded, pay):
    async def old(ctx):
        last = asyncio.create_task(ctx.signal("last"))
        await ctx.signal("first")
        await last

    async def new(ctx):
        last = asyncio.create_task(ctx.signal("last"))
        await ctx.signal("first")
        if ctx.changed("fee"):
            await ctx.call("pay", amount=7)
        await last
        await ctx.sleep(0)
        return ctx.changed("fee")

    async with embedded(workflows=as_flow(old)) as client:
        for run_id in ("before", "past"):
            await client.run("", workflow="flow", run_id=run_id)
        await client.signal("past", "first")
        await client.wait("past")
    async with embedded(workflows=as_flow(new), tools=[pay]) as client:
        await client.run("", workflow="flow", run_id="fresh")
        outputs = {}
        for run_id in ("past", "before", "fresh"):
            for name in ("first", "last"):
                await client.signal(run_id, name)
                outputs[run_id] = (await client.resume(run_id)).output
    assert (outputs, pay.made) == ({"past": "false", "before": "true", "fresh": "true"}, [7, 7])


async def test_a_published_spec_may_not_name_code(embedded):
    async with embedded() as client:
        with pytest.raises(InvalidArgument, match="may not name code"):
            await client.publish("x", "workflows: [{id: flow, type: python, module: os}]")


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("async def flow(ctx): ...", "Put @workflow above it"),
        ("@workflow\nasync def flows(ctx): ...", "Did you mean 'flows'"),
        ("@workflow\ndef flow(ctx): ...", "flows.py:2.*must be an `async def`"),
        ("@workflow\nasync def flow(ctx, a, b): ...", "at most one input"),
        ("class C: ...\n@workflow\nasync def flow(ctx, c: C): ...", "C has no JSON form"),
    ],
)
async def test_a_spec_says_what_is_wrong_with_its_code(embedded, tmp_path, code, words):
    (tmp_path / "flows.py").write_text(f"from onceward import workflow\n{code}")
    (tmp_path / "spec.yaml").write_text("workflows: [{id: flow, type: python, path: flows.py}]")
    with pytest.raises(SpecError, match=words):
        async with embedded(tmp_path / "spec.yaml"):
            pass


async def test_a_known_secret_stays_out_of_the_journal(embedded, pay, monkeypatch):
    monkeypatch.setenv("WORKFLOW_KEY", "k-7f3a9c1e55d0")
    secret = read_secret("WORKFLOW_KEY")

    @workflow
    async def child(ctx, text: str) -> str:
        return text

    @workflow
    async def flow(ctx):
        await ctx.step(str, secret)
        await ctx.run(child, secret)
        await ctx.call("pay", amount=1, note=secret)

    async with embedded(workflows=[flow, child], tools=[pay]) as client:
        run = await client.run("", workflow="flow", run_id="r")
        journals = [await client.events(run_id) for run_id in ("r", "r~2")]
    assert ("hold a secret" in run.error.message, pay.made) == (True, [])
    assert secret not in str(journals)


@pytest.mark.parametrize("kind", ["plain", "async"])
async def test_a_step_that_will_not_end_times_out_and_its_late_result_is_dropped(embedded, kind):
    release, ended = threading.Event(), threading.Event()

    def blocks():
        release.wait()
        ended.set()

    async def ignores_its_cancel():
        with suppress(asyncio.CancelledError):
            await asyncio.Future()
        await asyncio.to_thread(blocks)

    @workflow
    async def flow(ctx):
        try:
            await ctx.step(blocks if kind == "plain" else ignores_its_cancel)
        except StepFailed as failure:
            await ctx.ask("Go on?")
            return f"{failure.details['type']}: {failure.message}"

    spec = Spec.model_validate(
        {"workflows": [{"id": "flow", "type": "python", "step_timeout": 0.05}]}
    )
    async with embedded(spec, workflows=[flow]) as client:
        (question,) = (await client.run("", workflow="flow", run_id="r")).waiting
        release.set()
        await eventually(ended.is_set, "the step to end")
        await client.answer(question.id, "Yes.")
        output, events = (await client.wait("r")).output, await client.events("r")
    assert output.startswith("TimeoutError: The step ")
    assert "timed out after 0.05 seconds" in output
    assert sum(event.HasField("step_finished") for event in events) == 1


async def test_stuck_runs_of_one_workflow_take_few_threads_and_hold_up_no_other(embedded):
    entered, release = [], threading.Event()

    @workflow
    async def stuck(ctx):
        entered.append(ctx.run_id)
        release.wait(60)

    @workflow
    async def quick(ctx):
        return "Done."

    spec = Spec.model_validate({"workflows": [{"id": "stuck", "type": "python"}]})
    async with embedded(spec, workflows=[stuck, quick]) as client:
        runs = [await client.start("x", workflow="stuck") for _ in range(20)]
        await eventually(lambda: len(entered) >= 4, "the first runs to begin")
        output, at_once = (await client.run("x", workflow="quick")).output, len(entered)
        release.set()
        ended = [await client.wait(run.run_id) for run in runs]
    assert (output, at_once) == ("Done.", 4)
    assert {status(run) for run in ended} == {"completed"}
