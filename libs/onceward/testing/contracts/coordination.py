"""The suites for leases, which stores have too, and for coordinators."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from dataclasses import replace

import pytest
import pytest_asyncio

from onceward import hooks
from onceward.coordination import Coordinator, CoordinatorFactory, Lease, Leases
from onceward.plugins import Plugins
from onceward.testing.contracts.base import PATIENCE, Contract, eventually, missing, present


async def _expired(leases: Leases, name: str) -> Lease:
    async def found() -> Lease | None:
        return next((lease for lease in await leases.read([name]) if lease.expired), None)

    await leases.acquire(name, 0.01)
    return await eventually(found, "the lease to expire")


class LeaseContract(Contract):
    async def test_concurrent_acquirers_have_one_winner(self, leases: Leases) -> None:
        tries = await asyncio.gather(*(leases.acquire("a", 60) for _ in range(8)))
        winners = [lease for lease in tries if lease]
        assert len(winners) == 1
        assert await leases.read(["a", "b"]) == winners

    async def test_only_the_owner_renews_or_releases(self, leases: Leases) -> None:
        lease = present(await leases.acquire("a", 60))
        stranger = replace(lease, id="other")
        assert (await leases.renew(stranger, 60), await leases.release(stranger)) == (None, False)
        renewed = present(await leases.renew(lease, 120))
        assert (renewed.id, renewed.version) == (lease.id, lease.version + 1)
        assert renewed.expires_ms > lease.expires_ms
        assert await leases.release(lease)
        assert await leases.renew(lease, 60) is None

    async def test_an_expired_lease_cannot_be_renewed_but_can_be_taken(
        self, leases: Leases
    ) -> None:
        old = await _expired(leases, "a")
        assert await leases.renew(old, 60) is None
        new = await leases.acquire("a", 60)
        assert not await leases.release_expired(old)
        assert not await leases.release(old)
        assert await leases.read(["a"]) == [new]

    async def test_releasing_an_expired_lease_needs_its_id_version_and_expiry(
        self, leases: Leases
    ) -> None:
        assert not await leases.release_expired(present(await leases.acquire("live", 60)))
        lease = await _expired(leases, "a")
        for stale in (
            replace(lease, id="other"),
            replace(lease, version=lease.version + 1),
            replace(lease, expires_ms=lease.expires_ms - 1),
        ):
            assert not await leases.release_expired(stale)
        assert [await leases.release_expired(lease) for _ in range(2)] == [True, False]


class CoordinatorContract(LeaseContract):
    """For a backend of leases, dispatch and signals."""

    @pytest.fixture
    def coordinator_url(self) -> str:
        """The URL of an empty backend, as it would be in ONCEWARD_REDIS_URL."""
        raise missing(self, "the fixture `coordinator_url`")

    @pytest.fixture
    def open_coordinator(self, registry: Plugins, coordinator_url: str) -> CoordinatorFactory:
        return registry.for_url(hooks.onceward_coordinators, coordinator_url, "coordinator_url")

    @pytest_asyncio.fixture
    async def pair(
        self, open_coordinator: CoordinatorFactory, coordinator_url: str
    ) -> AsyncIterator[tuple[Coordinator, Coordinator]]:
        """The connections of two executors."""
        async with (
            open_coordinator(coordinator_url) as one,
            open_coordinator(coordinator_url) as two,
        ):
            yield one, two

    @pytest.fixture
    def leases(self, pair: tuple[Coordinator, Coordinator]) -> Leases:
        return pair[0].leases

    async def test_a_lease_can_be_kept_from_another_thread(
        self, leases: Leases, open_coordinator: CoordinatorFactory, coordinator_url: str
    ) -> None:
        async def heartbeat() -> Lease | None:
            async with open_coordinator(coordinator_url) as own:
                return await own.leases.renew(lease, 60)

        lease = present(await leases.acquire("a", 60))
        renewed = present(await asyncio.to_thread(asyncio.run, heartbeat()))
        assert await leases.read(["a"]) == [renewed]

    async def test_each_hint_goes_to_one_consumer(
        self, pair: tuple[Coordinator, Coordinator]
    ) -> None:
        one, two = pair
        async with asyncio.timeout(PATIENCE):
            await one.dispatch.offer(["a", "b", "c"])
            taken: list[str] = []
            while len(taken) < 3:
                batch = await (two if taken else one).dispatch.take(2)
                assert len(batch) <= 2
                taken += batch
            assert sorted(taken) == ["a", "b", "c"]
            waiting = asyncio.create_task(two.dispatch.take(2))
            await one.dispatch.offer(["d"])
            assert await waiting == ["d"]

    async def test_signals_reach_their_addressee_in_order_and_nobody_else(
        self, pair: tuple[Coordinator, Coordinator]
    ) -> None:
        async def listen() -> AsyncGenerator[bytes, None]:
            async for payload in one.signals.receive("me"):
                yield payload

        one, two = pair
        async with asyncio.timeout(PATIENCE), aclosing(listen()) as received:
            first = asyncio.ensure_future(anext(received))
            while not first.done():  # What is sent before the receiver is ready may be lost.
                await two.signals.send("me", b"hello")
                await asyncio.wait([first], timeout=0.02)
            for to in ("other", None, "me"):
                await two.signals.send(to, str(to).encode())
            rest = (payload async for payload in received if payload != b"hello")
            assert [await anext(rest), await anext(rest)] == [b"None", b"me"]
            await one.signals.send(None, b"\x00\xff to myself too")
            assert await anext(rest) == b"\x00\xff to myself too"
