import asyncio
import json
import uuid
from pathlib import Path

import pytest

from onceward import AsyncClient, OncewardError
from onceward.api.router.v1 import run_pb2
from tests.support.graphs import PROVIDERS, ask, refusal

LOANS = ["-m", PROVIDERS / "loans"]


@pytest.fixture
def state(either_way):
    """A run that has just started."""
    flags = [*LOANS, "--state", f"runs/{uuid.uuid4()}"]
    ask("run", "start", "main", *flags, "--facts", {"a": 1}, "--workspace", "desk")
    return flags


def test_a_run_keeps_state_and_logs_each_change(state):
    assert refusal("run", "start", "main", *state) == "run-target-exists"
    assert ask("run", "facts", *state, "--set", {"c": 2, "b": 2})["facts"] == {
        "a": 1,
        "b": 2,
        "c": 2,
    }
    assert ask("run", "facts", *state, "--set", {"z": 1}, "--replace")["facts"] == {"z": 1}
    ask("run", "authority", *state, "--set", "x", "desk.lend", "x")
    assert ask("route", "main", *state)["gate"]["resolution"] == "session-authority"
    ask("run", "record", "main/lend", "completed", *state, "--detail", {"by": "me"})

    evaluation = ask("run", "status", *state)["evaluation"]
    assert evaluation == ask("evaluate", "main", *state)
    route = ask("route", "main", *state)
    assert route["node"] == "hand-over"
    assert route["commandPlan"][0]["workingDirectory"] == str(Path("desk").absolute())
    assert ask("route", "main", *state, "--outcomes", {"main/lend": "pending"})["node"] == "lend"
    events = ask("run", "events", *state)["events"]
    assert [(e["sequence"], e["type"], e.get("detail")) for e in events] == [
        (1, "run.started", None),
        (2, "facts.updated", {"keys": ["b", "c"]}),
        (3, "facts.replaced", {"keys": ["z"]}),
        (4, "authorities.updated", {"authorities": ["desk.lend", "x"]}),
        (5, "node.outcome-recorded", {"by": "me"}),
    ]
    assert refusal("run", "status", *state, "-m", PROVIDERS / "ferry") == "run-provider-mismatch"
    assert refusal("run", "record", "main/lend", "done", *state) == "outcome-invalid"


def test_a_record_can_be_repeated_and_can_insist_on_a_revision(state):
    seen = ["--revision", ask("run", "status", *state)["evaluation"]["revision"]]
    first = ask("run", "record", "main/lend", "completed", *state, *seen)
    assert ask("run", "record", "main/lend", "completed", *state, *seen) == first
    assert refusal("run", "record", "main/lend", "failed", *state, *seen) == "route-revision-stale"
    assert refusal("run", "facts", "--set", {}, *state, *seen) == "route-revision-stale"
    assert ask("run", "events", *state)["events"] == first["events"]


def test_authorities_do_not_survive_a_checkpoint(state):
    run = ask("run", "authority", *state, "--set", "desk.lend")
    saved, again = state[-1] + ".saved", state[-1] + ".again"
    ask("run", "checkpoint", *state, "--to", saved)
    assert refusal("run", "checkpoint", *state, "--to", saved) == "run-target-exists"
    assert refusal("run", "resume", saved, *state) == "run-target-exists"
    resumed = ask("run", "resume", saved, "--state", again)
    assert (resumed["id"], resumed["authorities"]) == (run["id"], [])
    assert [e["type"] for e in resumed["events"][2:]] == ["run.checkpointed", "run.resumed"]
    assert ask("run", "events", *state)["events"] == resumed["events"][:-1]
    assert ask("run", "status", *state)["evaluation"]["statusCode"] == "actionable"
    assert (
        ask("run", "status", *LOANS, "--state", saved)["evaluation"]["statusCode"] == "waiting-user"
    )


def test_concurrent_records_in_a_file_all_survive(shell):
    ask("run", "start", "main", *LOANS, "--state", "run.json")
    record = ["graph", "run", "record", "--state", "run.json"]
    writers = [shell.start(*record, f"main/n{n}", "completed") for n in range(8)]
    assert [writer.finish().code for writer in writers] == [0] * 8
    run = json.loads(Path("run.json").read_text())
    assert len(run["outcomes"]) == 8
    assert [event["sequence"] for event in run["events"]] == list(range(1, 10))


async def test_concurrent_changes_in_the_store_take_turns(database_url):
    Path("spec.yaml").write_text(f"graph_providers: [{PROVIDERS / 'loans'}]")
    async with AsyncClient("spec.yaml", database_url=database_url) as client:
        graphs = client.graphs

        async def winners(attempts):
            results = await asyncio.gather(*attempts, return_exceptions=True)
            assert all(isinstance(result, dict | OncewardError) for result in results)
            return sum(isinstance(result, dict) for result in results)

        assert await winners(graphs.start_run("r", "demo/loans", "main") for _ in range(6)) == 1
        assert await winners(graphs.record("r", f"n{n}", "failed") for n in range(20)) == 20
        seen = (await graphs.status("r"))[1].revision
        assert (
            await winners(graphs.record("r", f"m{n}", "failed", revision=seen) for n in range(6))
            == 1
        )
        assert len((await graphs.get_run("r"))["outcomes"]) == 21

        update = run_pb2.UpdateGraphRunRequest(name="r", merge_facts=b'{"a": 1}', request_id="once")
        await client.transport.call(update, run_pb2.UpdateGraphRunResponse)
        latest = await graphs.set_facts("r", {"a": 2})
        await client.transport.call(update, run_pb2.UpdateGraphRunResponse)
        assert await graphs.get_run("r") == latest
