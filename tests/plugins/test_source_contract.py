import json

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from onceward.testing.contracts import ToolSourceContract
from tests.plugins.mcp import server as mcp_server
from tests.plugins.openapi.documents import fields, operation
from tests.support.processes import ROOT
from tests.support.sources import serving, typescript_server


class Refunds(ToolSourceContract):
    working_call = "refund", {"order_id": "A-1001", "amount": 5}
    refused_call = "refund", {"order_id": "A-1001", "amount": -5}

    @pytest.fixture
    def effects(self, folder):
        (ledger := folder / "bank.jsonl").touch()
        return lambda: len(ledger.read_text().splitlines())


class TestPython(Refunds):
    @pytest.fixture
    def entry(self, folder, monkeypatch):
        monkeypatch.chdir(folder)
        code = (ROOT / "examples/support/tools.py").read_text()
        (folder / "tools.py").write_text(code.replace("time.sleep(2)", "pass"))
        return {"type": "python", "path": "tools.py"}


class TestGrpc(Refunds):
    @pytest.fixture
    def entry(self, shell):
        server = shell.start(0, "bank.jsonl", program=typescript_server())
        return {"type": "grpc", "address": server.address}


class TestOpenApi(Refunds):
    @pytest.fixture
    async def entry(self, folder):
        async def refund(request):
            if json.loads(await request.read())["amount"] < 0:
                return web.json_response({"error": "Too little."}, status=422)
            with (folder / "bank.jsonl").open("a") as bank:
                print("paid", file=bank)
            return web.json_response({})

        body = fields(order_id={"type": "string"}, amount={"type": "number"})
        paths = {"/refunds": {"post": operation("refund", body=body)}}
        (folder / "api.json").write_text(json.dumps({"openapi": "3.0.3", "paths": paths}))
        async with RawTestServer(refund) as backend:
            url = str(backend.make_url(""))
            yield {"type": "openapi", "path": "api.json", "base_url": url, "allow": ["*"]}


class TestMcp(ToolSourceContract):
    working_call = "picture", {}
    refused_call = "refuse", {}

    @pytest.fixture
    def calls(self):
        return []

    @pytest.fixture
    def effects(self, calls):
        return lambda: calls.count("picture")

    @pytest.fixture
    async def entry(self, calls):
        async with serving(mcp_server.build(calls).streamable_http_app()) as url:
            yield {"type": "mcp", "url": f"{url}/mcp"}
