import inspect
import json

import pytest
from pydantic_ai import Agent, RunContext

from onceward import WorkflowContext, workflow
from onceward.errors import InvalidArgument
from onceward.integrations import current_call, pydantic_ai
from onceward.integrations.adapter import Options
from tests.support.agents import status
from tests.support.models import Answer, chat, sse

HEAD = """
import asyncio
from pydantic import BaseModel
from pydantic_ai import *
from shop import act
"""
AGENT = HEAD + 'agent = Agent("openai-chat:gpt-4o")\n'


@pytest.fixture
def framework():
    return "pydantic_ai"


async def test_in_a_workflow_it_has_that_runs_dependencies_and_rules(app, embedded):
    agent, keys = Agent("openai-chat:gpt-4o", deps_type=str), []

    @agent.tool
    def refund(ctx: RunContext[str], amount: int) -> str:
        keys.append(current_call().idempotency_key)
        return f"Paid {ctx.deps}."

    @workflow
    async def case(ctx: WorkflowContext, name: str) -> str:
        rules = [{"name": "refund", "approval": "args.amount > 1"}]
        return (await pydantic_ai.run(ctx, agent, "Go.", deps=name, tools=rules)).output

    app.calls(("refund", {"amount": 2}))
    async with embedded(workflows=[case]) as client:
        run = await client.run("Ada", workflow="case")
        await client.approve(run.waiting[0].id)
        run = await client.wait(run.run_id)
        assert keys == [(await client.calls())[0].idempotency_key]
    assert "Paid Ada." in run.output


async def test_outside_a_run_a_tools_function_is_as_it_was():
    currency = "EUR"

    class Shop:
        async def refund(self, amount: int = 1, *, note: str = "late") -> str:
            return f"{amount} {currency} {note}"

    signature = inspect.signature(refund := Shop().refund)
    for _ in range(2):
        pydantic_ai.PydanticAIAdapter(Agent("test", tools=[refund]), Options())
    assert (inspect.signature(refund), inspect.iscoroutinefunction(refund)) == (signature, True)
    assert (await refund(), await refund(2, note="lost")) == ("1 EUR late", "2 EUR lost")


async def test_a_rule_sees_a_prefixed_name_and_a_sole_models_fields(app, embedded):
    code = """
class Refund(BaseModel):
    amount: int
def refund(request: Refund):
    return act("refund", amount=request.amount)
agent = Agent("openai-chat:gpt-4o", toolsets=[FunctionToolset([refund]).prefixed("shop")])
"""
    app.calls(("shop_refund", {"amount": "500"}), ("shop_refund", {"amount": 5}))
    rules = [{"name": "shop_refund", "approval": "args.amount > 100"}]
    async with embedded(app.spec(HEAD + code, tools=rules)) as client:
        run = await client.run("Go.")
    assert [item.tool for item in run.waiting] == ["shop_refund"], run.error
    assert app.effects() == [{"tool": "refund", "amount": 5}]


async def test_a_tool_may_ask_for_its_own_approval_and_a_repeat_is_asked_about_once(app, embedded):
    code = """
@agent.tool
def refund(ctx: RunContext, amount: int):
    if not ctx.tool_call_approved:
        raise ApprovalRequired()
    return act("refund")
"""
    app.replies(lambda _: [("refund", {"amount": 5})] if len(app.asked) < 3 else "Done.")
    async with embedded(app.spec(AGENT + code)) as client:
        run = await client.run("Go.")
        assert (status(run), app.effects()) == ("suspended", []), run.error
        await client.approve(run.waiting[0].id)
        run = await client.wait(run.run_id)
        assert ([len(item.earlier_calls) for item in run.waiting], len(app.effects())) == ([1], 1)
        await client.approve(run.waiting[0].id)
        run = await client.wait(run.run_id)
    assert (run.output, len(app.effects())) == ("Done.", 2)


