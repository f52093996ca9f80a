"""Graphs built by hand: their crashes, retries, state and sessions."""

import asyncio
import json
from collections import Counter

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.runnables import RunnableLambda

from onceward import WorkflowContext, workflow
from onceward.api.executor.v1.waiting_pb2 import WAITING_KIND_APPROVAL, WAITING_KIND_INPUT
from onceward.integrations import langgraph
from onceward.integrations.langgraph import hooks
from onceward.replay import Replay
from tests.services.executor.frameworks.langgraph.graphs import (
    BY_HAND,
    RESOLUTION,
    answered,
    by_hand,
    graph,
    tools_used,
)
from tests.support.agents import kinds, status
from tests.support.models import Answer, chat, said, sse
from tests.support.vendors.scripted import INPUT_TOKENS


async def test_no_crash_of_a_graph_repeats_a_write_or_a_finished_request(app, crash_everywhere):
    app.replies(by_hand)
    spec, unknown = app.spec(BY_HAND, tools=[{"name": "load_order", "effect": "read"}]), set()
    writes = {"hold_parcel", "refund", "notify_sales", "notify_stock"}

    def try_every_crash():
        for client in crash_everywhere(spec):
            app.asked.clear()
            run, questions, resolved = client.run("Refund A1."), 0, 0
            while status(run) == "suspended":
                for item in run.waiting:
                    if item.kind == WAITING_KIND_INPUT:
                        questions += 1
                        assert json.loads(item.message) == {"question": "Go on?", "total": 250}
                        client.answer(item.id, "true")
                    else:
                        resolved += 1
                        unknown.add(item.tool)
                        client.resolve(item.id, "succeeded", "done")
                run = client.resume(run.run_id)
            assert (json.loads(run.output or "null"), questions) == (RESOLUTION, 1), run.error
            made = Counter(each["tool"] for each in app.effects(forget=True))
            assert set(made.values()) == {1}, made
            assert len(writes - made.keys()) <= resolved
            journal = Counter(kinds(client.events(run.run_id)))
            assert journal["model_replied"] == 3
            assert len(app.asked) <= 3 + journal["model_failed"] <= 4

    await asyncio.to_thread(try_every_crash)
    assert unknown == {"hold_parcel", "refund", "notify"}


async def test_a_node_is_a_write_whose_exception_no_retry_policy_sees(app, embedded):
    code = graph("""
        def charge(state):
            act("charge", order="lost")

        builder = StateGraph(MessagesState).add_edge(START, "charge")
        policy = RetryPolicy(initial_interval=0, jitter=False, retry_on=Exception)
        agent = builder.add_node(charge, retry_policy=policy).compile()
    """)
    async with embedded(app.spec(code)) as client:
        run = await client.run("Charge.")
        assert (status(run), run.waiting[0].tool) == ("suspended", "charge"), run.error
        update = {"messages": [{"role": "assistant", "content": "It was charged."}]}
        await client.resolve(run.waiting[0].id, "succeeded", json.dumps(update))
        run = await client.resume(run.run_id)
    assert (run.output, tools_used(app)) == ("It was charged.", ["charge"]), run.error


async def test_a_retried_subgraph_needs_a_person_to_write_again(app, embedded):
    code = graph("""
        def charge(state):
            act("charge")

        def outer(state):
            inner.invoke(state)
            raise ConnectionError

        inner = chain(charge)
        builder = StateGraph(MessagesState).add_edge(START, "outer")
        policy = RetryPolicy(initial_interval=0, jitter=False)
        agent = builder.add_node(outer, retry_policy=policy).compile()
    """)
    run, _ = await answered(embedded, app.spec(code))
    assert (bool(run.waiting[0].earlier_calls), tools_used(app)) == (True, ["charge"]), run.error


