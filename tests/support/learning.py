"""What the tests of corrections and lessons share."""

from contextlib import contextmanager

import pytest

from onceward import to_json, tool
from onceward.errors import OncewardError

on_both_databases = pytest.mark.parametrize("tenant", ["sqlite", "postgres"], indirect=True)


@contextmanager
def refused(kind, match=None):
    with pytest.raises(OncewardError, match=match) as raised:
        yield
    assert raised.value.kind == kind


def state(record):
    return to_json(record)["state"]


def shown(request):
    """All that a request holds."""
    results = (result.text for result in request.results)
    return "\n".join([request.setup.system_prompt, *request.texts, *results])


class Shop:
    def __init__(self, page="Nothing of note."):
        self.refunds = []

        @tool
        async def refund(order: str, amount: float = 1) -> str:
            self.refunds.append(amount)
            return "refunded"

        @tool(effect="read")
        async def fetch() -> str:
            return page

        self.tools = [refund, fetch]
