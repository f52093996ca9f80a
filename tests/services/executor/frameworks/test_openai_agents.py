import agents
import pytest
from agents.tracing import get_trace_provider, set_trace_provider
from agents.tracing.provider import DefaultTraceProvider

from onceward import WorkflowContext, workflow
from onceward.errors import InvalidArgument
from onceward.integrations import openai_agents
from tests.support.agents import kinds, status
from tests.support.vendors.scripted import INPUT_TOKENS

HEAD = """
from agents import *
from shop import act
@function_tool
def refund(amount: int):
    return act("refund", amount=amount)
"""
TRIAGE = """
screen = Agent(name="Screen", model="gpt-4o")
@input_guardrail(run_in_parallel=False)
async def on_topic(ctx, agent, input):
    result = await Runner.run(screen, input)
    return GuardrailFunctionOutput(None, result.final_output == "Off topic.")
billing = Agent(name="Billing", model="gpt-4o", tools=[refund])
agent = Agent("Triage", model="gpt-4o", handoffs=[handoff(billing)], input_guardrails=[on_topic])
"""


@pytest.fixture
def framework():
    return "openai_agents"


def triage(asked):
    if not asked.tools:
        return "Off topic." if asked.said == ["Sing."] else "Fine."
    if "refund" in asked.results:
        return "Refunded."
    return [("refund", {"amount": 5})] if "refund" in asked.tools else [(asked.tools[0], {})]


@pytest.fixture
def traces(app, monkeypatch):
    """With tracing on as it is by default, but with this list in place of the exporter."""
    monkeypatch.delenv("OPENAI_AGENTS_DISABLE_TRACING")
    seen, before, provider = [], get_trace_provider(), DefaultTraceProvider()
    hooks = dict.fromkeys(agents.TracingProcessor.__abstractmethods__, lambda *it: seen.append(it))
    provider.set_processors([type("Noting", (agents.TracingProcessor,), hooks)()])
    set_trace_provider(provider)
    yield seen
    set_trace_provider(before)


async def test_hand_offs_and_guardrails_are_recorded_and_no_trace_leaves(app, embedded, traces):
    app.replies(triage)
    spec = app.spec(HEAD + TRIAGE, tools=[{"name": "refund", "approval": "required"}])
    async with embedded(spec) as client:
        run = await client.run("Refund.")
        assert status(run) == "suspended", run.error
    async with embedded(spec) as client:
        await client.approve(run.waiting[0].id)
        run = await client.resume(run.run_id)
        assert (run.output, run.usage.input_tokens) == ("Refunded.", 4 * INPUT_TOKENS), run.error
        assert (await client.run("Sing.")).error.kind == "guardrail_tripped"
    assert (len(app.asked), len(app.effects()), traces) == (5, 1, [])


async def test_one_agent_runs_in_a_workflow_and_still_without_onceward(app, embedded, traces):
    @agents.function_tool
    def refund(ctx: agents.RunContextWrapper[str], amount: int) -> str:
        return f"Paid {ctx.context}."

    agent = agents.Agent(name="Billing", model="gpt-4o", tools=[refund])

    @workflow
    async def case(ctx: WorkflowContext, name: str) -> str:
        return (await openai_agents.run(ctx, agent, "Go.", context=name)).final_output

    app.calls(("refund", {"amount": 2}))
    async with embedded(workflows=[case]) as client:
        run = await client.run("Ada", workflow="case")
        assert "call_dispatched" in kinds(await client.events(run.run_id)), run.error
    assert ("Paid Ada." in run.output, traces) == (True, [])
    assert "Paid Bo." in (await agents.Runner.run(agent, "Go.", context="Bo")).final_output
    assert traces


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("tools=[LocalShellTool(executor=print)]", "LocalShellTool cannot pass the gate"),
        ("tools=[Agent(name='Hidden').as_tool('ask', '')]", "a variable of the same module"),
    ],
)
async def test_what_cannot_be_made_safe_is_refused(app, embedded, arguments, said):
    with pytest.raises(InvalidArgument, match=said):
        async with embedded(app.spec(f"{HEAD}agent = Agent(name='A', {arguments})")) as client:
            await client.run("Go.")


async def test_a_clone_that_a_delegate_makes_is_recorded_once(app, embedded):
    app.replies(lambda asked: " ".join(asked.results.values()) or [(asked.tools[0], {"amount": 5})])
    code = """
billing = Agent(name="Billing", model="gpt-4o", tools=[refund])
@function_tool
async def ask(amount: int):
    return (await Runner.run(billing.clone(instructions="Be brief."), "Go.")).final_output
agent = Agent(name="Support", model="gpt-4o", tools=[ask])
"""
    async with embedded(app.spec(HEAD + code, delegates=["ask"])) as client:
        run = await client.run("Go.")
    assert (run.output, run.usage.input_tokens) == ("refund done", 4 * INPUT_TOKENS), run.error


async def test_a_rule_on_an_agent_as_a_tool_is_refused_even_beside_an_mcp_server(app, embedded):
    code = """
from agents.mcp import MCPServerStdio
billing = Agent(name="Billing", tools=[refund])
server = MCPServerStdio({"command": "never-started"})
agent = Agent(name="Support", tools=[billing.as_tool("ask", "")], mcp_servers=[server])
"""
    spec = app.spec(HEAD + code, tools=[{"name": "ask", "approval": "required"}])
    with pytest.raises(InvalidArgument, match="set rules on its tools"):
        async with embedded(spec):
            pass


async def test_an_argument_that_the_tool_ignores_does_not_hide_a_repeat(app, embedded):
    app.calls(("refund", {"order": "A1"}), ("refund", {"order": "A1", "again": True}))
    code = """
from agents import Agent, function_tool
from shop import act

@function_tool(strict_mode=False)
def refund(order: str) -> str:
    return act("refund", order=order)

agent = Agent(name="Support", model="gpt-4o", tools=[refund])
"""
    async with embedded(app.spec(code)) as client:
        run = await client.run("Refund A1.")
    assert app.effects() == [{"tool": "refund", "order": "A1"}], run.error


async def test_a_tools_guardrail_sees_an_edit_and_the_sdk_gets_the_results_type(app, embedded):
    code = """
from shop import Resolution
@tool_input_guardrail
def limit(data):
    if "999" in data.context.tool_arguments:
        return ToolGuardrailFunctionOutput.reject_content("Too much.")
    return ToolGuardrailFunctionOutput.allow()
@function_tool(tool_input_guardrails=[limit])
def pay(amount: int) -> Resolution:
    return Resolution(refunded=amount, advice=act("pay", amount=amount))
def finish(context, results):
    return ToolsToFinalOutputResult(True, getattr(results[0].output, "advice", results[0].output))
agent = Agent("Support", model="gpt-4o", tools=[pay], tool_use_behavior=finish)
"""
    app.calls(("pay", {"amount": 5}))
    rules = [{"name": "pay", "approval": {"when": "true", "editable": ["amount"]}}]
    async with embedded(app.spec(HEAD + code, tools=rules)) as client:
        for amount, output in ((999, "Too much."), (7, "pay done")):
            run = await client.run("Pay.")
            await client.approve(run.waiting[0].id, arguments={"amount": amount})
            assert (await client.resume(run.run_id)).output == output
    assert app.effects() == [{"tool": "pay", "amount": 7}]
