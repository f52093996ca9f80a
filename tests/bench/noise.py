"""The heavy things that one tenant does in `tests.bench.contained`, from a process of its own."""

import asyncio
import json
import os
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import grpc

from onceward import AsyncClient
from onceward._internal import eventloop
from onceward.api.executor.v1.definition_pb2 import Definition
from onceward.api.executor.v1.event_pb2 import Event, RunStarted
from onceward.api.executor.v1.requests_pb2 import StartRunRequest
from onceward.api.executor.v1.service_pb2_grpc import ExecutorServiceStub
from onceward.api.provider.v1.message_pb2 import Media
from onceward.errors import OncewardError
from onceward_plugins.sql import open_store
from onceward_services.executor.engine.children import new_run
from tests.support.agents import agent, call

TASKS = 13_000
TOKENS = {name: f"{name}-0123456789abcdef" for name in ("quiet", "noisy")}
CODE = {"type": "python", "path": str(Path(__file__).parent / "subjects/noisy_code.py")}
TOOLS = "pay", "hang", "leave", "reach", "ask", "order", "jam"
REPLIES = {
    "fast": ["Done."],
    "slow": [{"text": "Done.", "delay": 60}],
    "down": [{"error": {"kind": "server", "retryable": True}}],
}


def spec():
    """Each tool has an agent of its name, which calls it once."""

    def dag(name):
        tasks = [{"id": f"t{number}", "agent": name, "prompt": "Go."} for number in range(TASKS)]
        return {"id": f"{name}_dag", "type": "workflow", "tasks": tasks}

    models = REPLIES | {name: [call(name), "Done."] for name in TOOLS}
    screened = agent("screened", tools=["pay"], callbacks=[{"name": "slow"}]) | {"model": "pay"}
    parallel = {"id": "review", "type": "parallel", "steps": [{"ref": "fast"}] * 100}
    one_step = {"id": "one_step", "type": "sequential", "steps": [{"ref": "pay"}]}
    return {
        "providers": {"fake": {"driver": "scripted", "models": models}},
        "tool_sources": [CODE],
        "callbacks": {"slow": CODE | {"object": "Slow"}},
        "agents": [*map(agent, REPLIES), *(agent(name, tools=[name]) for name in TOOLS), screened],
        "workflows": [dag("slow"), dag("fast"), parallel, one_step, CODE | {"id": "stuck_step"}],
    }


async def at_rate(rate, action):
    """Whether or not earlier ones have ended, until the process is killed."""
    began = time.perf_counter()
    async with asyncio.TaskGroup() as actions:
        for tick in range(600):
            await asyncio.sleep(max(0, began + tick / 10 - time.perf_counter()))
            for _ in range(rate // 10):
                actions.create_task(action())


class Noise:
    """Each method is a load."""

    def __init__(self, client, address, database_url):
        self._client, self._address, self._database_url = client, address, database_url

    async def _offer(self, rate, **options):
        async def start():
            with suppress(OncewardError):
                await self._client.start("Go.", **options)

        await self._client.start("Go.", **options)
        await at_rate(rate, start)

    async def _saturate(self, **options):
        """500 callers start runs as fast as they are accepted, each in a new session."""

        async def repeat():
            while True:
                with suppress(OncewardError):
                    await self._client.start("Go.", session=os.urandom(8).hex(), **options)

        await self._client.start("Go.", **options)
        await asyncio.gather(*(repeat() for _ in range(500)))

    async def nothing(self):
        pass

    async def large_input(self):
        pdf = Media(media_type="application/pdf", data=os.urandom(12 << 20))
        await self._client.start("Go.", workflow="review", media=[pdf])

    async def slow_tasks(self):
        run = await self._client.start("Go.", workflow="slow_dag")
        await asyncio.sleep(8)
        await self._client.cancel(run.run_id)

    async def fast_tasks(self):
        await self._client.start("Go.", workflow="fast_dag")

    async def exiting_tools(self):
        await self._offer(50, agent="leave")

    async def hanging_tools(self):
        await self._offer(50, agent="hang")

    async def slow_callbacks(self):
        await self._offer(50, agent="screened")

    async def hanging_steps(self):
        await self._offer(50, workflow="stuck_step")

    async def costly_conditions(self):
        condition = "size(x12) < 0"
        for depth in range(12, 0, -1):
            condition = f"[{'+'.join([f'x{depth - 1}'] * 4)}].exists(x{depth}, {condition})"
        tools = [{"name": "pay", "approval": f"['{'a' * 16}'].exists(x0, {condition})"}]
        costly = agent("costly", tools=tools) | {"model": "pay"}
        await self._client.publish("costly", json.dumps({"agents": [costly]}))
        await self._offer(50, agent="costly")

    async def newer_definitions(self):
        newer = json.dumps({"agents": [agent(from_a_newer_release=True)]}).encode()
        started = RunStarted(caller={"tenant": "noisy"}, target={"agent": "clerk"})
        started.definition_digest = "newer"
        async with open_store(self._database_url) as store:
            await store.definitions.put("noisy", "newer", Definition(spec=newer))

            async def create():
                started.run_id = os.urandom(8).hex()
                await store.journal.create(new_run([Event(run_started=started)], time.time()))

            await at_rate(50, create)

    async def raw_starts(self):
        """From a client that holds nothing back. It prints how its calls have ended."""
        request = StartRunRequest(input="Go.", target={"agent": "slow"})
        headers, ends = [("authorization", f"Bearer {TOKENS['noisy']}")], Counter()

        async def start():
            ends[(await stub.StartRun(request, metadata=headers).code()).name] += 1
            if not ends.total() % 10_000:
                print(f"  raw starts so far: {dict(ends)}", flush=True)

        async with grpc.aio.insecure_channel(self._address) as channel:
            stub = ExecutorServiceStub(channel)
            await at_rate(2000, start)

    async def new_sessions(self):
        await self._saturate(agent="fast")

    async def short_workflows(self):
        await self._saturate(workflow="one_step")

    async def interruptions(self):
        await self._offer(100, agent="slow", session="s", if_busy="interrupt")

    async def model_outage(self):
        await self._offer(100, agent="down")

    async def source_outage(self):
        await self._offer(50, agent="reach")

    async def open_questions(self):
        await self._offer(250, agent="ask")

    async def large_state(self):
        await self._offer(10, agent="order")

    async def erasures(self):
        await self._client.start("Go.", workflow="fast_dag")
        while True:
            await self._client.admin.erase(user="nobody")


LOADS = [name for name in vars(Noise) if not name.startswith("_")]


def make_noise(load, address, database_url, connected):
    async def main():
        async with AsyncClient(address=address, token=TOKENS["noisy"]) as client:
            await client.run("Go.", agent="fast")
            connected.set()
            await getattr(Noise(client, address, database_url), load)()

    eventloop.run(main())
