import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from onceward.testing.contracts import CallbackContract

CODE = """
from onceward import Abort, Callback

class NoRefunds(Callback):
    def on_tool_call(self, context, call):
        return Abort("No refunds.") if call.request.name == "refund" else None
"""


class TestLogging(CallbackContract):
    @pytest.fixture
    def entry(self):
        return {"type": "logging"}


class TestPython(CallbackContract):
    @pytest.fixture
    def entry(self, folder):
        (folder / "rules.py").write_text(CODE)
        return {"type": "python", "path": "rules.py", "object": "NoRefunds"}


class TestWebhook(CallbackContract):
    @pytest.fixture
    async def entry(self, monkeypatch):
        async def accept(_):
            return web.Response(status=204)

        monkeypatch.setenv("HOOK_KEY", "a-key-for-signing")
        async with RawTestServer(accept) as server:
            yield {"type": "webhook", "url": str(server.make_url("/")), "secret_env": "HOOK_KEY"}
