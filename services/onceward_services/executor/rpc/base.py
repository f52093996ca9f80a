"""What the groups of methods share."""

import asyncio
from collections.abc import Sequence

from onceward._internal.limits import MAX_PAGE_SIZE
from onceward._internal.messages import text_of
from onceward.api.common.v1.identity_pb2 import Identity
from onceward.api.executor.v1.requests_pb2 import ListWaitingItemsRequest
from onceward.api.executor.v1.run_pb2 import (
    RUN_STATUS_QUEUED,
    RUN_STATUS_RUNNING,
    RUN_STATUS_SUSPENDED,
    Run,
)
from onceward.api.executor.v1.waiting_pb2 import WaitingItem, WaitingKind
from onceward.journal.state import RunState
from onceward.journal.status import has_ended
from onceward.journal.view import add_unfinished, describe
from onceward.stores.keys import CHILD, run_id_of, run_key
from onceward_services.executor.cluster.worker import Worker
from onceward_services.executor.engine.runtime import Runtime
from onceward_services.executor.rpc.access import not_found, visible_run
from onceward_services.executor.rpc.folds import RecentFolds
from onceward_services.executor.rpc.lookups import Lookups


class Methods:
    def __init__(self, runtime: Runtime, worker: Worker) -> None:
        self.runtime = runtime
        self.store = runtime.store
        self.worker = worker
        self._folds = RecentFolds(self.store.journal)
        self.lookups = Lookups(self.store.runs)
        self.creating: dict[str, asyncio.Event] = {}
        """The runs that requests are creating, by key. Each event is set when its request ends."""

    async def summary(self, caller: Identity, run_id: str) -> tuple[str, Run]:
        """As `visible_run`, but a run that is queued behind a suspended one is suspended too."""
        key, summary = await visible_run(self.store.runs, caller, run_id)
        if summary.queued_behind and summary.status == RUN_STATUS_QUEUED:
            queue = await self.store.turns.ahead_of(key, 1)
            summary.queued_behind = run_id_of(queue[0]) if queue else ""
            ahead = await self.store.runs.get(queue[0]) if queue else None
            if ahead and ahead.status == RUN_STATUS_SUSPENDED:
                summary.status = RUN_STATUS_SUSPENDED
        return key, summary

    async def describe(self, caller: Identity, key: str, summary: Run) -> Run:
        """The whole run. Its status is the summary's, unless it has moved on since."""
        run = await self._totals(key, summary)
        if not has_ended(run):
            run.queued_behind = run.queued_behind and summary.queued_behind
            run.waiting.extend(await self.open_items(caller, run.queued_behind or run.run_id))
            if run.status == RUN_STATUS_SUSPENDED and not run.waiting:
                run.status = RUN_STATUS_RUNNING
            await self.count_unfinished(caller, [run])
        return run

    async def open_items(
        self, caller: Identity, run_id: str, kind: WaitingKind.ValueType | None = None
    ) -> list[WaitingItem]:
        """What a run and its descendants wait for, up to a page of the largest size."""
        request = ListWaitingItemsRequest(run_id=run_id, kind=kind, page_size=MAX_PAGE_SIZE)
        items, _ = await self.store.runs.waiting(caller.tenant, "", request)
        return items

    async def _totals(self, key: str, summary: Run) -> Run:
        """Only a run at work needs a fold. Others wrote their totals as they were let go."""
        journal = self.store.journal
        # The times differ if it has since been retried, or erased and started anew.
        known = self.runtime.event_bus.just_finished.pop(key, None)
        if known and has_ended(summary) and known.finish_time == summary.finish_time:
            return known
        if not (last := await journal.read(key, summary.last_sequence - 1)):
            raise not_found(summary.run_id)
        if has_ended(summary) or (len(last) == 1 and last[0].HasField("run_parked")):
            if not (first := await journal.read(key, 0, 1)):
                raise not_found(summary.run_id)
            if has_ended(summary):
                run = describe(RunState(first[0]), summary.status, last[0])
                run.retries = summary.retries
            else:
                (run := Run()).CopyFrom(summary)
                run.input = text_of(first[0].run_started.input)
            return run
        if not (state := await self._folds.state_of(key)):
            raise not_found(summary.run_id)
        moved_on = state.last.sequence != summary.last_sequence
        return describe(state, RUN_STATUS_RUNNING if moved_on else summary.status)

    async def count_unfinished(self, caller: Identity, runs: Sequence[Run]) -> None:
        """Adds to each run the usage of its descendants that have not ended."""
        by_id = {run.run_id: run for run in runs if not has_ended(run)}
        keys = [run_key(caller.tenant, run_id) for run_id in by_id]
        for descendant in await self.store.runs.unfinished_below(keys):
            above = descendant.run_id
            while above := above.rpartition(CHILD)[0]:
                if above in by_id:
                    add_unfinished(by_id[above], descendant)

    async def current(self, caller: Identity, run_id: str) -> Run:
        return await self.describe(caller, *await self.summary(caller, run_id))