async def test_rules_see_a_nodes_state_and_its_values_keep_their_types(app, embedded):
    code = graph("""
        from datetime import date
        from pydantic import BaseModel

        class Order(BaseModel):
            amount: int = 0
            found: object = None
            said: str = ""

        def find(order):
            return {"found": (Resolution(refunded=1, advice="a"), {date(2030, 1, 2)}, {1: b"x"})}

        def pay(order):
            act("pay", amount=order.amount)
            return {"said": repr(order.found), "found": None}

        agent = chain(find, pay, state=Order)
    """)
    approval = {"when": "args.amount > 100", "editable": ["amount"]}
    spec = app.spec(code, tools=[{"name": "pay", "approval": approval}])
    async with embedded(spec) as client:
        assert "amount, found, said" in (await client.run("Pay.")).error.message
        run = await client.run('{"amount": 250}')
    assert (run.waiting[0].kind, app.effects()) == (WAITING_KIND_APPROVAL, [])
    async with embedded(spec) as client:
        await client.approve(run.waiting[0].id, arguments={"amount": 120})
        run = await client.resume(run.run_id)
    assert app.effects() == [{"tool": "pay", "amount": 120}]
    assert json.loads(run.output)["said"] == (
        "(Resolution(refunded=1.0, advice='a'), {datetime.date(2030, 1, 2)}, {1: b'x'})"
    )


async def test_a_model_within_a_write_is_counted(app, embedded):
    app.replies(lambda _: "Noted.")
    code = graph("""
        def note(state):
            act("note")
            return {"messages": [model.invoke(state["messages"])]}

        agent = chain(note)
    """)
    run, _ = await answered(embedded, app.spec(code))
    assert (run.output, run.usage.input_tokens) == ("Noted.", INPUT_TOKENS), run.error
    assert run.usage.cost_usd == pytest.approx(350e-6)


async def test_plain_middleware_and_a_tools_command_work_across_a_restart(app, embedded):
    app.replies(lambda asked: f"{asked.said}" if asked.results else [("forget", {})])
    code = graph('''
        @middleware.wrap_model_call
        def signed(request, handler):
            return handler(request.override(messages=[AIMessage("Signed."), *request.messages]))

        @middleware.wrap_tool_call
        def passing(request, handler):
            return handler(request)

        @tool
        def forget(runtime: ToolRuntime) -> Command:
            """Drops the first message."""
            done = ToolMessage(act("forget"), tool_call_id=runtime.tool_call_id)
            first = RemoveMessage(id=runtime.state["messages"][0].id)
            return Command(update={"messages": [first, done]})

        @middleware.after_agent
        def confirm(state, runtime):
            interrupt("Done?")

        agent = create_agent(model, [forget], middleware=[signed, passing, confirm])
    ''')
    run, _ = await answered(embedded, app.spec(code), "yes")
    assert (run.output, tools_used(app), len(app.asked)) == ("['Signed.']", ["forget"], 2), (
        run.error
    )


async def test_a_node_that_returns_its_whole_state_has_only_the_news_stored(app, embedded):
    code = graph("""
        class State(MessagesState):
            steps: int

        def grow(state):
            state["messages"].append(AIMessage("x" * 2000))
            return state

        def go_on(state):
            return "grow" if len(state["messages"]) <= int(state["messages"][0].text) else []

        builder = StateGraph(State).add_node(grow).add_edge(START, "grow")
        agent = builder.add_conditional_edges("grow", go_on).compile()
    """)

    async def stored(steps):
        run = await client.run(str(steps))
        assert status(run) == "completed", run.error
        return sum(event.ByteSize() for event in await client.events(run.run_id))

    async with embedded(app.spec(code)) as client:
        assert 2 * await stored(3) < await stored(12) < 4 * await stored(3)


