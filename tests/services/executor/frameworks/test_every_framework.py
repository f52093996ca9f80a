"""What holds for an agent whatever its framework, with that framework's own model client."""

import asyncio
import json
from collections import Counter
from uuid import uuid4

import pytest

from onceward._internal.messages import text_of
from onceward.api.executor.v1.waiting_pb2 import WAITING_KIND_APPROVAL
from onceward.errors import InvalidArgument
from onceward_services.executor.programs.agent import outages
from tests.support.agents import kinds, status
from tests.support.models import HANG, Answer, chat, failing, sse
from tests.support.vendors.scripted import INPUT_TOKENS, OUTPUT_TOKENS
from tests.support.waiting import eventually

RESOLUTION = {"refunded": 40.0, "advice": "Keep the receipt."}
READS = [{"name": "lookup_order", "effect": "read"}]
REFUND = ("refund", {"order": "A1", "amount": 250, "note": ""})
RUNNING_USAGE = {"prompt_tokens": 9, "completion_tokens": 3, "total_tokens": 12}
CHAT_AGENTS = {
    "pydantic_ai": "from pydantic_ai import Agent\nagent = Agent('openai-chat:gpt-4o')",
    "openai_agents": "from agents import *\nfrom openai import AsyncOpenAI\n"
    "agent = Agent('Support', model=OpenAIChatCompletionsModel('gpt-4o', AsyncOpenAI()))",
    "langgraph": "from langchain.agents import create_agent\nagent = create_agent('openai:gpt-4o')",
}


def whole_case(asked):
    """A model that words its calls anew each time, so no two requests give the same call."""
    note = {"note": uuid4().hex}
    if "file_report" in asked.tools:
        return "Keep the receipt." if asked.results else [("file_report", note)]
    if not asked.results:
        refund = {"order": "A1", "amount": 40} | note
        return [("lookup_order", {"order": "A1"}), ("refund", refund), ("email", note)]
    if "ask_expert" not in asked.results:
        return [("ask_expert", {"input": f"What now? {uuid4().hex}"})]
    typed = [name for name in asked.tools if name.startswith(("final_result", "Resolution"))]
    return [(typed[0], RESOLUTION)] if typed else json.dumps(RESOLUTION)


async def test_an_unchanged_agent_runs_with_its_usage_counted(app, anywhere):
    app.replies(whole_case)
    async with anywhere(app.spec(tools=READS, object="typed_agent")) as client:
        run = await client.run("Refund A1.")
        assert status(run) == "completed", run.error
        calls = await client.calls(run_id=run.run_id)
    assert json.loads(run.output) == RESOLUTION
    assert sorted(each["tool"] for each in app.effects()) == ["email", "file_report", "refund"]
    assert {"tool": "email", "to": run.user} in app.effects()
    results = {each.request.name: each.result.text for each in calls}
    assert json.loads(results.pop("lookup_order")) == {"order": "A1", "total": 250}
    assert results == {name: f"{name} done" for name in ("email", "file_report", "refund")}
    assert "250" in app.asked[1].results["lookup_order"]
    assert (run.usage.input_tokens, run.usage.output_tokens) == (
        5 * INPUT_TOKENS,
        5 * OUTPUT_TOKENS,
    )
    # Three replies at gpt-4o's list price, and the expert's two at gpt-4o-mini's.
    assert run.usage.cost_usd == pytest.approx(3 * 350e-6 + 2 * 21e-6)


async def test_no_crash_repeats_a_write_or_a_finished_request(app, crash_everywhere):
    app.replies(whole_case)
    spec, unknown = app.spec(tools=READS, object="typed_agent"), 0

    def try_every_crash():
        nonlocal unknown
        for client in crash_everywhere(spec):
            app.asked.clear()
            run = client.run("Refund A1.")
            while status(run) == "suspended":
                for item in run.waiting:
                    unknown += 1
                    client.resolve(item.id, "succeeded", "done")
                run = client.resume(run.run_id)
            assert json.loads(run.output or "null") == RESOLUTION, run.error
            made = Counter(each["tool"] for each in app.effects(forget=True))
            assert set(made.values()) <= {1}, made
            journal = Counter(kinds(client.events(run.run_id)))
            assert journal["model_replied"] == 5
            assert len(app.asked) <= 5 + journal["model_failed"] <= 6

    await asyncio.to_thread(try_every_crash)
    assert unknown >= 3


async def test_an_unknown_outcome_suspends_and_the_framework_never_sees_it(app, embedded):
    app.calls(("refund", {"order": "lost", "amount": 5, "note": ""}))
    async with embedded(app.spec()) as client:
        run = await client.run("Refund it.")
    assert (status(run), len(app.asked)) == ("suspended", 1), run.error
    assert "The reply was lost" in run.waiting[0].message
    async with embedded(app.spec()) as client:
        await client.resolve(run.waiting[0].id, "succeeded", "It is on the statement.")
        run = await client.resume(run.run_id)
    assert "It is on the statement." in run.output, run.error
    assert len(app.effects()) == 1


