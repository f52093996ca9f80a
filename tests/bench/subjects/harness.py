"""Measures one subject in this process, and prints its figures as a line of JSON."""

import asyncio
import json
import os
import statistics
import sys
import time
import uuid
from itertools import pairwise

import uvloop

from tests.bench.meters import Meter, postgres_bytes, sqlite_bytes
from tests.bench.workload import FOLDER, tally

DATABASE_URL = os.environ["BENCH_DATABASE_URL"]
SQLITE_PATH = DATABASE_URL.removeprefix("sqlite:///") if DATABASE_URL.startswith("sqlite") else None
SERVERS = [int(pid) for pid in os.environ["BENCH_SERVER_PIDS"].split()]
TOOL_TURNS = 10


async def stored_bytes():
    if not DATABASE_URL:
        return 0
    return sqlite_bytes(SQLITE_PATH) if SQLITE_PATH else await postgres_bytes(DATABASE_URL)


async def checked(run, turns):
    answer = await run(uuid.uuid4().hex, f"turns={turns}")
    assert answer.startswith("done"), answer


async def load(run, at_once, seconds):
    """A closed loop: each worker starts its next run when its last has ended."""
    runs = 0

    async def worker():
        nonlocal runs
        while time.perf_counter() < deadline:
            await checked(run, TOOL_TURNS)
            runs += 1

    tally.clear()
    meter, deadline = Meter(SERVERS), time.perf_counter() + seconds
    await asyncio.gather(*(worker() for _ in range(at_once)))
    figures = meter.per(runs * (TOOL_TURNS + 1))
    tally.check(runs, TOOL_TURNS)
    return figures


async def long_run(run, turns):
    tally.clear()
    before = await stored_bytes()
    await checked(run, turns)
    tally.check(1, turns)
    gaps = [later - earlier for earlier, later in pairwise(tally.times[turns - 11 : turns])]
    return {
        "turn_ms": statistics.median(gaps) * 1e3,
        "stored_mb": (await stored_bytes() - before) / 1e6,
    }


CASES = {
    "one": lambda run: load(run, 1, 3),
    "fifty": lambda run: load(run, 50, 5),
    "turn200": lambda run: long_run(run, 200),
    "turn2000": lambda run: long_run(run, 2000),
}


def main(session):
    """`session` is an async context manager that yields `run(run_id, prompt) -> answer`."""

    async def measure():
        async with session() as run:
            await checked(run, 0)
            (FOLDER / "answered").write_text(str(time.monotonic()))
            for case in sys.argv[1:]:
                await checked(run, TOOL_TURNS)
                print(json.dumps({"case": case, **await CASES[case](run)}), flush=True)

    uvloop.run(measure())
