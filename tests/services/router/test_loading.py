import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.graphs import (
    END,
    action,
    ask,
    call,
    command,
    edge,
    gate,
    graph,
    note,
    refusal,
    step,
    view,
    write_provider,
)
from tests.support.processes import ROOT

A = step("a")
LOOK = {"look.yaml": action("look", "command", "read", command="true")}
DELEGATABLE = {"authority": "x", "delegatable": True}
REASON = {"code": "route.a", "kind": "route-reason", "summary": "s"}


def reading(files):
    return [graph([step("a", resources={"required": list(files)}), END])], {"files": files}


def with_codes(*codes, files=None):
    catalog = {"codes.yaml": {"schema": "agent-graph.code-catalog.v1", "codes": codes}}
    return [graph([A, END])], {
        "catalogs": {"codes": "codes.yaml"},
        "files": catalog | (files or {}),
    }


def viewing(materializer):
    graphs, more = reading({"v.yaml": view("v", "m.yaml")})
    return graphs, {"files": more["files"] | {"m.yaml": materializer}}


def alone(*nodes, edges=None, **fields):
    return [graph(list(nodes), edges, **fields)], {"files": LOOK}


# Where it can be, each provider has a second fault, which a later check would find.
FAULTS = [
    ("graph-node-duplicate", alone(A, A)),
    ("graph-terminal-missing", alone(A, entrypoints={"default": "x"})),
    ("graph-entry-missing", alone(A, END, edges=[edge("a", "x")], entrypoints={"default": "x"})),
    ("graph-edge-node-missing", alone(A, END, edges=[edge("end", "x")])),
    ("graph-terminal-edge-invalid", alone(A, END, edges=[edge("end", "end", kind="repeat")])),
    ("graph-edge-duplicate", alone(A, END, edges=[edge("a", "a"), edge("a", "a", "completed")])),
    ("graph-repeat-target-invalid", alone(A, END, edges=[edge("a", "end", kind="repeat")])),
    ("graph-gated-by-source-invalid", alone(A, END, edges=[edge("a", "a", kind="gatedBy")])),
    ("graph-flow-cycle", alone(step("a", "absent.yaml"), END, edges=[edge("a", "a")])),
    ("graph-id-duplicate", ([graph([call("c", "x"), END])] * 2, {})),
    ("subgraph-missing", alone(call("c", "x"), step("a", "absent.yaml"), END)),
    ("subgraph-entry-missing", alone(call("c", "main", "x"), END)),
    ("file-missing", alone(call("c", "main"), step("a", "absent.yaml"), END)),
    ("file-read-failed", alone(step("a", "."), END)),
    ("graph-recursion", alone(call("c", "main"), END)),
    (
        "gate-inspection-effect-invalid",
        alone(gate("g", inspectionAction="step.yaml", delegated={}), END),
    ),
    (
        "gate-delegated-policy-invalid",
        alone(gate("g", delegated={}, resolutionAction="look.yaml"), END),
    ),
    (
        "gate-delegated-inspection-missing",
        alone(gate("g", gate=DELEGATABLE, delegated={"inspection": "skip"}), END),
    ),
    (
        "gate-resolution-effect-invalid",
        alone(gate("g", gate=DELEGATABLE, delegated={"resolutionAction": "look.yaml"}), END),
    ),
    (
        "action-id-duplicate",
        ([graph([A, step("b", "b.yaml"), END])], {"files": {"b.yaml": action("step")}}),
    ),
    ("resource-id-duplicate", reading({"a.md": note("x"), "b.md": note("x")})),
    ("frontmatter-missing", reading({"a.yaml": "id: x"})),
    ("frontmatter-invalid", reading({"a.md": "---\n- x\n---\n"})),
    ("resource-metadata-invalid", reading({"a.md": note(7)})),
    ("resource-kind-invalid", reading({"a.md": note("x", kind="context-view")})),
    ("parse-failed", reading({"a.yaml": "a: 1\na: 2"})),
    ("parse-failed", reading({"a.json": "[" * 100_000})),
    ("code-catalog-code-duplicate", with_codes(REASON | {"document": "absent.md"}, REASON)),
    (
        "code-document-dynamic",
        with_codes(REASON | {"document": "v.yaml"}, files={"v.yaml": view("v", "x")}),
    ),
    ("route-reason-code-missing", with_codes()),
    ("route-reason-code-kind-invalid", with_codes(REASON | {"kind": "diagnostic"})),
    ("materializer-effect-invalid", viewing(action("m", files=["absent"]))),
    ("materializer-runner-invalid", viewing(action("m", effect="read", files=["absent"]))),
    ("schema-invalid", with_codes(REASON | {"severity": "info"})),
    ("schema-invalid", alone(step("a", "../step.yaml"), END)),
    ("schema-invalid", alone(step("a", "/etc/step.yaml"), END)),
    ("schema-invalid", alone(step("a", "C:/step.yaml"), END)),
    ("schema-invalid", alone(step("a", satisfiedBy=[]), END)),
    (
        "schema-invalid",
        alone(step("a", requiresFacts=[{"path": "a", "exists": True, "equals": 1}]), END),
    ),
    ("schema-invalid", alone(A, END | {"reasonCode": "route.end"})),
    ("schema-invalid", alone(step("a\n"), END)),
]


