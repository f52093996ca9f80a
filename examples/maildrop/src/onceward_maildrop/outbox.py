"""A Maildir in which each message's file is named after its key."""

import os
from email.message import EmailMessage
from email.utils import formatdate
from pathlib import Path

from onceward.spec.base import SpecModel


class OutboxOptions(SpecModel):
    path: str = "outbox"
    sender: str


class Outbox:
    def __init__(self, options: OutboxOptions, folder: Path) -> None:
        self._path = folder / options.path
        self._sender = options.sender

    def compose(self, to: str, subject: str, body: str) -> EmailMessage:
        """Raises ValueError for a header with a line break in it."""
        message = EmailMessage()
        message["From"], message["To"], message["Subject"] = self._sender, to, subject
        message["Date"] = formatdate()
        message.set_content(body)
        return message

    def drop(self, key: str, message: EmailMessage) -> None:
        """The rename is the effect, so a message is either whole and findable, or absent."""
        for part in ("tmp", "new", "cur"):
            (self._path / part).mkdir(parents=True, exist_ok=True)
        with (draft := self._path / "tmp" / key).open("wb") as file:
            file.write(message.as_bytes())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._path / "new" / key)

    def holds(self, key: str) -> bool:
        # A reader moves a message from `new` to `cur` and adds flags, so look in that order.
        return (self._path / "new" / key).exists() or any(self._path.glob(f"cur/{key}:*"))
