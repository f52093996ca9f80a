"""Group commit."""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from onceward._internal.limits import MIB
from onceward._internal.logs import get_logger
from onceward.errors import Unavailable
from onceward.stores.keys import tenant_of
from onceward_plugins.sql.backends.database import Database

log = get_logger("onceward.store")

Item = TypeVar("Item")
Result = TypeVar("Result")
Write = Callable[[Database, list[Item]], Awaitable[Sequence[Result | Exception]]]
"""Returns a result or an exception for each item."""

_MAX_GROUP = 256
_MAX_SHARED_GROUP = 32
"""While tenants share the queue, since each waits for the work that another's group sets off."""
_SHARED_SECONDS = 60
_MAX_GROUP_BYTES = 4 * MIB
_LARGE_BYTES = MIB
_SLOW_SECONDS = 5
_PASSES = 3
"""Of the event loop, in which runs that are a step from their own commit can join the group."""
_MAX_GATHER_SECONDS = 0.015


class GroupCommitter(Generic[Item, Result]):
    """Whatever arrives while one group is being written goes into the next. No timer is involved.

    A group has one item per run key, and tenants take turns to fill it. Large items have a queue of
    their own, so that the others do not wait for them, and get more time.
    """

    def __init__(
        self, database: Database, write: Write[Item, Result], *, quiet_passes: int = 0
    ) -> None:
        """Under load, a group stays open until no item has come in `quiet_passes` of the loop."""
        self._small, self._large = _Queue(database, write, quiet_passes), _Queue(database, write, 0)

    def submit(self, key: str, item: Item, size: int) -> asyncio.Future[Result]:
        return (self._large if size > _LARGE_BYTES else self._small).submit(key, item, size)


class _Queue(Generic[Item, Result]):
    def __init__(self, database: Database, write: Write[Item, Result], quiet_passes: int) -> None:
        self._quiet_passes = quiet_passes
        self._database = database
        self._write = write
        self._by_tenant = defaultdict[str, deque[tuple[str, Item, int, asyncio.Future[Result]]]](
            deque
        )
        self._count = 0
        self._most = _MAX_GROUP
        self._last_tenant, self._shared_until = "", 0.0
        self._writer: asyncio.Task[None] | None = None
        self._under_load = False

    def submit(self, key: str, item: Item, size: int) -> asyncio.Future[Result]:
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        if (tenant := tenant_of(key)) != self._last_tenant:
            self._shared_until = time.monotonic() + _SHARED_SECONDS if self._last_tenant else 0
            self._last_tenant = tenant
        self._by_tenant[tenant].append((key, item, size, future))
        self._count += 1
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        while self._count:
            if self._under_load or self._count > 1:
                await self._let_others_join()
            group, size = self._next_group()
            self._under_load = len(group) > 1
            database = (
                self._database.with_more_time(size) if size > _LARGE_BYTES else self._database
            )
            began = time.monotonic()
            await self._settle(database, list(group.values()))
            if (seconds := time.monotonic() - began) > _SLOW_SECONDS:
                log.warning(
                    "A commit of %d bytes to %s took %.0f s. It was for run %s and %d more.",
                    *(size, database.name, seconds, next(iter(group)), len(group) - 1),
                )

    async def _let_others_join(self) -> None:
        for _ in range(_PASSES):
            await asyncio.sleep(0)
        until, quiet = time.monotonic() + _MAX_GATHER_SECONDS, 0
        while quiet < self._quiet_passes and self._count < self._most and time.monotonic() < until:
            before = self._count
            await asyncio.sleep(0)
            quiet = quiet + 1 if self._count == before else 0

    def _next_group(self) -> tuple[dict[str, tuple[Item, asyncio.Future[Result]]], int]:
        group: dict[str, tuple[Item, asyncio.Future[Result]]] = {}
        total, most = 0, self._most
        if time.monotonic() < self._shared_until:
            most = min(most, _MAX_SHARED_GROUP * len(self._by_tenant))
        while self._count and len(group) < most:
            tenant = next(iter(self._by_tenant))
            key, item, size, future = self._by_tenant[tenant][0]
            if key in group or (group and total + size > _MAX_GROUP_BYTES):
                break
            (queue := self._by_tenant.pop(tenant)).popleft()
            if queue:
                self._by_tenant[tenant] = queue
            self._count -= 1
            group[key] = item, future
            total += size
        return group, total

    async def _settle(
        self, database: Database, group: list[tuple[Item, asyncio.Future[Result]]]
    ) -> None:
        try:
            results = await self._write(database, [item for item, _ in group])
            self._most = min(self._most + 1, _MAX_GROUP)
        except Exception as error:
            if len(group) > 1 and not isinstance(error, Unavailable):
                for member in group:  # One item is at fault, and must not fail the others.
                    await self._settle(database, [member])
                return
            if len(group) > 1:  # It may have run out of time, and would again at this size.
                self._most = len(group) // 2
            results = [error] * len(group)
        for (_, future), result in zip(group, results, strict=True):
            if future.done():
                continue
            if isinstance(result, Exception):
                future.set_exception(result)
            else:
                future.set_result(result)
