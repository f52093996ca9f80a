from contextlib import AsyncExitStack, asynccontextmanager

import pytest

from onceward import AsyncClient
from onceward.api.executor.v1.call_pb2 import CallResult
from onceward.hooks import hookimpl
from onceward.spec.document import Spec
from onceward.tools.base import Tool


class Shop:
    """A plugin with one tool source, whose list a test can change. It records each call."""

    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        self.listed, self.calls, self.requests = {}, [], []

    def offer(self, name, description="", parameters=None, result="done", **more):
        async def invoke(arguments, context):
            self.calls.append((name, arguments))
            if isinstance(result, Exception):
                raise result
            return CallResult(text=result)

        schema = parameters or {"type": "object"}
        self.listed[name] = Tool(
            name=name, description=description, parameters=schema, invoke=invoke, **more
        )

    async def tools(self):
        return list(self.listed.values())

    @hookimpl
    def onceward_tool_sources(self):
        @asynccontextmanager
        async def opened(*_):
            yield self

        return {"shop": opened}

    async def client(self, *turns, agent=None, source=None, plugins=(), **setup):
        """An embedded client. Each turn is the calls of one reply, as (name, arguments)."""

        async def respond(model_setup, history):
            self.requests.append(model_setup)
            turn = len(history) // 2
            calls = turns[turn] if turn < len(turns) else ()
            return {"text": "ok", "tool_calls": [{"name": n, "arguments": a} for n, a in calls]}

        spec = {
            "providers": {"script": {"driver": "scripted", "respond": respond}},
            "tool_sources": [{"type": "shop"} | (source or {})],
            "agents": [{"id": "clerk", "provider": "script", "model": "any"} | (agent or {})],
            "notify": list(setup.get("callbacks", ())),
        }
        setup.setdefault("database_url", f"sqlite:///{self.folder}/onceward.db")
        client = AsyncClient(Spec.model_validate(spec), plugins=[self, *plugins], **setup)
        await self.stack.enter_async_context(client)
        await client.targets()  # Sources are opened at the first request.
        return client


@pytest.fixture
async def shop(tmp_path):
    async with AsyncExitStack() as stack:
        yield Shop(tmp_path, stack)
