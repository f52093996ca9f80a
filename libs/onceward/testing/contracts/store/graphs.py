"""Graph providers, and the graph runs of outside hosts."""

import asyncio
from collections.abc import Mapping

import pytest

from onceward.api.router.v1.provider_pb2 import Bundle, ProviderSummary
from onceward.stores.graphs import SavedRun
from onceward.stores.store import Store
from onceward.testing.contracts.store.base import StorePart


class Graphs(StorePart):
    async def test_a_tenant_has_one_current_version_of_each_provider(self, store: Store) -> None:
        graphs, bundle = store.graphs, Bundle(manifest="provider.yaml")
        for _ in range(2):
            await graphs.put_bundle("t", "d1", bundle)
        assert [await graphs.bundle(tenant, "d1") for tenant in ("t", "other")] == [bundle, None]
        old, b, a = (ProviderSummary(id=name, version=str(n)) for n, name in enumerate("aba"))
        for provider in (old, b, a):
            await graphs.publish("t", provider)
        assert await graphs.published("t", "", 10) == [a, b]
        assert await graphs.published("t", "", 1) == [a]
        assert await graphs.published("t", "b", 10) == [b]
        assert await graphs.published("other", "", 10) == []

    async def test_edits_of_a_graph_run_take_turns_and_a_failed_one_changes_nothing(
        self, store: Store, replica: Store
    ) -> None:
        def lengthen(runs: Mapping[str, SavedRun]) -> Mapping[str, SavedRun]:
            return {"g": SavedRun((runs["g"].document if runs else b"") + b"x", ("request",))}

        def fail(_: Mapping[str, SavedRun]) -> Mapping[str, SavedRun]:
            raise LookupError

        await asyncio.gather(
            *(each.graphs.edit_runs("t", "u", ["g"], lengthen) for each in [store, replica] * 3)
        )
        with pytest.raises(LookupError):
            await store.graphs.edit_runs("t", "u", ["g", "new"], fail)
        assert await store.graphs.run("t", "u", "g") == (b"xxxxxx", ("request",))
        for absent in (("t", "u", "new"), ("t", "v", "g"), ("other", "u", "g")):
            assert await store.graphs.run(*absent) is None
