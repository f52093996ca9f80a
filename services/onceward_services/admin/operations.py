"""Executors, health, usage and deleting."""

import time
from functools import partial
from math import inf

from onceward._internal.clock import DAY, seconds_of, timestamp, today
from onceward._internal.identity import check_name
from onceward._internal.paging import page_size
from onceward.api.admin.v1 import operations_pb2 as api
from onceward.api.common.v1.identity_pb2 import Identity
from onceward.api.executor.v1.budget_pb2 import Spend
from onceward.errors import InvalidArgument
from onceward.stores.keys import CHILD
from onceward.stores.usage import add_row
from onceward_services.admin.base import Methods


class OperationMethods(Methods):
    async def list_executors(
        self, caller: Identity, request: api.ListExecutorsRequest
    ) -> api.ListExecutorsResponse:
        load = await self.store.usage.load(caller.tenant)
        holders = sorted(await self.list_holders())
        executors = {h: api.ExecutorInfo(id=h, runs=load.held.get(h, 0)) for h in holders}
        for lease in await self.read_leases(holders):
            executors[lease.name].alive = not lease.expired
            executors[lease.name].lease_expire_time.CopyFrom(timestamp(lease.expires_ms / 1000))
        return api.ListExecutorsResponse(executors=executors.values(), queued_runs=load.queued)

    async def check_health(
        self, caller: Identity, request: api.CheckHealthRequest
    ) -> api.CheckHealthResponse:
        checks = await self.run_checks()
        ok = all(check.ok for check in checks)
        restored = ok and bool(await self.restored_at())
        return api.CheckHealthResponse(ok=ok, checks=checks, restored=restored)

    async def get_usage(
        self, caller: Identity, request: api.GetUsageRequest
    ) -> api.GetUsageResponse:
        spend = (await self.store.usage.spend(today())).get(caller.tenant, Spend())
        return api.GetUsageResponse(
            limits=api.Limits(**self.settings.limits_of(caller.tenant).model_dump()),
            active_runs=(await self.store.usage.load(caller.tenant)).active,
            tokens_today=spend.tokens,
            cost_usd_today=spend.cost_usd,
        )

    async def report_usage(
        self, caller: Identity, request: api.ReportUsageRequest
    ) -> api.ReportUsageResponse:
        age = seconds_of(request.since) if request.HasField("since") else inf
        if age <= 0 or request.by not in api.UsageGroup.values():
            raise InvalidArgument(
                "invalid_request", "`since` must be above zero, and `by` a known group."
            )
        report = partial(self.store.usage.report, caller.tenant)
        first_day = int(max(0, time.time() - age) // DAY)
        rows = await report(
            request.by or api.USAGE_GROUP_AGENT, first_day, page_size(request.max_rows)
        )
        total = api.UsageRow()
        for day in await report(api.USAGE_GROUP_DAY, first_day, today() + 1):
            add_row(total, day)
        return api.ReportUsageResponse(rows=rows, total=total)

    async def erase(self, caller: Identity, request: api.EraseRequest) -> api.EraseResponse:
        _check(request)
        eraser, tenant = self.store.eraser, caller.tenant
        if request.run_id:
            removed = await eraser.erase_run(tenant, request.run_id)
        elif request.session_id:
            removed = await eraser.erase_session(tenant, request.user, request.session_id)
        else:
            removed = await eraser.erase_user(tenant, request.user)
            self.on_tokens_changed()
        return api.EraseResponse(removed=await self._scrubbed(removed, caller.tenant))

    async def prune(self, caller: Identity, request: api.PruneRequest) -> api.PruneResponse:
        if (age := seconds_of(request.older_than)) <= 0:
            raise InvalidArgument("invalid_request", "older_than must be above zero.")
        removed = await self.store.eraser.prune(caller.tenant, time.time() - age)
        return api.PruneResponse(removed=await self._scrubbed(removed, caller.tenant))

    async def _scrubbed(self, removed: api.Removed, tenant: str) -> api.Removed:
        # The brief scrub goes first, since it usually suffices and listing tenants reads all runs.
        scrub = self.store.eraser.scrub
        is_clean = await scrub(may_block=False)
        if not is_clean and not await self._others_may_be_served(tenant):
            is_clean = await scrub(may_block=True)
        removed.fragments_may_remain = not is_clean
        return removed

    async def _others_may_be_served(self, tenant: str) -> bool:
        """A tenant's erasure may hold up its own runs, but not those of another."""
        if set(await self.store.eraser.tenants()) <= {tenant}:
            return False
        leases = await self.read_leases([*await self.list_holders()])
        return not all(lease.expired for lease in leases)


def _check(request: api.EraseRequest) -> None:
    check_name("A user's name", request.user)
    check_name("A session id", request.session_id)
    check_name("A run id", request.run_id)
    if bool(request.run_id) == bool(request.user) or (request.session_id and not request.user):
        raise InvalidArgument(
            "invalid_request", "Name a run, or a user, or a user and one of that user's sessions."
        )
    if CHILD in request.run_id:
        root = request.run_id.partition(CHILD)[0]
        raise InvalidArgument("invalid_request", f"That run is part of '{root}'. Erase that one.")
