from onceward import tool
from tests.bench.workload import look_up


@tool(effect="write")
async def lookup(i: int) -> str:
    """Look up record i."""
    return await look_up(i)
