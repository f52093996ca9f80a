"""Budgets that parallel runs share, in a replay."""

from collections import defaultdict
from collections.abc import Mapping

from onceward._internal.budgets import excess, total_spend
from onceward.api.executor.v1.budget_pb2 import Budget, Spend
from onceward.stores.journal import Hold
from onceward.stores.keys import run_id_of
from onceward_services.executor.engine.budget import BUDGET_EXHAUSTED
from onceward_services.executor.replay.progress import Progress
from onceward_services.executor.replay.recording import RecordedRun


class SharedBudgets:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._drawn = defaultdict[str, dict[str, Spend]](dict)
        self._recorded_limits = {
            each.run_id: each.budget
            for run in progress.tree.runs.values()
            for each in run.state.started.lineage.allowances
        }

    async def draw(
        self, hold: Hold, budgets: Mapping[str, Budget], spend: Spend, *, enforce: bool
    ) -> str | None:
        if enforce and (reason := self._refusal(hold.key, budgets, spend)):
            return reason
        for key in budgets:
            self._drawn[key][hold.key] = total_spend(spend)
        return None

    def _refusal(self, run: str, budgets: Mapping[str, Budget], spend: Spend) -> str | None:
        # The store decided who won a close race, and the journals' times need not show that.
        if recorded := self._if_nothing_changed(run, budgets):
            got = recorded.state.usage.own
            if spend.steps <= got.steps and spend.tool_calls <= got.tool_calls:
                return None
            if _ran_out(recorded):
                return "parallel runs took the rest, as they did in the recording"
        for key, budget in budgets.items():
            others = (drawn for other, drawn in self._drawn[key].items() if other != run)
            if reason := excess(budget, total_spend(spend, *others)):
                return f"in run {run_id_of(key)}, {reason}"
        return None

    def _if_nothing_changed(self, run: str, budgets: Mapping[str, Budget]) -> RecordedRun | None:
        limits = self._recorded_limits
        is_same = all(limits.get(run_id_of(key)) == budget for key, budget in budgets.items())
        return (
            self._progress.tree.runs.get(run_id_of(run))
            if is_same and not self._progress.live
            else None
        )


def _ran_out(recorded: RecordedRun) -> bool:
    refusals = (each.call.result.error_kind for each in recorded.calls.values())
    return BUDGET_EXHAUSTED in (recorded.journal[-1].run_finished.outcome.error.kind, *refusals)
