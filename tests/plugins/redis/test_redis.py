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
