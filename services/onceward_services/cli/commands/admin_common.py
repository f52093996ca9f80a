"""What the commands of administration share."""

import re
from typing import Annotated

import typer

from onceward._internal.clock import DAY
from onceward.errors import InvalidArgument

Tenant = Annotated[
    str | None,
    typer.Option("--tenant", metavar="ID", help="Embedded or with the service token: this tenant."),
]

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": DAY}


def seconds_in(span: str, flag: str) -> float:
    if not (found := re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([smhd])", span.strip().lower())):
        raise InvalidArgument(
            "invalid_request", f"{flag} takes a number and s, m, h or d, as in 30d, not '{span}'."
        )
    return float(found[1]) * _UNITS[found[2]]