@pytest.mark.parametrize(("code", "provider"), FAULTS, ids=[code for code, _ in FAULTS])
def test_the_first_fault_is_reported(code, provider):
    graphs, more = provider
    write_provider(".", *graphs, **more)
    assert refusal("validate") == code


def test_a_violation_names_its_keyword_and_place():
    write_provider(".", graph([step("a", colour="red"), END]))
    (diagnostic,) = json.loads(command("validate", "--json").err)["error"]["diagnostics"]
    assert diagnostic["code"] == "schema.additionalProperties"
    assert "/nodes/0" in diagnostic["message"]
    assert "colour" in diagnostic["message"]


@pytest.mark.parametrize("link", ["docs/a.md", "docs"])
def test_a_link_may_not_leave_the_provider(link):
    graphs, more = reading({"docs/a.md": note("a")})
    manifest = write_provider("p", *graphs, **more)
    Path("p", link).rename("p/inside")
    Path("p", link).symlink_to(Path("p/inside").absolute())
    assert ask("-m", manifest, "validate")["state"] == "valid"

    Path("p/inside").rename("p-outside")
    Path("p/inside").symlink_to(Path("p-outside").absolute())
    assert refusal("-m", manifest, "validate") == "path-symlink-outside-provider"


def test_a_pipe_is_refused_rather_than_waited_on():
    write_provider(".", graph([step("a", "pipe.yaml"), END]))
    os.mkfifo("pipe.yaml")
    assert refusal("validate") == "file-read-failed"


def test_frontmatter_may_be_saved_by_windows():
    text = (
        "\ufeff---\r\nid: a\r\nkind: template\r\nmediaType: x/y\r\nmedia-type: text/csv\r\n---\r\n"
    )
    graphs, more = reading({"./a.md": text})
    write_provider(".", *graphs, **more)
    assert ask("resource", "locate", "a")["mediaType"] == "text/csv"


def test_the_revision_follows_the_closure_and_nothing_else():
    agent = action("step", "agent", skill="skill/SKILL.md")
    write_provider(".", graph([A, END]), files={"step.yaml": agent, "skill/SKILL.md": "no head"})
    first = ask("evaluate", "main")["revision"]
    assert refusal("route", "main") == "frontmatter-missing"

    Path("unused.md").write_text("x")
    Path("skill/link").symlink_to("../unused.md")
    Path("provider.yaml").write_text("# a comment\n" + Path("provider.yaml").read_text())
    assert ask("evaluate", "main")["revision"] == first
    Path("skill/.hidden").write_text("x")
    assert ask("evaluate", "main")["revision"] != first


def test_the_committed_schemas_are_current():
    subprocess.run(
        [sys.executable, ROOT / "scripts/generate_graph_schemas.py", "--check"], check=True
    )
