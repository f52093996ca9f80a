import json
from pathlib import Path

import psutil
import pytest

from onceward import Client, OncewardError
from tests.support.graphs import END, action, ask, graph, note, refusal, step, view, write_provider
from tests.support.waiting import wait_for

REVISION = "sha256:" + "0" * 64
MATERIALIZE = ["resource", "materialize", "v", "--cache", "cache", "--revision", REVISION]


def provide(script, media_type="text/plain"):
    files = {
        "v.yaml": view("v", "m.yaml", media_type),
        "m.yaml": action("m", "script", "read", runtime="shell", entry="m.sh", args=["it's $x"]),
        "m.sh": script,
        "n.md": note("n"),
    }
    reader = step("a", resources={"required": ["v.yaml", "n.md"]})
    write_provider(".", graph([reader, END]), files=files)


def test_a_view_is_cached_by_digest_and_sees_only_listed_variables(monkeypatch):
    monkeypatch.setenv("PRIVATE", "hidden")
    provide(
        'cat; echo "$1|$PRIVATE|$AGENT_GRAPH_INPUT|$AGENT_GRAPH_REVISION|$PWD"', "text/markdown"
    )
    Path("work").mkdir()
    found = ask(*MATERIALIZE, "--input", {"a": 1}, "--workspace", "work")
    file = Path(found["filePath"])
    assert file.read_text() == f'it\'s $x||{{"a":1}}|{REVISION}|{Path("work").resolve()}\n'
    assert f"sha256:{file.name}" == found["digest"] + ".md"
    assert "materialize" not in found
    assert json.loads(file.with_suffix(".receipt.json").read_text())["revision"] == REVISION


@pytest.mark.parametrize(
    ("script", "flags", "code"),
    [
        ("wait", ["--timeout-ms", "500"], "materializer-timeout"),
        ("exit 0", ["--timeout-ms", "500"], "materializer-timeout"),
        ("yes", [], "materializer-output-limit"),
        ("echo four", ["--max-output-bytes", "4"], "materializer-output-limit"),
        ("yes >&2", [], "materializer-error-limit"),
    ],
)
def test_past_a_limit_the_whole_process_group_is_killed(script, flags, code):
    provide(f"sleep 600 & echo $! > pid\n{script}")
    assert refusal(*MATERIALIZE, *flags) == code
    assert not Path("cache").exists()

    def gone():
        try:
            return psutil.Process(int(Path("pid").read_text())).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(gone, "the materializer's child to end")


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (MATERIALIZE, "materializer-failed"),
        ([*MATERIALIZE, "--workspace", "absent"], "materializer-failed"),
        ([*MATERIALIZE, "--revision", "r1"], "revision-invalid"),
        ([*MATERIALIZE, "--timeout-ms", "0"], "option-invalid"),
        (
            [word.replace("v", "n") if word == "v" else word for word in MATERIALIZE],
            "resource-static",
        ),
    ],
)
def test_a_failure_writes_nothing(arguments, code):
    provide("echo part; exit 3")
    assert refusal(*arguments) == code
    assert not Path("cache").exists()


def test_the_service_passes_on_listed_variables_and_hides_their_values(monkeypatch):
    monkeypatch.setenv("VIEW_KEY", "a-key-for-the-view")
    provide('[ "$AGENT_GRAPH_INPUT" = 1 ] && sleep 600; echo "$VIEW_KEY $ONCEWARD_TENANT"')
    Path("spec.yaml").write_text("graph_providers: [{path: ., env: [VIEW_KEY]}]")
    with Client("spec.yaml") as client:
        assert client.graphs.materialize("test", "v", REVISION).data == b"[redacted] default\n"
        with pytest.raises(OncewardError) as raised:
            client.graphs.materialize("test", "v", REVISION, input=1, timeout=0.1)
    assert raised.value.kind == "materializer-timeout"
