"""Who is measured, and on which cases."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Subject:
    module: str
    database: str | None
    cases: tuple[str, ...]
    server: str | None = None
    commit_delay_ms: int = 0
    environment: dict = field(default_factory=dict)

    @property
    def is_ours(self):
        return self.module.startswith("onceward")


TURNS = ("one", "fifty")
LONG = (*TURNS, "turn200")
AGENT = (*TURNS, "short_one", "short_fifty")
STEPS = ("steps", "steps_fan")
EVERY_SHAPE = (*AGENT, "children", *STEPS)
RESTATE = (*EVERY_SHAPE, "children_fan", "session", "turn200")
OURS = (*RESTATE, "calls", "yaml_chain", "yaml_fan", "streams")
DELTA = {"BENCH_DELTA": "1"}
PREBUILT = {"BENCH_PREBUILT": "1"}
PYDANTIC_AGENT = {"BENCH_SPEC": "pydantic_agent.yaml"}

# Onceward, and each peer in its fastest form.
MAIN = {
    "onceward-sqlite": Subject("onceward", "sqlite", (*OURS, "cold")),
    "onceward-split": Subject("onceward", "postgres", OURS, "split"),
    "driver-only": Subject("onceward_driver", None, ("fifty", "short_fifty")),
    "restate-lean": Subject("restate", None, RESTATE, "restate"),
    "restate-prebuilt": Subject("restate", None, (*AGENT, "session"), "restate", 0, PREBUILT),
    "langgraph-sqlite-delta": Subject(
        "langgraph", "sqlite", (*AGENT, *STEPS, "session", "turn200", "cold"), environment=DELTA
    ),
    "langgraph-postgres-delta": Subject("langgraph", "postgres", TURNS, environment=DELTA),
    "dbos-lean": Subject("dbos_lean", "postgres", EVERY_SHAPE),
    # One Pydantic AI agent: on DBOS, alone, on an engine that stores nothing, and on Onceward.
    "dbos-postgres": Subject("dbos", "postgres", LONG),
    "pydantic-ai": Subject("pydantic_ai", None, LONG),
    "pydantic-ai-null-engine": Subject("null_engine", None, ("fifty",)),
    "pydantic-ai-onceward-postgres": Subject("onceward", "postgres", LONG, None, 0, PYDANTIC_AGENT),
}
# Other stores and frameworks, long runs and a slow disk.
MORE = {
    "onceward-postgres": Subject("onceward", "postgres", (*LONG, "turn2000")),
    "langgraph-sqlite": Subject("langgraph", "sqlite", (*LONG, "cold")),
    "langgraph-postgres": Subject("langgraph", "postgres", LONG),
    # Temporal ends a run of 200 turns at its limit on history size.
    "temporal-sqlite": Subject("temporal", "sqlite", TURNS, "temporal"),
    "openai-agents": Subject("openai_agents", None, LONG),
    "onceward-split+2ms": Subject("onceward", "postgres", ("fifty",), "split", 2),
    "langgraph-postgres+2ms": Subject("langgraph", "postgres", ("fifty",), None, 2),
    "langgraph-postgres-delta+2ms": Subject("langgraph", "postgres", ("fifty",), None, 2, DELTA),
    "dbos-postgres+2ms": Subject("dbos", "postgres", ("fifty",), None, 2),
}
SUBJECTS = MAIN | MORE
