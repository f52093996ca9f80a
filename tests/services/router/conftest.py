import json

import pytest

from tests.support.graphs import PROVIDERS
from tests.support.processes import Shell

TOKENS = {
    "operator": {"role": "operator"},
    "caller": {"role": "caller", "user": "carol"},
    "stranger": {"role": "operator", "tenant": "other"},
}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def router(tmp_path_factory):
    """Connection settings for each token of a router that has loaded two recorded providers."""
    folder = tmp_path_factory.mktemp("router")
    spec = {"graph_providers": [str(PROVIDERS / "bakery"), str(PROVIDERS / "loans/provider.yaml")]}
    (folder / "spec.yaml").write_text(json.dumps(spec))
    tokens = [{"token": f"{name}-0123456789abcdef", **holder} for name, holder in TOKENS.items()]
    with Shell(folder, ONCEWARD_TOKENS=json.dumps(tokens)) as shell:
        address = shell.serve("spec.yaml", "--only", "router").address
        yield {name: {"address": address, "token": f"{name}-0123456789abcdef"} for name in TOKENS}


@pytest.fixture(params=["files", "server"])
def either_way(request, monkeypatch):
    """Commands work on local files, and then against a server."""
    if request.param == "server":
        for name, value in request.getfixturevalue("router")["operator"].items():
            monkeypatch.setenv(f"ONCEWARD_{name.upper()}", value)
    return request.param
