import shutil
from pathlib import Path

import pytest

from onceward import Client, OncewardError
from onceward.api.router.v1.provider_pb2 import Bundle, ProviderRef
from onceward.spec.problems import SpecError
from tests.support.graphs import PROVIDERS, ask

REVISION = "sha256:" + "0" * 64


def kind_of(function, *arguments, **keywords):
    with pytest.raises(OncewardError) as raised:
        function(*arguments, **keywords)
    return raised.value.kind


def built(provider_id, edit=None):
    """A bundle of the bakery under another id."""
    shutil.copytree(PROVIDERS / "bakery", "source", dirs_exist_ok=True)
    for path, (old, new) in (
        {"provider.yaml": ("demo/bakery", provider_id)} | (edit or {})
    ).items():
        Path("source", path).write_text(Path("source", path).read_text().replace(old, new))
    ask("-m", "source", "build", "bundle")
    shutil.rmtree("source")
    return "bundle"


def test_a_published_provider_is_read_by_id_and_digest_after_a_restart(database_url):
    with Client(database_url=database_url) as client:
        old = client.graphs.publish(built("mine"))
        recipe = client.graphs.locate("mine", "recipe")
        client.graphs.publish(built("mine", {"docs/recipe.md": ("yeast", "starter")}))
    shutil.rmtree("bundle")

    with Client(database_url=database_url) as client:
        graphs = client.graphs
        route = graphs.route("mine", "main")
        skill, current, _ = route.resources.required
        assert b"starter" in graphs.read("mine", current.id, current.digest)
        assert b"Rye" in graphs.read("mine", skill.id, skill.digest, file="notes.txt")
        assert b"batch" in graphs.read("mine", route.action.output_schema.id)
        assert kind_of(graphs.read, "mine", skill.id, file="../../codes.yaml") == "resource-missing"
        assert kind_of(graphs.read, "mine", "recipe", recipe.digest) == "resource-stale"
        assert b"yeast" in graphs.read(ProviderRef(digest=old.digest), "recipe", recipe.digest)
        assert [(p.id, p.trusted) for p in graphs.providers()] == [("mine", False)]


def test_only_what_the_operator_loaded_may_run(router):
    with Client(**router["operator"]) as client:
        graphs = client.graphs
        assert graphs.materialize("demo/bakery", "pantry", REVISION).data == b'{"flour":12}\n'
        graphs.publish(built("uploaded"))
        assert kind_of(graphs.materialize, "uploaded", "pantry", REVISION) == "provider-untrusted"

        namesake = built("demo/bakery", {"actions/pantry.yaml": ("flour", "sugar")})
        assert kind_of(graphs.publish, namesake) == "provider-reserved"
        ref = ProviderRef(digest=graphs.publish(namesake, unlisted=True).digest)
        assert kind_of(graphs.materialize, ref, "pantry", REVISION) == "provider-changed"


def test_tenants_and_users_are_kept_apart(router):
    with (
        Client(**router["operator"]) as owner,
        Client(**router["caller"]) as caller,
        Client(**router["stranger"]) as stranger,
    ):
        digest = owner.graphs.publish(built("private")).digest
        owner.graphs.start_run("secret", "private", "main")
        assert caller.graphs.evaluate("private", "main").primary_route.node == "mix"
        assert kind_of(caller.graphs.publish, "bundle") == "wrong_role"
        for ref in ("private", ProviderRef(digest=digest)):
            assert kind_of(stranger.graphs.inspect, ref) == "provider-missing"
        assert [p.id for p in stranger.graphs.providers()] == ["demo/bakery", "demo/loans"]
        for other in (caller, stranger):
            assert kind_of(other.graphs.get_run, "secret") == "run-missing"
            assert kind_of(other.graphs.record, "secret", "main/mix", "failed") == "run-missing"

        escaping = Bundle(manifest="../provider.yaml", files=[{"path": "../provider.yaml"}])
        assert kind_of(owner.graphs.publish, escaping) == "path-outside-provider"


def test_commands_can_name_a_provider_that_is_not_on_this_disk(router, monkeypatch):
    for name, value in router["operator"].items():
        monkeypatch.setenv(f"ONCEWARD_{name.upper()}", value)
    assert ask("-m", PROVIDERS / "ferry", "publish")["graphs"] == ["main", "crossing"]
    assert "demo/ferry" in [provider["id"] for provider in ask("list")["providers"]]
    ask("--provider", "demo/ferry", "run", "start", "main", "--state", "trip")
    assert ask("run", "status", "--state", "trip")["evaluation"]["primaryRoute"]["node"] == "sail"
    materialize = ["resource", "materialize", "pantry", "--cache", "c", "--revision", REVISION]
    assert Path(ask("--provider", "demo/bakery", *materialize)["filePath"]).suffix == ".json"


def test_a_provider_that_does_not_load_is_a_fault_of_the_spec():
    Path("spec.yaml").write_text(f"graph_providers:\n- {PROVIDERS / 'bad-cycle'}\n")
    with pytest.raises(SpecError) as raised, Client("spec.yaml") as client:
        client.graphs.providers()
    assert [(p.kind, p.line) for p in raised.value.problems] == [("graph-flow-cycle", 2)]