async def test_a_session_keeps_the_state_of_a_graph_with_a_checkpointer(app, embedded):
    code = graph("""
        from langgraph.checkpoint.memory import InMemorySaver

        class State(MessagesState):
            visits: int

        def count(state):
            visits = state.get("visits", 0) + 1
            return {"visits": visits, "messages": [("ai", f"{visits} {len(state['messages'])}")]}

        agent = chain(count, state=State, checkpointer=InMemorySaver())
    """)
    async with embedded(app.spec(code)) as client:
        outputs = [(await client.run("Hello.", session=name)).output for name in "ssts"]
    assert outputs == ["1 1", "2 3", "1 1", "3 5"]


REFUNDS = """
from langchain.agents import create_agent
from langchain.agents.middleware import ToolCallLimitMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from shop import act
def refund(amount: int):
    "Pays back."
    return act("refund", amount=amount)
limit = ToolCallLimitMiddleware(thread_limit=2, run_limit=1)
agent = create_agent("openai:gpt-4o", [refund], middleware=[limit], checkpointer=InMemorySaver())
"""


async def test_a_limit_for_a_thread_holds_across_a_sessions_runs(app, embedded):
    app.calls(("refund", {"amount": 5}))
    async with embedded(app.spec(REFUNDS)) as client:
        outputs = [(await client.run("Refund.", session="s")).output for _ in range(3)]
    assert (["refund done" in each for each in outputs], len(app.effects())) == ([1, 1, 0], 2)


async def test_arguments_that_the_token_limit_cut_off_are_not_completed(app, embedded):
    calls = [
        {"index": at, "id": f"call_{at}", "function": {"name": "refund", "arguments": written}}
        for at, written in enumerate(['{"amount": 5}', '{"amount": 49'])
    ]
    stream = sse(chat(role="assistant", tool_calls=calls), chat("length"), "[DONE]")
    app.vendor.answers = [Answer([stream], 200, {"Connection": "close"}), said("Done.")]
    async with embedded(app.spec(REFUNDS.replace("[limit]", "[]"))) as client:
        await client.run("Refund.")
    assert app.effects() == [{"tool": "refund", "amount": 5}]


async def test_a_reply_whose_only_call_is_broken_fails_the_run(app, embedded):
    def reply(written, reason):
        call = {"index": 0, "id": "call_0", "function": {"name": "refund", "arguments": written}}
        stream = sse(chat(role="assistant", tool_calls=[call]), chat(reason), "[DONE]")
        return Answer([stream], 200, {"Connection": "close"})

    app.vendor.answers = [reply('{"amount": 4', "length"), reply("", "length"), reply("{", "stop")]
    async with embedded(app.spec(REFUNDS.replace("amount: int", "amount: int = 1"))) as client:
        errors = [(await client.run("Refund.")).error.kind for _ in range(3)]
    assert (errors, app.effects()) == (["output_cutoff", "output_cutoff", "malformed_reply"], [])


async def test_a_graph_that_ends_on_a_refusal_fails_the_run(app, embedded):
    choice = {"finish_reason": "stop", "message": {"role": "assistant", "refusal": "I cannot."}}
    body = json.dumps({"choices": [choice]}).encode()
    stream = sse(chat(role="assistant", refusal="I can"), chat("stop", refusal="not."), "[DONE]")
    headers = {"Content-Type": "application/json", "Connection": "close"}
    app.vendor.answers = [Answer([each], 200, headers) for each in (body, stream)]
    for streams in (False, True):
        async with embedded(app.spec(REFUNDS, stream=streams)) as client:
            error = (await client.run("Refund.")).error
        assert (error.kind, "I cannot." in error.message) == ("refusal", True)


async def test_a_reply_that_was_stopped_before_any_text_fails_the_run(app, embedded):
    streams = [sse(chat(why, role="assistant"), "[DONE]") for why in ("length", "content_filter")]
    app.vendor.answers = [Answer([each], 200, {"Connection": "close"}) for each in streams]
    async with embedded(app.spec(REFUNDS)) as client:
        errors = [(await client.run("Refund.")).error.kind for _ in streams]
    assert errors == ["output_cutoff", "refusal"]