async def test_the_tool_gets_what_was_approved(app, embedded):
    app.calls(REFUND)
    approval = {"when": "args.amount > 100", "editable": ["amount"]}
    async with embedded(app.spec(tools=[{"name": "refund", "approval": approval}])) as client:
        run = await client.run("Refund A1.")
        assert (run.waiting[0].kind, app.effects()) == (WAITING_KIND_APPROVAL, [])
        await client.approve(run.waiting[0].id, arguments={"amount": 120})
        run = await client.resume(run.run_id)
    assert status(run) == "completed", run.error
    assert app.effects() == [{"tool": "refund", "order": "A1", "amount": 120}]


@pytest.mark.parametrize("verdict", ["approve", "deny"])
async def test_the_frameworks_own_approval_is_a_waiting_item(app, embedded, verdict):
    app.calls(("close_account", {"note": "Bye."}))
    async with embedded(app.spec()) as client:
        run = await client.run("Close it.")
    assert status(run) == "suspended", run.error
    [item] = run.waiting
    assert (item.kind, item.tool, app.effects()) == (WAITING_KIND_APPROVAL, "close_account", [])
    async with embedded(app.spec()) as client:
        await getattr(client, verdict)(item.id, "As agreed.")
        run = await client.resume(run.run_id)
    assert ("denied" in run.output, len(app.effects())) == (verdict == "deny", verdict != "deny")
    assert len(app.asked) == 2


async def test_a_model_that_repeats_a_write_needs_a_person(app, embedded):
    app.replies(lambda _: [REFUND])
    async with embedded(app.spec()) as client:
        run = await client.run("Refund A1.")
    assert (status(run), len(app.effects())) == ("suspended", 1), run.error
    assert run.waiting[0].earlier_calls


async def test_once_per_holds_across_runs(app, embedded):
    app.calls(REFUND)
    async with embedded(app.spec(tools=[{"name": "refund", "once_per": "args.order"}])) as client:
        await client.run("Refund A1.")
        second = await client.run("Refund A1 again.")
    assert ("already" in second.output, len(app.effects())) == (True, 1), second


async def test_a_session_remembers_its_calls_and_a_failed_runs_writes(app, embedded):
    async with embedded(app.spec(budget={"max_steps": 2})) as client:
        app.calls(("lookup_order", {"order": "A1"}))
        await client.run("First.", session="s")
        app.replies(lambda _: [("refund", {"order": "A1", "amount": 5, "note": uuid4().hex})])
        stopped = await client.run("Second.", session="s")
        assert (stopped.error.kind, len(app.effects())) == ("budget_exhausted", 2)
    async with embedded(app.spec()) as client:
        app.replies(lambda _: "{}")
        await client.run("Third.", session="s")
        first, _, second, note, third = app.asked[-1].said
        assert (first, second, third) == ("First.", "Second.", "Third.")
        assert note.count("refund done") == 2
        assert (
            "lookup_order"
            in json.dumps(app.vendor.requests[-1].body, sort_keys=True).split('"tools"')[0]
        )
        await client.run("Other.", session="t")
        assert app.asked[-1].said == ["Other."]


async def test_text_streams_before_the_reply_is_whole(app, embedded):
    words = json.dumps(RESOLUTION)
    app.replies(lambda _: words)
    whole, seen = app.vendor.answers[0], asyncio.Event()

    def held_back(request):
        answer = whole(request)
        answer.chunks.insert(4, seen)
        return answer

    app.vendor.answers = [held_back]
    async with embedded(app.spec()) as client:
        run, streamed = await client.start("Hello."), ""
        async for step in client.watch(run.run_id):
            if step.delta.text:
                streamed += step.delta.text
                seen.set()
            if step.event.HasField("model_replied"):
                assert text_of(step.event.model_replied.completion.message) == words
    assert streamed
    assert words.startswith(streamed)


async def test_an_outage_is_waited_out_and_a_refusal_fails_the_run(app, embedded):
    final = {"x_should_retry": "false"}  # So that the framework's own client does not try again.
    app.calls(REFUND)
    app.vendor.answers[1:] = [failing(503, **final), failing(400, **final), app.vendor.answers[0]]
    async with embedded(app.spec()) as client:
        run = await client.run("Refund A1.")
        assert (run.error.kind, len(app.vendor.requests)) == ("model_failed", 3), run.error
        await client.retry(run.run_id)
        assert status(await client.resume(run.run_id)) == "completed"
    assert len(app.effects()) == 1


