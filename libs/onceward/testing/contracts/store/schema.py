"""Setting a store up."""

import asyncio
from pathlib import Path

from onceward.errors import OncewardError
from onceward.plugins import Plugins
from onceward.stores.store import Store
from onceward.testing.contracts.store.base import StorePart, connect


class Schemas(StorePart):
    async def test_two_upgrades_at_once_apply_each_migration_once(
        self, registry: Plugins, store_url: str
    ) -> None:
        async with connect(registry, store_url) as one, connect(registry, store_url) as two:
            assert not await one.schema.applied()
            first, second = await asyncio.gather(one.schema.upgrade(), two.schema.upgrade())
            assert sorted(first + second) == sorted(one.schema.known()) != []
            assert await two.schema.applied() == one.schema.known()
            await two.schema.prepare(server=True)

    async def test_a_backup_is_written_or_clearly_refused(
        self, store: Store, tmp_path: Path
    ) -> None:
        target = tmp_path / "backup"
        (outcome,) = await asyncio.gather(store.schema.back_up(target), return_exceptions=True)
        assert target.exists() if outcome is None else isinstance(outcome, OncewardError)
