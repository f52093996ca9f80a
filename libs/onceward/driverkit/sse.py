"""Server-sent events, from bytes that may be cut anywhere."""

from codecs import BOM_UTF8

Event = tuple[bytes, bytes]
"""Its name, which may be empty, and its data."""


class EventParser:
    """Works on bytes, so neither U+2028 nor half of a character can be taken for a line end."""

    def __init__(self) -> None:
        self._unfinished: list[bytes] = []
        self._after_cr = False
        self._name = b""
        self._data: list[bytes] = []

    def feed(self, chunk: bytes) -> list[Event]:
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        lines = chunk.splitlines()
        rest = lines.pop() if lines and chunk[-1] not in b"\r\n" else None
        if lines and self._unfinished:
            lines[0] = b"".join([*self._unfinished, lines[0]])
            self._unfinished.clear()
        if rest:
            self._unfinished.append(rest)

        events = []
        data = self._data
        for line in lines:
            if line.startswith(b"data: "):
                data.append(line[6:])
            elif line:
                self._field(line)
            else:
                if data:
                    events.append((self._name, b"\n".join(data)))
                    data.clear()
                self._name = b""
        return events

    def end(self) -> list[Event]:
        """Some servers leave out the blank line after their last event."""
        self._after_cr = False
        return self.feed(b"\n\n")

    def _field(self, line: bytes) -> None:
        field, _, value = line.removeprefix(BOM_UTF8).partition(b":")
        if field == b"event":
            self._name = value.strip()
        elif field == b"data":
            self._data.append(value.removeprefix(b" "))
