"""Runs a workflow's code on a thread, and stops it if it never comes back."""

import asyncio
import ctypes
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from traceback import StackSummary

from onceward._internal.threads import on_idle_thread

_TICK, _LONGEST_TICK = 0.1, 1
_TRIES_TO_STOP = 100

_in_background: set[asyncio.Task[None]] = set()


class Stalled(Exception):
    def __init__(self, stack: StackSummary) -> None:
        self.stack = stack


class _Stop(BaseException):
    """Raised inside code that has stalled."""


class Watched:
    """One call of a function on a thread. Starting a new one would cost more than most calls."""

    def __init__(self, function: Callable[[], None]) -> None:
        self._function = function
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    async def run(self, seconds: float, progress: Callable[[], int] = int) -> None:
        """Raises Stalled if `progress` stays the same for that long. Then call `stop`."""
        if (done := on_idle_thread(self._call)).done():
            return done.result()
        loop = asyncio.get_running_loop()
        seen, stalled, cpu = progress(), 0.0, time.process_time()
        timer: asyncio.TimerHandle

        # Not by the clock, so that a paused process stalls nothing. Code that spins delays the
        # ticks themselves, so a late one counts for the CPU time that went by.
        def tick() -> None:
            nonlocal seen, stalled, timer, cpu
            before, cpu = cpu, time.process_time()
            passed = min(max(_TICK, cpu - before), _LONGEST_TICK)
            seen, stalled = (seen, stalled + passed) if progress() == seen else (progress(), 0)
            if stalled < seconds:
                timer = loop.call_later(_TICK, tick)
            else:
                done.cancel()

        timer = loop.call_later(_TICK, tick)
        try:
            await done
        except asyncio.CancelledError:
            if stalled < seconds:
                raise
            frame = sys._current_frames().get((self._thread and self._thread.ident) or 0)
            raise Stalled(traceback.extract_stack(frame) if frame else StackSummary()) from None
        finally:
            timer.cancel()

    def _call(self) -> None:
        try:
            self._thread = threading.current_thread()
            self._function()
        finally:
            with self._lock:
                self._thread = None

    def stop(self, tries: int = _TRIES_TO_STOP) -> None:
        """Raises an exception in the thread until it ends, since its code may catch one."""
        with self._lock:  # Once the thread has ended, its id may be another's.
            if not (tries and self._thread and self._thread.is_alive()):
                return
            thread, error = ctypes.c_ulong(self._thread.ident or 0), ctypes.py_object(_Stop)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, error)
        asyncio.get_running_loop().call_later(_TICK, self.stop, tries - 1)


def run_in_background(function: Callable[[], None], seconds: float) -> None:
    """For code whose outcome does not matter. It is stopped if it takes longer than that."""

    async def watch() -> None:
        watched = Watched(function)
        with suppress(Exception):
            await watched.run(seconds)
        watched.stop()

    _in_background.add(task := asyncio.create_task(watch()))
    task.add_done_callback(_in_background.discard)
