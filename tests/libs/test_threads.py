"""Which threads users' functions run on."""

import asyncio
import threading
from functools import partial

import pytest

from onceward._internal import threads
from onceward._internal.threads import on_idle_thread, on_own_thread
from tests.support.waiting import eventually


async def test_a_tool_finds_nothing_that_another_left_on_its_thread():
    local = threading.local()
    await on_own_thread(lambda: setattr(local, "session", "open"))
    assert not await on_own_thread(lambda: hasattr(local, "session"))


async def test_idle_threads_are_reused_and_then_end():
    used = [await on_idle_thread(threading.current_thread) for _ in range(100)]
    assert len(set(used)) < len(used)
    await eventually(lambda: not any(each.is_alive() for each in used), "the threads to end")


async def test_functions_that_block_keep_no_other_from_a_thread():
    barrier = threading.Barrier(50, timeout=60)
    places = await asyncio.gather(*(on_idle_thread(barrier.wait) for _ in range(50)))
    assert sorted(places) == list(range(50))


async def test_a_thread_whose_function_raised_is_not_reused():
    def fail():
        raise LookupError(threading.current_thread())

    with pytest.raises(LookupError) as raised:
        await on_idle_thread(fail)
    assert raised.value.args[0] not in [
        await on_idle_thread(threading.current_thread) for _ in range(20)
    ]


async def test_no_function_is_lost_to_a_thread_that_is_just_ending(monkeypatch):
    monkeypatch.setattr(threads, "_IDLE_SECONDS", 1e-5)
    assert [await on_idle_thread(lambda n=n: n) for n in range(300)] == list(range(300))


async def test_the_loop_waits_for_a_function_unless_the_last_one_slept(monkeypatch):
    monkeypatch.setattr(threads, "_waits_again_at", 0)
    monkeypatch.setattr(threads, "_BRIEF_SECONDS", 60)
    monkeypatch.setattr(threads, "_PAUSE_PER_LOST_SECOND", 1e6)
    release = threading.Event()
    assert on_idle_thread(partial(release.wait, 0.2)).result() is False
    second = on_idle_thread(partial(release.wait, 30))
    release.set()
    assert await second is True
