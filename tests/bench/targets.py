"""What the figures should be."""

from typing import NamedTuple


class Row(NamedTuple):
    label: str
    case: str
    times_restate: float
    peers_case: str | None = None
    """What the peers run in its place, for a form that only Onceward has."""


ROWS = [
    Row("Turns, one run at a time", "one", 2),
    Row("Turns, 50 runs at a time", "fifty", 1.5),
    Row("One-turn runs, one at a time", "short_one", 2),
    Row("One-turn runs, 50 at a time", "short_fifty", 2),
    Row("A chain of 300 child runs, in code", "children", 2),
    Row("A chain of 300 child runs, in YAML", "yaml_chain", 2, "children"),
    Row("A chain of 300 plain steps", "steps", 2),
    Row("A chain of 300 writes, by `ctx.call`", "calls", 1, "steps"),
    Row("300 plain steps at once", "steps_fan", 2),
    Row("300 child runs at once, in code", "children_fan", 2),
    Row("300 child runs at once, in YAML", "yaml_fan", 1, "steps_fan"),
    Row("A session's 300th message", "session", 1),
]

EMBEDDED, SPLIT = "onceward-sqlite", "onceward-split"
LANGGRAPH, ON_POSTGRES = ["langgraph-*"], ["langgraph-postgres", "langgraph-postgres-delta"]
PYDANTIC_AI = "pydantic-ai-onceward-postgres"
ONE, FIFTY, TURN_200 = ("one", "per_s"), ("fifty", "per_s"), ("turn200", "turn_ms")
DELAYED = ["langgraph-*+2ms", "dbos-*+2ms"]
# Each is a label, our subject, the peers whose best it is compared with, a measure and a ratio.
OTHER_TARGETS = [
    ("Embedded, 50 at a time", EMBEDDED, LANGGRAPH, FIFTY, 10),
    ("Split, 50 at a time", SPLIT, ON_POSTGRES, FIFTY, 10),
    ("Split, CPU a turn", SPLIT, ON_POSTGRES, ("fifty", "cpu_ms"), 5),
    ("Split, 2 ms added to each commit", f"{SPLIT}+2ms", DELAYED, FIFTY, 10),
    ("Embedded, one at a time", EMBEDDED, LANGGRAPH, ONE, 3),
    ("Split, one at a time", SPLIT, ON_POSTGRES, ONE, 2),
    ("Turn 200, embedded", EMBEDDED, ["langgraph-sqlite*"], TURN_200, 5),
    ("Turn 200, split", SPLIT, ON_POSTGRES, TURN_200, 5),
    ("Stored by 200 turns", SPLIT, ["dbos-postgres"], ("turn200", "stored_mb"), 1),
    ("Pydantic AI, 50 at a time", PYDANTIC_AI, ["dbos-postgres"], FIFTY, 2),
    ("Pydantic AI, beside no engine", PYDANTIC_AI, ["pydantic-ai"], FIFTY, 0.9),
    ("Process start to answer", EMBEDDED, ["langgraph-sqlite*"], ("cold", "seconds"), 2),
]
# Ratios that need no peer.
OWN_TARGETS = [
    ("A session's 300th message, to its first", ("session", "pace_kept"), "1x", lambda x: x >= 1),
    ("2,000 streams, to the model's time", ("streams", "slip"), "at most 1.1x", lambda x: x <= 1.1),
]
