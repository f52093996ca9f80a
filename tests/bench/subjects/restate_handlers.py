"""What Restate's server calls: the lean agent and workflows, or with BENCH_PREBUILT its agent."""

import gc
import os
import sys

import restate
import uvloop

from tests.bench.subjects import lean
from tests.bench.workload import GC_THRESHOLD, look_up

service, chats = restate.Service("lean"), restate.VirtualObject("bench")


def converse(ctx, messages):
    return lean.converse(
        messages,
        lambda messages: ctx.run_typed("ask", lean.complete, messages=messages),
        lambda i: ctx.run_typed("lookup", look_up, i=i),
    )


@service.handler()
async def agent(ctx: restate.Context, prompt: str) -> str:
    return await converse(ctx, [lean.user(prompt)])


@chats.handler()
async def chat(ctx: restate.ObjectContext, prompt: str) -> str:
    messages = [*(await ctx.get("messages") or ()), lean.user(prompt)]
    answer = await converse(ctx, messages)
    ctx.set("messages", messages)
    return answer


@service.handler()
async def steps(ctx: restate.Context, size: int) -> int:
    return lean.answered([await ctx.run_typed("step", lean.step, number=n) for n in range(size)])


@service.handler()
async def steps_fan(ctx: restate.Context, size: int) -> int:
    ended = await restate.gather(*(ctx.run_typed("step", lean.step, number=n) for n in range(size)))
    return lean.answered([await each for each in ended])


@service.handler()
async def children(ctx: restate.Context, size: int) -> int:
    return lean.answered([await ctx.service_call(agent, "turns=0") for _ in range(size)])


@service.handler()
async def children_fan(ctx: restate.Context, size: int) -> int:
    ended = await restate.gather(*(ctx.service_call(agent, "turns=0") for _ in range(size)))
    return lean.answered([await each for each in ended])


def prebuilt():
    from langchain_openai import ChatOpenAI
    from restate.agents import langgraph, tool

    @tool
    async def lookup(i: int) -> str:
        """Look up record i."""
        return await look_up(i)

    model = ChatOpenAI(model="mock", use_responses_api=False)
    return langgraph.agent("bench", model=model, tools=[lookup])


if __name__ == "__main__":
    gc.set_threshold(GC_THRESHOLD)
    app = restate.app([prebuilt()] if os.environ.get("BENCH_PREBUILT") else [service, chats])
    uvloop.run(restate.serve(app, host="127.0.0.1", port=int(sys.argv[1])))
