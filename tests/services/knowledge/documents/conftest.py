import pytest

from onceward import AsyncClient
from tests.support.processes import Shell


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def knowledge_server(tmp_path_factory):
    with Shell(tmp_path_factory.mktemp("knowledge")) as shell:
        yield shell.serve("--only", "knowledge").address


@pytest.fixture(scope="session")
def shared_urls(request, tmp_path_factory):
    """One database of each kind for the whole session, made when first asked for."""

    class Urls(dict):
        def __missing__(self, kind):
            self[kind] = f"sqlite:///{tmp_path_factory.mktemp('knowledge')}/onceward.db"
            if kind == "postgres":
                self[kind] = request.getfixturevalue("postgres").new_database()
            return self[kind]

    return Urls()


async def emptied(client):
    for base in await client.knowledge.bases():
        await client.knowledge.remove_base(base.name)
    return client


@pytest.fixture(params=["sqlite", "postgres"])
async def url(request, shared_urls):
    """A database of each kind, with no bases."""
    async with AsyncClient(database_url=shared_urls[request.param]) as client:
        await emptied(client)
    return shared_urls[request.param]


@pytest.fixture(params=["sqlite", "postgres", "grpc"])
async def client(request, shared_urls):
    """Embedded on each database, and then over gRPC. It has no bases."""
    if request.param == "grpc":
        settings = {"address": request.getfixturevalue("knowledge_server")}
    else:
        settings = {"database_url": shared_urls[request.param]}
    async with AsyncClient(**settings) as opened:
        yield await emptied(opened)


@pytest.fixture
async def local(shared_urls):
    """For what does not depend on the database or the transport."""
    async with AsyncClient(database_url=shared_urls["sqlite"]) as opened:
        yield await emptied(opened)
