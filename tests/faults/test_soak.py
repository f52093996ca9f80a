"""The short form of `make soak`: every kind of fault, at least once."""

import pytest

from tests.faults.report import assert_guarantees, figures
from tests.faults.soak import soak


@pytest.mark.parametrize(
    ("database", "leases", "kinds"),
    [
        ("postgres", "redis", {"kill", "pause", "redis restart", "postgres restart", "lost reply"}),
        ("sqlite", "sql", {"kill", "pause"}),
    ],
)
@pytest.mark.usefixtures("postgres", "redis_server")  # For the skip: a soak has its own to break.
async def test_the_guarantees_hold_under_random_faults(tmp_path, database, leases, kinds):
    history = await soak(tmp_path, database=database, leases=leases, runs=120, faults=8, seed=1)
    assert_guarantees(history, tmp_path)
    happened = figures(history)
    assert kinds <= happened["faults"].keys()
    assert happened["recoveries"]
