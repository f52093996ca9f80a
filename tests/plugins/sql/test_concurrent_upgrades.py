import asyncio

from onceward_plugins.sql import open_store


async def test_one_process_can_set_up_several_databases_at_once(tmp_path, postgres):
    async def set_up(url):
        async with open_store(url) as store:
            await store.schema.upgrade()
            assert await store.schema.applied() == store.schema.known()

    urls = [postgres.new_database(), postgres.new_database(), f"sqlite:///{tmp_path}/db"]
    await asyncio.gather(*map(set_up, urls))
