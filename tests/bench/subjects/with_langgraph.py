"""LangGraph's agent with `durability="sync"`. BENCH_DELTA turns on its beta delta channel."""

import os
from contextlib import asynccontextmanager
from typing import Annotated

from langchain.agents import AgentState, create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI

from tests.bench.subjects.harness import DATABASE_URL, SQLITE_PATH, main
from tests.bench.workload import look_up

if SQLITE_PATH:
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver as Saver
else:
    from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver as Saver


@tool
async def lookup(i: int) -> str:
    """Look up record i."""
    return await look_up(i)


def delta_state():
    from langgraph.channels.delta import DeltaChannel
    from langgraph.graph.message import _messages_delta_reducer

    class State(AgentState):
        messages: Annotated[list, DeltaChannel(_messages_delta_reducer)]

    return State


@asynccontextmanager
async def session():
    async with Saver.from_conn_string(SQLITE_PATH or DATABASE_URL) as saver:
        await saver.setup()
        model = ChatOpenAI(model="mock", use_responses_api=False)
        state = delta_state() if os.environ.get("BENCH_DELTA") else None
        agent = create_agent(model, [lookup], checkpointer=saver, state_schema=state)

        async def run(run_id, prompt):
            config = {"configurable": {"thread_id": run_id}, "recursion_limit": 1000}
            start = {"messages": [{"role": "user", "content": prompt}]}
            return (await agent.ainvoke(start, config, durability="sync"))["messages"][-1].content

        yield run


if __name__ == "__main__":
    main(session)
