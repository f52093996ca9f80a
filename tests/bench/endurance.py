"""Memory under a long load: `python -m tests.bench.endurance [MINUTES [TURNS_A_SECOND]]`.

The services are split, on PostgreSQL and Redis. Of every three runs, one is waited for, one is
watched, and one is in a session.
"""

import asyncio
import itertools
import sys
import time

from onceward import AsyncClient, eventloop
from tests.bench.meters import resident_mb
from tests.bench.stage import Stage

AT_ONCE, TURNS = 50, 11


async def one_run(client, number):
    session = f"s{number}" if number % 3 == 2 else None
    run = await client.start(f"turns={TURNS - 1}", session=session)
    if number % 3 == 1:
        run = [step async for step in client.watch(run.run_id)][-1].run
    else:
        run = await client.wait(run.run_id)
    assert run.output.startswith("done"), run


async def measure(shell, minutes, rate):
    environment, numbers, began = shell.environment, itertools.count(), time.monotonic()
    servers = [process.popen.pid for process in shell.processes if process.alive]
    done = 0

    async def worker():
        nonlocal done
        while time.monotonic() < began + minutes * 60:
            number = next(numbers)
            await asyncio.sleep(began + number * TURNS / rate - time.monotonic())
            await one_run(client, number)
            done += 1

    options = {"address": environment["ONCEWARD_ADDRESS"], "token": environment["ONCEWARD_TOKEN"]}
    async with AsyncClient(**options) as client:
        load = asyncio.gather(*(worker() for _ in range(AT_ONCE)))
        print("| Minute | Turns | Provider, MB | Executor, MB |\n|---|---|---|---|")
        while not load.done():
            await asyncio.wait([load], timeout=minutes * 6)
            memory = " | ".join(f"{resident_mb(pid):.0f}" for pid in servers)
            print(
                f"| {(time.monotonic() - began) / 60:.0f} | {done * TURNS:,} | {memory} |",
                flush=True,
            )
        load.result()


def main(minutes=20, rate=500):
    with Stage() as stage, stage.shell("postgres") as shell:
        stage.split(shell)
        eventloop.run(measure(shell, float(minutes), float(rate)))


if __name__ == "__main__":
    main(*sys.argv[1:])
