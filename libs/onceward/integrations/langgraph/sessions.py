"""The state that a checkpointer would carry from one run of a thread to the next."""

from contextlib import suppress
from typing import Any, TypedDict

from langgraph.channels import EphemeralValue, UntrackedValue
from langgraph.graph import END, START, StateGraph

from onceward.integrations.langgraph import codec


def lasting_keys(graph: Any) -> list[str]:
    """They include private ones, such as the count behind a middleware's `thread_limit`."""
    own = graph.builder.schemas[graph.builder.input_schema]
    # Messages are kept apart, and an earlier run's typed output must not pass for a later one's.
    left_out = {"messages"} | ({"structured_response"} - own.keys())
    return [
        key
        for key, channel in graph.builder.channels.items()
        if key not in left_out and not isinstance(channel, EphemeralValue | UntrackedValue)
    ]


def taking(graph: Any, keys: list[str]) -> Any:
    """Returns a graph like this one, whose input may also have these keys of its state."""
    own = graph.builder.schemas[graph.builder.input_schema]
    if not (others := {key: Any for key in keys if key not in own}):
        return graph
    schema = TypedDict("schema", others)  # type: ignore[misc]
    entry = StateGraph(schema).add_edge(START, END).compile().nodes[START]
    start = graph.nodes[START]
    wider = start.copy({"writers": [*entry.writers, *start.writers]})
    return graph.copy({"nodes": graph.nodes | {START: wider}})


def storable(state: dict[str, Any]) -> dict[str, Any]:
    """A value such as a client is left out, rather than fail a run that has done its work."""
    kept = {}
    for key, value in state.items():
        with suppress(ValueError):
            codec.encode(value)
            kept[key] = value
    return kept