@pytest.mark.parametrize("tags", [[], ["nostream"]])
async def test_a_retry_asks_again_for_a_cut_answer_but_not_for_a_capped_label(app, embedded, tags):
    code = graph(f"""
        def label(state):
            model.invoke("Label it.")
            return {{}}

        def reply(state):
            return {{"messages": [model.invoke(state["messages"], {{"tags": {tags}}})]}}

        agent = StateGraph(MessagesState).add_node(label).add_node(reply)
        agent = agent.add_edge(START, "label").add_edge(START, "reply").compile()
    """)
    texts, asked = iter([("length", "You owe 49"), ("stop", "You owe 4900.")]), []

    def answer(request):
        asked.append(request.body["messages"][-1]["content"])
        reason, text = ("length", "bill") if asked[-1] == "Label it." else next(texts)
        reply = {"role": "assistant", "content": text}
        whole = json.dumps({"choices": [{"finish_reason": reason, "message": reply}]}).encode()
        body = sse(chat(reason, **reply), "[DONE]") if request.body.get("stream") else whole
        return Answer([body], 200, {"Content-Type": "application/json", "Connection": "close"})

    app.vendor.answers = [answer]
    async with embedded(app.spec(code)) as client:
        run = await client.run("What do I owe?")
        await client.retry(run.run_id)
        retried = await client.wait(run.run_id)
        recording = await client.export(run.run_id)
    assert (run.error.kind, retried.output) == ("output_cutoff", "You owe 4900.")
    assert Counter(asked) == {"Label it.": 1, "What do I owe?": 2}
    async with Replay(app.spec(code), recorded_model=True) as replay:
        result = await replay.run(recording)
    assert result.replayed == result.recorded


async def test_a_cap_that_is_bound_to_the_model_is_what_a_budget_reserves(app, embedded):
    app.replies(lambda _: "Hello.")
    code = graph("""
        capped = model.bind(max_completion_tokens=50)

        def reply(state):
            return {"messages": [capped.invoke(state["messages"])]}

        agent = chain(reply)
    """)
    async with embedded(app.spec(code, budget={"max_cost_usd": 0.001})) as client:
        run = await client.run("Hello.")
    assert run.output == "Hello.", run.error


async def test_the_hosts_own_chains_can_still_be_made_of_a_models_methods():
    hooks.install()
    model = FakeListChatModel(responses=["Hi"])
    assert (await RunnableLambda(model.ainvoke).ainvoke("Hello.")).text == "Hi"
    assert (await RunnableLambda(model.astream).ainvoke("Hello.")).text == "Hi"
    assert RunnableLambda(model.stream).invoke("Hello.").text == "Hi"


async def test_in_a_workflow_each_run_has_its_context_and_the_graph_still_runs_alone(app, embedded):
    app.calls(("email", {"note": "Hello."}))
    module = {"__name__": __name__}
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(app.folder)
        exec(app.source, module)
    agent, customer = module["agent"], module["Customer"]

    @workflow
    async def handle(ctx: WorkflowContext, name: str) -> str:
        rules = [{"name": "email", "approval": "required"}]
        state = await langgraph.run(
            ctx,
            agent,
            {"messages": [("user", "Write.")]},
            context=customer(name),
            tools=rules,
            delegates=["ask_expert"],
        )
        return state["messages"][-1].text

    async with embedded(workflows=[handle]) as client:
        run = await client.run("First", workflow="handle")
        assert (status(run), app.effects()) == ("suspended", []), run.error
        await client.approve(run.waiting[0].id)
        assert "email done" in (await client.resume(run.run_id)).output
    config = {"configurable": {"thread_id": "alone"}}
    await agent.ainvoke({"messages": [("user", "Write.")]}, config, context=customer("Second"))
    assert [each["to"] for each in app.effects()] == ["First", "Second"]
