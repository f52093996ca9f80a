"""What can be wrong with a spec."""

from collections.abc import Sequence
from dataclasses import dataclass

from onceward.errors import InvalidArgument


@dataclass(frozen=True)
class Problem:
    kind: str
    message: str
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        if self.file:
            return f"{self.file}{f':{self.line}' if self.line else ''}: {self.message}"
        # A text that a program wrote is often all on line 1, which is no help.
        return f"line {self.line}: {self.message}" if (self.line or 0) > 1 else self.message


class SpecError(InvalidArgument):
    """Everything that is wrong with a spec. Its kind is that of the first problem."""

    def __init__(self, problems: Sequence[Problem], warnings: Sequence[Problem] = ()) -> None:
        super().__init__(problems[0].kind, "\n".join(map(str, problems)))
        self.problems = problems
        self.warnings = warnings
