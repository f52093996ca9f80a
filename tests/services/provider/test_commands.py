"""`onceward model check`, and what `onceward validate` says of models."""

import asyncio
import json

from tests.support.models import ModelServer, failing
from tests.support.vendors import strict

TOOLS = '''
from pathlib import Path
from onceward import tool

@tool
def weather(city: str) -> str:
    """The weather in a city."""
    Path("ran").touch()
'''
WRONG = """\
providers:
  local: {driver: openai, base_url: "http://127.0.0.1:9", output_budget: {ceiling: 100}}
  typo:
    driver: openai
    wire_apl: responses
  nameless: {max_concurrency: 2}
  anthropic: {max_concurrency: 2}
agents:
  - id: options
    provider: Anthropic
    model: claude-sonnet-4-5
    options:
      temprature: 1
  - id: long
    provider: local
    model: m
    max_output_tokens: 101
  - id: parent
    provider: openai
    model: gpt-4o
    budget: {max_cost_usd: 1}
    tools: [{agent: child}]
  - id: child
    provider: openai
    model: gpt-4o
    fallbacks:
      - {provider: local, model: m}
  - {id: unaffected, provider: typo, model: m}
  - {id: keyless, provider: vertex, model: m}
"""


async def test_model_check_makes_one_call_and_runs_no_tool(shell):
    async with ModelServer(strict("responses"), strict("responses"), failing(404)) as server:
        spec = {
            "providers": {"main": server.provider("responses")},
            "tool_sources": [{"type": "python", "path": "tools.py"}],
            "agents": [{"id": "a", "provider": "main", "model": "m", "tools": ["weather"]}],
        }
        (shell.folder / "spec.yaml").write_text(json.dumps(spec))
        (shell.folder / "tools.py").write_text(TOOLS)
        checked, told, failed = [
            await asyncio.to_thread(shell, "model", "check", "spec.yaml", *flags)
            for flags in (["--json"], ["Oslo?", "--agent", "a"], ["--json"])
        ]
    assert checked.json["tool_calls"] == [{"name": "weather", "arguments": {"city": "Oslo"}}]
    assert (checked.json["text"], checked.json["stop_reason"]) == ("Looking.", "tool_use")
    assert checked.json["usage"]["input_tokens"] == 30
    assert told.out == 'Looking.\nIt would call weather({"city": "Oslo"})\n'
    assert (failed.code, failed.json["error"]["kind"]) == (1, "not_found")
    assert "wire_api" in failed.err
    assert not (shell.folder / "ran").exists()


def test_wrong_models_are_refused_at_load_without_keys(shell):
    (shell.folder / "spec.yaml").write_text(WRONG)
    errors = shell("validate", "spec.yaml", "--json").json["errors"]
    assert [(error["line"], error["kind"]) for error in errors] == [
        (5, "invalid_provider"),
        (6, "invalid_provider"),
        (13, "agent_build"),
        (17, "agent_build"),
        (27, "agent_build"),
    ]
    assert "Did you mean 'wire_api'?" in errors[0]["message"]
    assert "Did you mean 'temperature'?" in errors[2]["message"]
    assert "ceiling of 100" in errors[3]["message"]
    assert "providers.local.prices" in errors[4]["message"]
