"""Budgets that several runs share."""

from collections.abc import Mapping

import sqlalchemy as sa

from onceward.api.executor.v1.budget_pb2 import Budget, Spend
from onceward.budgets import AMOUNTS, excess, total_spend
from onceward.stores.journal import Fenced, Hold
from onceward.stores.keys import run_id_of
from onceward_plugins.sql.database import put
from onceward_plugins.sql.rows import lock_runs
from onceward_plugins.sql.tables import draws

_TOTALS = sa.select(
    *(
        sa.cast(sa.func.sum(draws.c[amount]), draws.c[amount].type).label(amount)
        for amount in AMOUNTS
    )
).where(draws.c.budget_key == sa.bindparam("budget"), draws.c.run_key != sa.bindparam("run"))


def draw(
    connection: sa.Connection,
    hold: Hold,
    budgets: Mapping[str, Budget],
    spend: Spend,
    enforce: bool,
) -> str | None:
    """A row holds a run's total, not an increment, so that a draw is safe to repeat."""
    if lock_runs(connection, [*budgets, hold.key]).get(hold.key) != hold.fence:
        raise Fenced(hold.key)
    for key, budget in budgets.items() if enforce else ():
        others = connection.execute(_TOTALS, {"budget": key, "run": hold.key}).mappings().one()
        if reason := excess(budget, total_spend(Spend(**dict(others)), spend)):
            return f"in run {run_id_of(key)}, {reason}"
    amounts = {amount: getattr(spend, amount) for amount in AMOUNTS}
    for key in budgets:
        put(connection, draws, {"budget_key": key, "run_key": hold.key, **amounts})
    return None
