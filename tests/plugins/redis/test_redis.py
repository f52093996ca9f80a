import asyncio

import pytest

from onceward.errors import Unavailable
from onceward.testing.contracts import CoordinatorContract
from onceward_plugins.redis import open_coordinator
from tests.support.servers import free_port


class TestRedis(CoordinatorContract):
    @pytest.fixture
    def coordinator_url(self, redis_url):
        return redis_url

    async def test_a_consumer_goes_on_after_redis_is_emptied(self, pair, redis_server):
        one, two = pair
        await one.dispatch.offer(["a"])
        assert await two.dispatch.take(2) == ["a"]
        waiting = asyncio.create_task(two.dispatch.take(2))
        await asyncio.to_thread(redis_server.emptied)
        await one.dispatch.offer(["b"])
        assert await waiting == ["b"]


async def test_a_redis_that_is_down_is_named_without_its_password():
    port = free_port()
    async with open_coordinator(f"redis://:hunter2hunter2@127.0.0.1:{port}") as redis:
        with pytest.raises(Unavailable, match=f"Redis at 127.0.0.1:{port}") as error:
            await redis.leases.acquire("a", 1)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("waiting_for", ["hint", "signal"])
async def test_a_wait_ends_at_whichever_step_it_is_cancelled(redis_url, waiting_for):
    async with open_coordinator(redis_url) as redis:
        for steps in range(60):
            waits = redis.dispatch.take(1) if waiting_for == "hint" else first_signal(redis)
            task = asyncio.create_task(waits)
            for _ in range(steps):
                await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task], timeout=10)
            assert task.cancelled(), f"It went on after a cancel at step {steps}."


async def first_signal(redis):
    return await anext(redis.signals.receive("me"))