async def test_a_stream_that_ends_early_or_with_an_outage_is_asked_for_again(
    app, embedded, monkeypatch
):
    monkeypatch.setattr(outages, "pause_after", lambda *_: 0)
    head = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": "gpt-4o"}
    begun = sse(head | chat(role="assistant", content="You owe 49") | {"usage": RUNNING_USAGE})
    outage = sse({"error": {"type": "server_error", "code": "server_error", "message": "Busy."}})
    headers = {"Content-Type": "text/event-stream", "Connection": "close"}
    cut = [Answer(chunks, 200, headers) for chunks in ([begun], [begun, outage])]
    without_usage = Answer(
        [sse(head | chat("stop", role="assistant", content="Bye."))], 200, headers
    )
    replies = iter([*cut, "You owe 4900.", without_usage])
    app.replies(lambda _: next(replies))
    async with embedded(app.spec(CHAT_AGENTS[app.framework])) as client:
        runs = [await client.run(text) for text in ("What do I owe?", "Thanks.")]
    assert [run.output for run in runs] == ["You owe 4900.", "Bye."], runs


def with_defaults(framework):
    """An agent whose `refund` needs no arguments."""
    tool = "from shop import act\ndef refund(amount: int = 1):\n 'Pays.'\n act('refund', n=amount)"
    given = "function_tool(refund, strict_mode=False)" if framework == "openai_agents" else "refund"
    return f"{tool}\n{CHAT_AGENTS[framework][:-1]}, tools=[{given}])"


def streamed(reason, *calls):
    """A reply whose calls, each a name and its arguments as written, are numbered from 0."""
    head = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": "gpt-4o"}
    made = [
        {"index": at, "id": f"call_{at}", "function": {"name": name, "arguments": written}}
        for at, (name, written) in enumerate(calls)
    ]
    usage = {"choices": [], "usage": RUNNING_USAGE}
    stream = sse(head | chat(reason, role="assistant", tool_calls=made), head | usage, "[DONE]")
    return Answer([stream], 200, {"Content-Type": "text/event-stream", "Connection": "close"})


async def test_a_cut_off_call_is_paid_for_but_not_made_and_a_retry_asks_again(app, embedded):
    cut = [("length", ""), ("content_filter", ""), ("length", '{"amount": 4')]
    answers = [streamed(reason, ("refund", written)) for reason, written in cut]
    replies = iter([*answers, [("refund", {"amount": 49})], "Done."])
    app.replies(lambda _: next(replies))
    async with embedded(app.spec(with_defaults(app.framework))) as client:
        run = await client.run("Refund.")
        for asked in (1, 2, 3):
            assert (run.error.kind, len(app.asked), app.effects()) == ("output_cutoff", asked, [])
            assert run.usage.output_tokens == 3 * asked
            assert run.usage.cost_usd == pytest.approx(52.5e-6 * asked)
            await client.retry(run.run_id)
            run = await client.wait(run.run_id)
    assert (run.output, app.effects()) == ("Done.", [{"tool": "refund", "n": 49}])


@pytest.mark.parametrize("reason", ["length", "content_filter"])
async def test_half_an_answer_is_no_output_and_a_retry_asks_again(app, embedded, reason):
    head = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": "gpt-4o"}
    half = head | chat(reason, role="assistant", content="You owe 49")
    stream = sse(half, head | {"choices": [], "usage": RUNNING_USAGE}, "[DONE]")
    app.replies(lambda _: "You owe 4900.")
    app.vendor.answers.insert(0, Answer([stream], 200, {"Connection": "close"}))
    async with embedded(app.spec(CHAT_AGENTS[app.framework])) as client:
        run = await client.run("What do I owe?")
        await client.retry(run.run_id)
        retried = await client.wait(run.run_id)
    assert (run.error.kind, run.output, run.usage.output_tokens) == ("output_cutoff", "", 3)
    assert (retried.output, retried.spend.steps) == ("You owe 4900.", 2)


@pytest.mark.parametrize("framework", ["openai_agents"])
async def test_half_an_answer_is_no_output_behind_a_guardrail_either(app, embedded):
    head = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": "gpt-4o"}
    stream = sse(head | chat("length", role="assistant", content="You owe 49"), "[DONE]")
    app.vendor.answers = [Answer([stream], 200, {"Connection": "close"})]
    guardrail = "output_guardrail(lambda *_: GuardrailFunctionOutput(None, False))"
    code = f"{CHAT_AGENTS[app.framework]}\nagent.output_guardrails.append({guardrail})"
    imports = "from agents import GuardrailFunctionOutput, output_guardrail\n"
    async with embedded(app.spec(imports + code)) as client:
        assert (await client.run("What do I owe?")).error.kind == "output_cutoff"


