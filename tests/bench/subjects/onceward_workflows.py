"""The shapes of workflow, in Python."""

import asyncio

from onceward import tool, workflow
from tests.bench.subjects import lean

write = tool(lean.step)


@workflow
async def steps(ctx, size: int) -> int:
    return lean.answered([await ctx.step(lean.step, number) for number in range(size)])


@workflow
async def calls(ctx, size: int) -> int:
    return lean.answered([await ctx.call(write, number) for number in range(size)])


@workflow
async def steps_fan(ctx, size: int) -> int:
    return lean.answered(await asyncio.gather(*(ctx.step(lean.step, n) for n in range(size))))


@workflow
async def children(ctx, size: int) -> int:
    return lean.answered([await ctx.run("bench", "turns=0") for _ in range(size)])


@workflow
async def children_fan(ctx, size: int) -> int:
    return lean.answered(await asyncio.gather(*(ctx.run("bench", "turns=0") for _ in range(size))))