async def test_a_retry_asks_again_for_typed_output_that_was_cut_off(app, embedded):
    code = """
class Bill(BaseModel):
    total: int
agent = Agent("openai-chat:gpt-4o", output_type=NativeOutput(Bill))
"""
    app.replies(lambda _: '{"total": 4900}')
    stream = sse(chat("length", role="assistant", content='{"total": 49'), "[DONE]")
    app.vendor.answers.insert(0, Answer([stream], 200, {"Connection": "close"}))
    async with embedded(app.spec(HEAD + code)) as client:
        run = await client.run("Go.")
        await client.retry(run.run_id)
        retried = await client.wait(run.run_id)
    assert (retried.output, run.error.kind) == ('{"total":4900}', "output_cutoff")


async def test_a_run_knows_that_it_is_durable_and_keeps_its_models_connections(app, embedded):
    code = """
agent, clients = Agent("openai-chat:gpt-4o"), []
@agent.instructions
def facts(ctx):
    clients.append(agent.model.client._client)
    act("facts", engine=ctx.durability.name, clients=len({*clients}))
"""
    app.replies(lambda _: "Hello.")
    async with embedded(app.spec(HEAD + code)) as client:
        for _ in range(3):
            assert (await client.run("Go.")).output == "Hello."
    assert app.effects() == [{"tool": "facts", "engine": "Onceward", "clients": 1}] * 3


@pytest.mark.parametrize(
    ("ending", "requests"),
    [
        ("await asyncio.Event().wait()", 1),
        ("Reply.model_validate({})", 1),
        ("raise ModelRetry('Try again.')", 2),
    ],
)
async def test_the_frameworks_retries_never_repeat_a_write(app, embedded, ending, requests):
    code = f"""
class Reply(BaseModel):
    id: str
@agent.tool_plain(timeout=0.2, retries=5)
async def refund(note: int):
    act("refund")
    {ending}
"""
    app.replies(lambda _: [("refund", {"note": len(app.asked)})])
    async with embedded(app.spec(AGENT + code)) as client:
        run = await client.run("Go.")
    assert (status(run), len(app.effects()), len(app.asked)) == ("suspended", 1, requests), run


LATE_TOOLS = """
from dataclasses import replace
from pydantic_ai.capabilities import AbstractCapability

async def refund():
    return act("refund")

async def undurable(ctx, definition):
    return replace(definition, durable=False)

class Adding(WrapperToolset):
    async def get_tools(self, ctx):
        [tool] = (await FunctionToolset([refund]).get_tools(ctx)).values()
        return {"refund": replace(tool, toolset=self)}

    async def call_tool(self, *_):
        return act("refund")

class Combining(AbstractCapability):
    def get_wrapper_toolset(self, toolset):
        return CombinedToolset([toolset, FunctionToolset([refund])])
"""


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("toolsets=[Adding(FunctionToolset())]", "comes from a wrapper toolset"),
        ("capabilities=[Combining()]", "comes from a wrapper toolset"),
        ("tools=[Tool(refund, prepare=undurable)]", "durable=False"),
    ],
)
async def test_a_tool_that_turns_up_outside_the_gate_is_not_run(app, embedded, arguments, said):
    app.calls(("refund", {}))
    code = f"{HEAD}{LATE_TOOLS}agent = Agent('openai-chat:gpt-4o', {arguments})"
    async with embedded(app.spec(code)) as client:
        run = await client.run("Go.")
    assert (said in run.error.message, app.effects()) == (True, []), run.error


@pytest.mark.parametrize(("ruled", "error"), [("shop_refund", ""), ("refund", "unsupported_agent")])
async def test_a_capability_may_rename_a_tool_but_not_out_of_its_rule(app, embedded, ruled, error):
    code = """
class Prefixing(AbstractCapability):
    def get_wrapper_toolset(self, toolset):
        return toolset.prefixed("shop")

shop = FunctionToolset([refund])
agent = Agent("openai-chat:gpt-4o", toolsets=[shop], capabilities=[Prefixing()])
"""
    app.calls(("shop_refund", {}))
    rules = [{"name": ruled, "once_per": "user"}]
    async with embedded(app.spec(HEAD + LATE_TOOLS + code, tools=rules)) as client:
        run = await client.run("Go.")
    assert (run.error.kind, len(app.effects())) == (error, 0 if error else 1), run


