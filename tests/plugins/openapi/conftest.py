import json
from contextlib import AsyncExitStack

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.support.sources import inventory


class Backend:
    """Records what arrives, byte for byte, and answers with `answer`."""

    def __init__(self, folder, stack):
        self.folder, self.stack, self.requests = folder, stack, []
        self.server = RawTestServer(self.handle)

    async def answer(self, request):
        return web.json_response({"ok": True})

    async def handle(self, request):
        self.requests.append((request, await request.content.read()))
        return await self.answer(request)

    @property
    def last(self):
        request, body = self.requests[-1]
        return request.method, request.raw_path, body

    @property
    def headers(self):
        return self.requests[-1][0].headers

    async def tools(self, paths, schemas=None, prefix_path="", **options):
        document = {"openapi": "3.0.3", "paths": paths, "components": {"schemas": schemas or {}}}
        (self.folder / "api.json").write_text(json.dumps(document))
        source = {"type": "openapi", "path": "api.json", "allow": ["*"]}
        source["base_url"] = f"http://127.0.0.1:{self.server.port}{prefix_path}"
        return await self.stack.enter_async_context(inventory(source | options, folder=self.folder))


@pytest.fixture
async def backend(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_SECRET", "example-secret")
    async with AsyncExitStack() as stack:
        made = Backend(tmp_path, stack)
        await stack.enter_async_context(made.server)
        yield made