@pytest.mark.parametrize("framework", ["pydantic_ai"])
async def test_no_crash_repeats_a_request_that_was_cut_off(app, crash_everywhere):
    app.replies(lambda _: streamed("length", ("refund", "")))
    spec = app.spec(with_defaults(app.framework))

    def try_every_crash():
        for client in crash_everywhere(spec):
            run = client.run("Refund.")
            assert (run.error.kind, run.usage.output_tokens) == ("output_cutoff", 3)

    await asyncio.to_thread(try_every_crash)


@pytest.mark.parametrize("framework", ["pydantic_ai", "langgraph"])  # The SDK refuses such an id.
async def test_a_call_that_reuses_an_approved_calls_id_needs_no_approval(app, embedded):
    calls = [("close_account", '{"note": "Bye."}'), ("email", '{"note": "Closed."}')]
    answers = [streamed("tool_calls", call) for call in calls]
    app.replies(lambda _: "Done.")
    app.vendor.answers[:0] = answers
    code = app.source.replace('Agent("openai:', 'Agent("openai-chat:')
    async with embedded(app.spec(code, **app.settings)) as client:
        run = await client.run("Close it.")
        await client.approve(run.waiting[0].id)
        run = await client.wait(run.run_id)
    assert (run.output, len(app.effects())) == ("Done.", 2), run


async def test_running_totals_and_cached_tokens_are_counted_once(app, embedded):
    head = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": "gpt-4o"}
    cache = {"prompt_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 2}}
    counted = {"usage": RUNNING_USAGE | cache, "service_tier": "flex"}
    chunks = [head | chat(role="assistant", content="Hi."), head | chat("stop") | counted]
    streams = [sse(chunks[0] | first, chunks[1], "[DONE]") for first in ({}, counted)]
    app.vendor.answers = [Answer([each], 200, {"Connection": "close"}) for each in streams]
    async with embedded(app.spec(CHAT_AGENTS[app.framework])) as client:
        for _ in streams:
            used = (await client.run("Hello.")).usage
            assert (used.input_tokens, used.output_tokens) == (9, 3)
            assert (used.cached_input_tokens, used.cache_write_tokens) == (4, 2)


async def test_storage_is_linear_in_turns(app, embedded):
    async def stored(turns):
        left = iter(range(turns))
        app.replies(
            lambda _: (
                "{}" if (n := next(left, None)) is None else [("lookup_order", {"order": f"{n}"})]
            )
        )
        run = await client.run("Look.")
        assert status(run) == "completed", run.error
        return sum(event.ByteSize() for event in await client.events(run.run_id))

    async with embedded(app.spec(tools=READS, max_iterations=40)) as client:
        assert await stored(12) < 4 * await stored(3)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"tools": [{"name": "refnd", "approval": "required"}]}, "Did you mean 'refund'"),
        ({"object": "agnt"}, "nothing named 'agnt'"),
        ({"object": "Resolution"}, "It is a"),
        ({"system_prompt": "Be kind."}, "`system_prompt` has no effect"),
        ({"tools": [{"name": "refund", "undo": {"tool": "email"}}]}, "cannot have an `undo`"),
        ({"path": None}, "either a `path` or a `module`"),
    ],
)
async def test_mistakes_are_refused_when_the_spec_loads(app, embedded, settings, said):
    with pytest.raises(InvalidArgument, match=said):
        async with embedded(app.spec(**settings)) as client:
            await client.run("Hello.")


async def test_a_money_limit_needs_a_price_and_stops_the_next_request(app, embedded):
    app.replies(lambda _: [("lookup_order", {"order": uuid4().hex})])
    code = app.source.replace("gpt-4o", "home-made")
    settings = app.settings | {"budget": {"max_cost_usd": 2}, "tools": READS}
    async with embedded(app.spec(code, **settings)) as client:
        assert ((await client.run("Look.")).error.kind, app.asked) == ("unpriced_model", [])
    prices = {"home-made": {"input": 6000, "output": 0}}
    async with embedded(app.spec(code, prices=prices, **settings)) as client:
        run = await client.run("Look.")
    assert (run.error.kind, len(app.asked)) == ("budget_exhausted", 3), run.error
    assert run.usage.cost_usd == pytest.approx(1.8)


async def test_cancelling_stops_a_request_that_is_under_way(app, embedded):
    app.replies(lambda _: Answer([HANG]))
    async with embedded(app.spec()) as client:
        run = await client.start("Hello.")
        await eventually(lambda: app.asked, "a request")
        assert status(await client.cancel(run.run_id)) == "cancelled"
        await eventually(lambda: app.vendor.requests[0].ended, "its end")
        with pytest.raises(InvalidArgument, match="cannot be forked"):
            await client.fork(run.run_id, turns=0)


async def test_a_published_spec_may_not_name_an_agents_code(app, embedded):
    spec = app.spec()
    async with embedded(spec) as client:
        with pytest.raises(InvalidArgument, match="may not name code"):
            await client.publish("other", spec.read_text().replace("support", "other"))
