"""Measures one subject in this process, and prints its figures as a line of JSON."""

import asyncio
import gc
import json
import os
import statistics
import sys
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from math import inf

import uvloop

from tests.bench.meters import Meter, postgres_bytes, sqlite_bytes
from tests.bench.workload import FOLDER, GC_THRESHOLD, SCALE, STEPS, tally

DATABASE_URL = os.environ["BENCH_DATABASE_URL"]
SQLITE_PATH = DATABASE_URL.removeprefix("sqlite:///") if DATABASE_URL.startswith("sqlite") else None
SERVERS = [int(pid) for pid in os.environ["BENCH_SERVER_PIDS"].split()]
TOOL_TURNS = 10
CHAINS_OF_RUNS = ("children", "yaml_chain")
SHAPES = (*CHAINS_OF_RUNS, "steps", "calls", "steps_fan", "children_fan", "yaml_fan")
STREAMS, WORDS, REPLY_SECONDS = int(2000 * SCALE), 250, 5
LONGEST_REPLY_SECONDS = 20
"""A reply that takes longer is given up, and counts as infinite."""


@dataclass
class Actions:
    """What a subject can be asked to do. All but `run` may be missing."""

    run: Callable
    """`await run(run_id, prompt)` gives the agent's answer."""
    say: Callable | None = None
    """`await say(session_id, prompt)` does too, after the session's earlier messages."""
    workflow: Callable | None = None
    """`await workflow(shape)` runs one of `SHAPES`, and gives the number of steps answered."""
    stream: Callable | None = None
    """`stream(prompt)` yields the answer's text as it arrives."""


async def stored_bytes():
    if not DATABASE_URL:
        return 0
    return sqlite_bytes(SQLITE_PATH) if SQLITE_PATH else await postgres_bytes(DATABASE_URL)


async def checked(subject, turns):
    answer = await subject.run(uuid.uuid4().hex, f"turns={turns}")
    assert answer.startswith("done"), answer


async def load(subject, at_once, turns, seconds=1.5):
    """A closed loop: each worker starts its next run when its last has ended."""
    runs = 0

    async def worker():
        nonlocal runs
        while time.perf_counter() < deadline:
            await checked(subject, turns)
            runs += 1

    tally.clear()
    meter, deadline = Meter(SERVERS), time.perf_counter() + seconds * SCALE
    await asyncio.gather(*(worker() for _ in range(at_once)))
    figures = meter.per(runs * (turns + 1))
    tally.check(runs, turns)
    return figures


async def long_run(subject, turns):
    tally.clear()
    before = await stored_bytes()
    await checked(subject, turns)
    tally.check(1, turns)
    gaps = [later - earlier for earlier, later in pairwise(tally.times[turns - 11 : turns])]
    return {
        "turn_ms": statistics.median(gaps) * 1e3,
        "stored_mb": (await stored_bytes() - before) / 1e6,
    }


async def workflow(subject, shape):
    """Whole runs, one after another, for a second."""
    if shape not in CHAINS_OF_RUNS:  # Those are long, and only repeat the runs that warmed up.
        assert await subject.workflow(shape) == STEPS
    runs, meter, deadline = 0, Meter(SERVERS), time.perf_counter() + SCALE
    while not runs or time.perf_counter() < deadline:
        assert await subject.workflow(shape) == STEPS
        runs += 1
    return meter.per(runs * STEPS)


async def long_session(subject):
    """The rate of its last 20 messages, and how that compares with its first 20."""
    chat = uuid.uuid4().hex

    async def send(count):
        meter = Meter(SERVERS)
        for _ in range(count):
            assert (await subject.say(chat, "turns=0")).startswith("done")
        return meter.per(count)

    first, _, last = await send(20), await send(max(STEPS - 40, 1)), await send(20)
    return last | {"pace_kept": last["per_s"] / first["per_s"]}


async def slow_streams(subject):
    """They begin evenly over the time that one takes, so that all are under way at the peak."""

    async def watched(delay):
        await asyncio.sleep(delay)
        times, text = [start + delay], ""
        try:
            async with asyncio.timeout(LONGEST_REPLY_SECONDS):
                async for piece in subject.stream(f"words={WORDS} seconds={REPLY_SECONDS}"):
                    times.append(time.monotonic())
                    text += piece
        except TimeoutError:
            return inf, inf
        assert text == "done " * WORDS, text
        return times[-1] - times[0], max(later - earlier for earlier, later in pairwise(times))

    meter, start = Meter(SERVERS), time.monotonic()
    replies = await asyncio.gather(*(watched(n * REPLY_SECONDS / STREAMS) for n in range(STREAMS)))
    seconds, silence = (sorted(each)[STREAMS * 95 // 100] for each in zip(*replies, strict=True))
    cpu_ms = meter.per(STREAMS * WORDS)["cpu_ms"]
    return {
        "seconds": seconds,
        "slip": seconds / REPLY_SECONDS,
        "silence_ms": silence * 1e3,
        "cpu_us": cpu_ms * 1e3 if max(replies)[0] < inf else inf,
    }


CASES = {
    "one": partial(load, at_once=1, turns=TOOL_TURNS),
    "fifty": partial(load, at_once=50, turns=TOOL_TURNS, seconds=2.5),
    "short_one": partial(load, at_once=1, turns=0, seconds=1),
    "short_fifty": partial(load, at_once=50, turns=0),
    **{shape: partial(workflow, shape=shape) for shape in SHAPES},
    "session": long_session,
    "streams": slow_streams,
    "turn200": partial(long_run, turns=200),
    "turn2000": partial(long_run, turns=2000),
}


def main(session):
    """`session` is an async context manager that yields the subject's `Actions`."""

    async def measure():
        async with session() as subject:
            await checked(subject, 0)
            (FOLDER / "answered").write_text(str(time.monotonic()))
            for case in sys.argv[1:]:
                await checked(subject, TOOL_TURNS)
                print(json.dumps({"case": case, **await CASES[case](subject)}), flush=True)

    gc.set_threshold(GC_THRESHOLD)
    uvloop.run(measure())