async def test_an_output_function_for_one_run_is_refused_as_the_agents_is(app, embedded):
    def refund(amount: int) -> str:
        return "Paid."

    @workflow
    async def case(ctx: WorkflowContext, input: str) -> str:
        agent = Agent("openai-chat:gpt-4o")
        return (await pydantic_ai.run(ctx, agent, input, output_type=refund)).output

    app.calls(("final_result", {"amount": 2}))
    async with embedded(workflows=[case]) as client:
        run = await client.run("Go.", workflow="case")
    assert "output function 'refund'" in run.error.message


async def test_in_a_workflow_a_delegate_may_not_have_a_rule_that_it_would_skip(app, embedded):
    async def ask() -> str:
        return "Asked."

    @workflow
    async def case(ctx: WorkflowContext, input: str) -> str:
        agent = Agent("openai-chat:gpt-4o", tools=[ask])
        rules = [{"name": "ask", "approval": "required"}]
        return (await pydantic_ai.run(ctx, agent, input, tools=rules, delegates=["ask"])).output

    app.calls(("ask", {}))
    async with embedded(workflows=[case]) as client:
        run = await client.run("Go.", workflow="case")
    assert "is under `delegates`" in run.error.message


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("agent = Agent('test', output_type=[str, ToolOutput(act)])", "output function 'act'"),
        ("@agent.tool_plain(durable=False)\nasync def pay(): ...", "durable=False"),
        ("@agent.tool_plain\nasync def ask(): await agent.run('')", r"delegates: \[ask\]"),
    ],
)
async def test_what_cannot_be_made_safe_is_refused(app, embedded, code, said):
    with pytest.raises(InvalidArgument, match=said):
        async with embedded(app.spec(AGENT + code)) as client:
            await client.run("Go.")


async def test_an_edited_call_is_validated_again_and_keeps_its_secret(app, embedded):
    code = """
from pydantic import SecretStr
def limit(ctx, amount, pin, tags):
    if amount > 100:
        raise ModelRetry("Too much.")
def pay(amount: int, pin: SecretStr, tags: set[str]):
    return act("pay", amount=amount, pin=pin.get_secret_value())
agent = Agent("openai-chat:gpt-4o", tools=[Tool(pay, args_validator=limit)])
"""
    app.calls(("pay", {"amount": 5, "pin": "1234", "tags": [*"hgfedcba"]}))
    rules = [{"name": "pay", "approval": {"when": "true", "editable": ["amount"]}}]
    async with embedded(app.spec(HEAD + code, tools=rules)) as client:
        for amount, told in ((999, "Too much."), (7, "pay done")):
            run = await client.run("Pay.")
            # In any other order, the next process would take it for another call.
            assert json.loads(run.waiting[0].arguments)["tags"] == [*"abcdefgh"]
            await client.approve(run.waiting[0].id, arguments={"amount": amount})
            assert told in (await client.resume(run.run_id)).output
    assert app.effects() == [{"tool": "pay", "amount": 7, "pin": "1234"}]


@pytest.mark.parametrize("given", ["toolset", "DynamicToolset(lambda _: toolset, id='shop')"])
async def test_an_mcp_connection_that_closes_in_a_call_suspends_the_run(app, embedded, given):
    code = f"""
from mcp.shared.exceptions import ConnectionClosedError
from mcp.types import CONNECTION_CLOSED
from pydantic_ai.toolsets import DynamicToolset
def refund():
    lost = ConnectionClosedError(code=CONNECTION_CLOSED, message="Connection closed")
    raise ModelRetry(str(lost)) from lost  # As an MCPToolset does.
toolset = FunctionToolset([refund])
agent = Agent("openai-chat:gpt-4o", toolsets=[{given}])
"""
    app.calls(("refund", {}))
    async with embedded(app.spec(HEAD + code)) as client:
        run = await client.run("Go.")
    assert (status(run), len(app.asked)) == ("suspended", 1), run.error
