import json

import pytest

from onceward import Client
from tests.support.processes import Shell
from tests.support.specs import command, write

OPERATORS = """
    providers:
      script: {driver: scripted, models: {from-the-file: [Done.]}}
    """
DAG = """
    agents: [{id: writer, provider: script}]
    workflows:
      - {id: d, type: workflow, tasks: [{id: t, agent: writer, prompt: {path: p.yaml}}]}
    """


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with Shell(tmp_path_factory.mktemp("server")) as shell:
        yield shell.serve(write(shell.folder / "spec.yaml", OPERATORS)).address


@pytest.fixture(autouse=True)
def _at_the_server(address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ONCEWARD_ADDRESS", address)


def test_prompt_files_are_read_in_and_the_workflow_runs():
    write("p.yaml", "{model: from-the-file, provider: Script, messages: 'Hi 😀'}")
    result = command("publish", write("team.yaml", DAG), "--json")
    assert json.loads(result.stdout) == {
        "name": "team",
        "targets": [{"agent": "writer"}, {"workflow": "d"}],
    }
    with Client() as client:
        assert client.run("", workflow="d").output == "Done."


def test_the_server_checks_names_at_the_lines_of_the_file():
    result = command("publish", write("a.yaml", "agents:\n  - id: a\n    provider: scrpt"))
    assert result.exit_code == 2
    assert "line 3: Agent 'a': Unknown provider 'scrpt'. Did you mean 'script'?" in result.stderr


def test_what_only_the_operator_may_set_is_refused():
    result = command("publish", write("a.yaml", OPERATORS))
    assert result.exit_code == 2
    assert "a.yaml:1: A published spec may not set `providers`" in result.stderr
