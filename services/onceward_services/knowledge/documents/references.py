"""References and cursors: signed tokens that need no state, and are short enough for a model."""

import base64
import hashlib
import hmac
import json
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from onceward.api.common.v1.identity_pb2 import Identity
from onceward.errors import InvalidArgument

_SIGNATURE_BYTES = 12
# The bytes that each field takes.
_REFERENCE_LAYOUT = (6, 5, 4, 3)
_CURSOR_LAYOUT = (5, 4)


class Reference(NamedTuple):
    base: int
    number: int
    """A passage's number stands for one revision of one document."""
    expires_at: int
    scope: int


class Cursor(NamedTuple):
    number: int
    spent_bytes: int


def scope_of(bases: Iterable[str]) -> int:
    return int.from_bytes(hashlib.sha256(json.dumps(sorted(set(bases))).encode()).digest()[:3])


class Signer:
    """What a token is bound to is signed with it, and is not carried in it."""

    def __init__(self, key: bytes) -> None:
        self._key = key

    def reference(self, reference: Reference, caller: Identity, run_id: str) -> str:
        return self._seal("r", reference, _REFERENCE_LAYOUT, [caller.tenant, caller.user, run_id])

    def read_reference(self, token: str, caller: Identity, run_id: str) -> Reference:
        bound_to = [caller.tenant, caller.user, run_id]
        return Reference(*self._open("r", token, _REFERENCE_LAYOUT, bound_to))

    def cursor(self, cursor: Cursor, ref: str) -> str:
        return self._seal("c", cursor, _CURSOR_LAYOUT, [ref])

    def read_cursor(self, token: str, ref: str) -> Cursor:
        return Cursor(*self._open("c", token, _CURSOR_LAYOUT, [ref]))

    def _seal(
        self, kind: str, values: Iterable[int], layout: Sequence[int], bound_to: list[str]
    ) -> str:
        body = b"".join(value.to_bytes(size) for value, size in zip(values, layout, strict=True))
        signature = hmac.digest(self._key, json.dumps([kind, *bound_to]).encode() + body, "sha256")
        return kind + base64.urlsafe_b64encode(body + signature[:_SIGNATURE_BYTES]).decode()

    def _open(self, kind: str, token: str, layout: Sequence[int], bound_to: list[str]) -> list[int]:
        try:
            body = base64.urlsafe_b64decode(token[1:100])
        except ValueError:
            body = b""
        values = [int.from_bytes(body[a:b]) for a, b in pairwise(accumulate(layout, initial=0))]
        genuine = self._seal(kind, values, layout, bound_to)
        if not hmac.compare_digest(token.encode(), genuine.encode()):
            what = "reference" if kind == "r" else "cursor"
            raise InvalidArgument(
                "knowledge_reference_invalid",
                f"The {what} is mistyped, or was given to another user or run. Search again.",
            )
        return values
