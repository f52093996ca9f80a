"""Waiting on conditions. The limits are generous, since they only end a test that has failed."""

import asyncio
import inspect
import time


def wait_for(condition, what, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}"
        time.sleep(0.02)
    return value


async def eventually(condition, what, seconds=60):
    deadline = time.monotonic() + seconds
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert time.monotonic() < deadline, f"Gave up waiting for {what}"
        await asyncio.sleep(0.02)
