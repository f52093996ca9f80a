import json

import pytest
from typer.testing import CliRunner

from onceward import Client
from onceward_services.cli.main import load
from tests.support.specs import command, write

SPEC = """
providers:
  p:
    driver: scripted
    replies: [{tool_calls: [{name: refund, arguments: {amount: 500}}]}, Done.]
tool_sources: [{type: python, path: tools.py}]
agents: [{id: clerk, provider: p, model: m, tools: [refund]}]
"""
TOOLS = """
from onceward import tool

@tool
def refund(amount: float) -> str:
    return "refunded"
"""


@pytest.fixture(params=["embedded", "server"])
def run_id(request, shell, monkeypatch):
    """Of a run that made a large refund."""
    write("spec.yaml", SPEC), write("tools.py", TOOLS)
    if request.param == "server":
        monkeypatch.setenv("ONCEWARD_ADDRESS", shell.serve("spec.yaml").address)
    with Client("spec.yaml") as client:
        return client.run("Go").run_id


def output(*arguments):
    done = command(*arguments)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout) if "--json" in arguments else done.stdout


def answering(answer, *arguments):
    return CliRunner().invoke(load("learn"), arguments, input=answer)


def test_from_a_correction_to_a_guard_and_from_a_candidate_to_a_rule(run_id):
    rule = "Never refund more than 100."
    tried = output("correct", rule, "--guard", "args.amount > 100", "--tool", "ref*", "--dry-run")
    assert f"blocked 1 of 1 recent calls.\n  {run_id} 1.0  refund(amount=500)" in tried
    name, binds = output("correct", rule, "--agent", "clerk").split(" ", 1)
    assert binds == "now binds agent clerk.\n"
    assert "Proposed guard: refund when" in output(
        "learn", "feedback", run_id, "corrected", "--on", name
    )
    assert answering("n\n", "confirm", name).exit_code == 1
    assert "guard_proposed" in output("learn", "maintain")
    assert "refund(amount=500)" in answering("y\n", "confirm", name).output
    edited = output("learn", "edit", name, "--tool", "*", "--json")["guard"]
    assert edited == {"tools": ["*"], "condition": "has(args.amount) && args.amount > 100"}

    lesson = output("learn", "add", "rule", "Look up the order first.", "--json")
    confirm = "learn", "confirm", lesson["id"], "--digest", lesson["digest"]
    assert "needs 3" in command(*confirm).stderr
    assert "promote_tasks=1\n" in output("learn", "thresholds", "promote_tasks=1")
    output("learn", "feedback", run_id, "helped", "--on", lesson["id"], "--check", "tests")
    assert output(*confirm) == f"{lesson['id']} is active.\n"
    assert "helped in 1 tasks" in output("learn", "show", lesson["id"])
    assert lesson["id"] in output("learn", "search", "orders")
    assert "promoted" in output("learn", "ledger", lesson["id"])

    assert ".agents/rules/look-up-the-order-first" in output("learn", "export")
    assert output("learn", "import") == "0 quarantined, 2 unchanged, 0 stale, 1 skipped.\n"
    output("learn", "retire", name)
    assert output("learn", "list", "--json")["corrections"] == []
    assert name in output("learn", "list", "--state", "retired")


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["correct", "No.", "--guard", "args.", "--tool", "x"], 2, "not valid CEL"),
        (["correct", "No.", "--guard", "true"], 2, "tools"),
        (["learn", "add", "hunch", "Text."], 2, "rule, workflow, skill"),
        (["learn", "list", "--state", "new"], 2, "candidate"),
        (["learn", "feedback", "nothing", "helped"], 1, "no run"),
        (["learn", "thresholds", "window"], 2, "promote_tasks=5"),
        (["learn", "show", "l-0"], 1, "no lesson"),
    ],
)
def test_a_mistake_gets_one_clear_line(monkeypatch, learning_urls, arguments, code, message):
    monkeypatch.setenv("ONCEWARD_DATABASE_URL", learning_urls["sqlite"])
    done = command(*arguments)
    assert (done.exit_code, done.stderr.count("\n")) == (code, 1)
    assert message in done.stderr
