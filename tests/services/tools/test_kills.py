"""An agent's executor is killed after a write has taken effect, and before its answer is in."""

import asyncio
import json
import shlex

from fastapi import FastAPI

from tests.support.sources import filesystem_server, serving, typescript_server
from tests.support.waiting import eventually


async def killed_and_run_again(shell, source, tool, arguments, has_acted):
    replies = [{"tool_calls": [{"name": tool, "arguments": arguments}]}, "Done."]
    spec = {
        "providers": {"script": {"driver": "scripted", "replies": replies}},
        "tool_sources": [source],
        "agents": [{"id": "clerk", "provider": "script", "model": "any", "tools": [tool]}],
    }
    (shell.folder / "spec.yaml").write_text(json.dumps(spec))
    command = ["run", "spec.yaml", "Go.", "--run-id", "r", "--json"]
    first = shell.start(*command, ONCEWARD_LEASE_TTL="0.5")
    await eventually(lambda: has_acted() or not first.alive, "the write")
    assert first.alive, first.log
    first.kill()
    return (await asyncio.to_thread(shell, *command)).json


async def test_the_reference_mcp_server(shell, tmp_path):
    (tally := tmp_path / "tally.txt").write_text("count:\n")
    # The filter withholds the answer to an edit, and passes on everything else.
    server = f"{shlex.join(filesystem_server(tmp_path))} | grep --line-buffered -v 'original'"
    edit = {"path": str(tally), "edits": [{"oldText": "count:", "newText": "count:|"}]}
    source = {"type": "mcp", "command": ["sh", "-c", server], "trust_hints": True}
    run = await killed_and_run_again(
        shell, source, "edit_file", edit, lambda: "|" in tally.read_text()
    )
    assert [item["kind"] for item in run["waiting"]] == ["reconciliation"]
    assert tally.read_text() == "count:|\n"


async def test_an_api_served_by_fastapi(shell):
    app, refunds = FastAPI(), []

    @app.put("/orders/{id}/refund", operation_id="refund")
    async def refund(id: int):
        refunds.append(id)
        await asyncio.Event().wait()

    async with serving(app) as url:
        source = {"type": "openapi", "base_url": url, "url": "/openapi.json", "allow": "refund"}
        run = await killed_and_run_again(shell, source, "refund", {"id": 7}, lambda: refunds)
    assert [item["kind"] for item in run["waiting"]] == ["reconciliation"]
    assert refunds == [7]


async def test_the_typescript_server_whose_reconciler_settles_it(shell, tmp_path):
    (ledger := tmp_path / "ledger").touch()
    server = shell.start(0, ledger, program=typescript_server(), ANSWER_DELAY_MS="600000")
    source = {"type": "grpc", "address": server.address}
    order = {"order_id": "A1", "amount": 5}
    run = await killed_and_run_again(shell, source, "refund", order, ledger.read_text)
    assert (run["status"], run["output"]) == ("completed", "Done.")
    assert len(ledger.read_text().splitlines()) == 1
