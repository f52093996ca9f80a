"""The core of the knowledge service."""

from typing import Any


class Knowledge:
    """Made of one small object for each topic, whose methods are the RPCs of that topic."""

    def __init__(self, *topics: object) -> None:
        self._topics = topics

    def __getattr__(self, rpc: str) -> Any:
        for topic in self._topics:
            if hasattr(topic, rpc):
                return getattr(topic, rpc)
        raise AttributeError(f"No topic of the knowledge service has the method {rpc}.")
