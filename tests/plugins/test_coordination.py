"""One contract for every lease backend, and Redis's dispatch and signals."""

import asyncio
from contextlib import aclosing
from dataclasses import replace

import pytest

from onceward.errors import Unavailable
from onceward_plugins.redis import open_coordinator
from onceward_plugins.sql import open_store
from tests.support.servers import free_port
from tests.support.waiting import eventually


@pytest.fixture(params=["sqlite", "postgres", "redis"])
def backend_url(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres").new_database()
    return (
        request.getfixturevalue("redis_url")
        if request.param == "redis"
        else f"sqlite:///{tmp_path}/db"
    )


@pytest.fixture
async def leases(backend_url):
    is_redis = backend_url.startswith("redis")
    async with (open_coordinator if is_redis else open_store)(backend_url) as opened:
        if not is_redis:
            await opened.schema.upgrade()
        yield opened.leases


async def expired(leases, name):
    async def found():
        return next((lease for lease in await leases.read([name]) if lease.expired), None)

    await leases.acquire(name, 0.01)
    return await eventually(found, "the lease to expire")


async def test_concurrent_acquirers_have_one_winner(leases):
    (won,) = filter(None, await asyncio.gather(*(leases.acquire("a", 60) for _ in range(8))))
    assert await leases.read(["a", "b"]) == [won]


async def test_only_the_owner_renews_or_releases(leases):
    lease = await leases.acquire("a", 60)
    stranger = replace(lease, id="other")
    assert (await leases.renew(stranger, 60), await leases.release(stranger)) == (None, False)
    renewed = await leases.renew(lease, 120)
    assert (renewed.id, renewed.version) == (lease.id, lease.version + 1)
    assert renewed.expires_ms > lease.expires_ms
    assert await leases.release(lease)
    assert await leases.renew(lease, 60) is None


async def test_an_expired_lease_cannot_be_renewed_but_can_be_taken(leases):
    old = await expired(leases, "a")
    assert await leases.renew(old, 60) is None
    new = await leases.acquire("a", 60)
    assert not await leases.release_expired(old)
    assert not await leases.release(old)
    assert await leases.read(["a"]) == [new]


async def test_releasing_an_expired_lease_needs_its_id_version_and_expiry(leases):
    assert not await leases.release_expired(await leases.acquire("live", 60))
    lease = await expired(leases, "a")
    for change in (
        {"id": "other"},
        {"version": lease.version + 1},
        {"expires_ms": lease.expires_ms - 1},
    ):
        assert not await leases.release_expired(replace(lease, **change))
    assert [await leases.release_expired(lease) for _ in range(2)] == [True, False]


async def test_each_hint_goes_to_one_consumer_even_after_redis_is_emptied(redis_server):
    async with (
        open_coordinator(redis_server.emptied()) as one,
        open_coordinator(redis_server.url()) as two,
    ):
        await one.dispatch.offer(["a", "b", "c"])
        assert [await one.dispatch.take(2), await two.dispatch.take(2)] == [["a", "b"], ["c"]]
        waiting = asyncio.create_task(two.dispatch.take(2))
        await asyncio.to_thread(redis_server.emptied)
        await one.dispatch.offer(["d"])
        assert await waiting == ["d"]


async def test_signals_reach_their_addressee_and_nobody_else(redis_url):
    async with (
        open_coordinator(redis_url) as redis,
        aclosing(redis.signals.receive("me")) as received,
    ):
        first = asyncio.ensure_future(anext(received))
        while not first.done():
            await redis.signals.send("me", b"hello")
        for to in ("other", None, "me"):
            await redis.signals.send(to, str(to).encode())
        rest = (payload async for payload in received if payload != b"hello")
        assert [await anext(rest), await anext(rest)] == [b"None", b"me"]


async def test_a_redis_that_is_down_is_named_without_its_password():
    port = free_port()
    async with open_coordinator(f"redis://:hunter2hunter2@127.0.0.1:{port}") as redis:
        with pytest.raises(Unavailable, match=f"Redis at 127.0.0.1:{port}") as error:
            await redis.leases.acquire("a", 1)
    assert "hunter2" not in str(error.value)
