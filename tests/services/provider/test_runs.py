"""Agents on the real drivers: what the journal keeps of a model call, and what it retries."""

import asyncio
import json

import pytest

from onceward import AsyncClient
from onceward.spec.document import Spec
from tests.support.models import HANG, WIRES, Answer, ModelServer, chat, said, sse
from tests.support.vendors import strict
from tests.support.vendors.rules import ANSWER
from tests.support.waiting import eventually

TOOLS = '''
from onceward import tool

@tool
def weather(city: str) -> str:
    """The weather in a city."""
    with open("asked", "a") as asked:
        print(city, file=asked)
    return "sunny"
'''
AGENT = {"id": "a", "provider": "main", "model": "m"}


@pytest.mark.parametrize("wire", WIRES)
async def test_signed_reasoning_is_replayed_after_a_kill(shell, wire):
    thinking = {"thinking": {"type": "adaptive"}} if wire == "anthropic" else {}
    async with ModelServer(strict(wire), Answer([HANG]), strict(wire)) as server:
        spec = {
            "providers": {"main": server.provider(wire)},
            "tool_sources": [{"type": "python", "path": "tools.py"}],
            "agents": [AGENT | {"tools": ["weather"], "options": thinking}],
        }
        (shell.folder / "spec.yaml").write_text(json.dumps(spec))
        (shell.folder / "tools.py").write_text(TOOLS)
        command = "run", "spec.yaml", "Oslo and Lima?", "--run-id", "r", "--json"
        first = shell.start(*command, ONCEWARD_LEASE_TTL="1")
        await eventually(lambda: len(server.requests) == 2, "the second turn")
        first.kill()
        result = (await asyncio.to_thread(shell, *command)).json
    assert (result["status"], result["output"]) == ("completed", ANSWER)
    assert (shell.folder / "asked").read_text().split() == ["Oslo", "Lima"]
    assert len(server.requests) == 4
    assert server.requests[2].body == server.requests[1].body


async def test_a_turn_that_fails_after_content_is_retried_and_its_text_dropped(tmp_path):
    shown = asyncio.Event()
    overloaded = {"error": {"type": "overloaded_error", "message": "Busy"}}
    broken = Answer([sse(chat(content="Half")), shown, sse(overloaded)])
    async with ModelServer(broken, said("Whole")) as server:
        spec = Spec.model_validate({"providers": {"main": server.provider()}, "agents": [AGENT]})
        async with AsyncClient(spec, database_url=f"sqlite:///{tmp_path}/db") as client:
            run, screen = await client.start("Hi"), []
            async for update in client.watch(run.run_id):
                if update.HasField("delta"):
                    screen = [*screen * (not update.delta.reset), update.delta.text]
                    shown.set()
            result = await client.wait(run.run_id)
    assert "".join(screen) == result.output == "Whole"
    assert server.requests[1].body == server.requests[0].body
