"""Runs users' plain functions without stalling the event loop."""

import asyncio
import contextvars
import inspect
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
_Job = Callable[[], bool]
"""Returns whether its thread is fit for another."""

_IDLE_SECONDS = 1
_BRIEF_SECONDS = 0.005
"""By default, Python lets any thread keep the GIL for as long."""
_HANDOVER_SECONDS = 0.0003
_PAUSE_PER_LOST_SECOND = 20
_idle: list[SimpleQueue[_Job]] = []
_waits_again_at = 0.0
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def on_own_thread(function: Callable[[], T]) -> asyncio.Future[T]:
    """A new thread, so that no call finds what another left there, such as an open transaction.

    It is a daemon, so that a function that never returns cannot keep the process alive.
    """
    job, future = _job_for(function)
    threading.Thread(target=job, daemon=True).start()
    return asyncio.wrap_future(future)


def on_idle_thread(function: Callable[[], T]) -> asyncio.Future[T]:
    """The same, for code that only computes. It reuses an idle thread, or else starts one.

    The event loop stands still for a moment, so the future is usually done already. The two threads
    would otherwise pass the GIL back and forth, which makes both of them much slower.
    """
    job, future = _job_for(function)
    try:
        jobs = _idle.pop()
    except IndexError:
        jobs = SimpleQueue()
        threading.Thread(target=_serve, args=[jobs], daemon=True).start()
    jobs.put(job)
    if not _succeeds_soon(future):
        return asyncio.wrap_future(future)
    done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
    done.set_result(future.result())
    return done


def _succeeds_soon(future: Future[Any]) -> bool:
    """Waiting for code that is slow or sleeps is time lost, so a pause in all waiting follows."""
    global _waits_again_at
    if (began := time.monotonic()) < _waits_again_at:
        return False
    cpu_before = time.process_time()
    try:
        succeeded = future.exception(_BRIEF_SECONDS) is None
        worked = time.process_time() - cpu_before
    except TimeoutError:
        succeeded, worked = False, 0
    if (lost := min(time.monotonic() - began, _BRIEF_SECONDS) - worked) > _HANDOVER_SECONDS:
        _waits_again_at = time.monotonic() + _PAUSE_PER_LOST_SECOND * lost
    return succeeded


def _serve(jobs: SimpleQueue[_Job]) -> None:
    while True:
        try:
            if not jobs.get(timeout=_IDLE_SECONDS)():
                return None
            _idle.append(jobs)
        except Empty:
            with suppress(ValueError):  # It has just been chosen for a job.
                return _idle.remove(jobs)


def _job_for(function: Callable[[], T]) -> tuple[_Job, Future[T]]:
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def work() -> bool:
        try:
            future.set_result(function())
        except BaseException as error:
            # SystemExit would stop the loop, and a future refuses StopIteration.
            awaitable = isinstance(error, Exception) and not isinstance(error, StopIteration)
            future.set_exception(error if awaitable else RuntimeError(repr(error)))
            return False  # It may have been stopped from outside, and may be again.
        return True

    return partial(contextvars.copy_context().run, work), future


async def call_user_code(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a plain or async function, and returns its result."""
    if inspect.iscoroutinefunction(function):
        return await function(*arguments)
    result = await on_own_thread(lambda: function(*arguments))
    return await result if inspect.isawaitable(result) else result
