"""Wires up administration."""

import asyncio
from collections.abc import Sequence
from functools import partial

from onceward._internal import eventloop
from onceward.coordination import Lease
from onceward_services.admin import retention
from onceward_services.admin.service import Admin
from onceward_services.executor.cluster.background import forever
from onceward_services.host.health import all_checks
from onceward_services.host.host import Host
from onceward_services.host.wiring.tokens import tokens


async def start(host: Host) -> Admin:
    settings, store = host.settings, await host.store()

    async def read_leases(holders: Sequence[str]) -> list[Lease]:
        coordinator = await host.coordinator()
        shared = await coordinator.leases.read(holders) if coordinator and holders else []
        return [*shared, *await store.leases.read(holders)]

    if host.is_server and (settings.retention_days or settings.audit_retention_days):
        step = partial(retention.apply_retention, settings, store)
        loop = asyncio.create_task(forever(step, every=retention.PERIOD, after_error=60))
        host.stack.push_async_callback(eventloop.stop, loop)
    changed = (await tokens(host)).forget if host.is_server else lambda: None
    return Admin(
        settings,
        store,
        store.journal.holders,
        read_leases,
        partial(all_checks, host),
        store.actions.restored_at,
        changed,
    )
