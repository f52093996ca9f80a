"""Collects what is wrong with a spec, so that all of it is told at once."""

from collections.abc import Callable, Collection, Sequence

from onceward.errors import suggestion
from onceward.secrets import redact
from onceward.spec.base import SpecModel
from onceward.spec.problems import Problem, SpecError

MAX_PROBLEMS = 200
# A suggestion compares a name with every known one, which in a huge spec would take minutes.
MAX_COMPARISONS = 30_000

Trail = Sequence[str | int]


class Report:
    """A problem is placed by a part of the spec, and a path of keys and indexes within it."""

    def __init__(self, file: str | None = None) -> None:
        self.file = file
        self.unread: set[str] = set()
        """Ids and keys of what was too broken to read. A reference to one is no further error."""
        self._errors: dict[Problem, None] = {}
        self._warnings: dict[Problem, None] = {}
        self._places: dict[int, tuple[SpecModel, Callable[[Trail], int | None]]] = {}
        self._comparisons = 0

    @property
    def errors(self) -> list[Problem]:
        return self._in_order(self._errors)

    @property
    def warnings(self) -> list[Problem]:
        return self._in_order(self._warnings)

    def place(self, part: SpecModel, line_of: Callable[[Trail], int | None]) -> None:
        self._places[id(part)] = part, line_of

    def line(self, part: SpecModel, *path: str | int) -> int | None:
        return self._places[id(part)][1](path) if id(part) in self._places else None

    def error(self, kind: str, message: str, part: SpecModel, *path: str | int) -> None:
        self.add_error(self._problem(kind, message, part, path))

    def warn(self, kind: str, message: str, part: SpecModel, *path: str | int) -> None:
        self.add_warning(self._problem(kind, message, part, path))

    def add_error(self, problem: Problem) -> None:
        """Raises SpecError once there are more than anyone would read."""
        if len(self._errors) == MAX_PROBLEMS:
            last = Problem(problem.kind, f"Stopped after {MAX_PROBLEMS} errors.", self.file)
            raise SpecError([*self.errors, last], self.warnings)
        self._errors[problem] = None

    def add_warning(self, problem: Problem) -> None:
        if len(self._warnings) < MAX_PROBLEMS:
            self._warnings[problem] = None

    def suggest(self, given: str, known: Collection[str]) -> str:
        self._comparisons += len(known)
        return suggestion(given, known) if self._comparisons <= MAX_COMPARISONS else ""

    def raise_errors(self) -> None:
        if self._errors:
            raise SpecError(self.errors, self.warnings)

    def _problem(self, kind: str, message: str, part: SpecModel, path: Trail) -> Problem:
        subject = f"{part.noun} '{vars(part)['id']}': " if part.noun else ""
        return Problem(kind, redact(subject + message), self.file, self.line(part, *path))

    def _in_order(self, problems: Collection[Problem]) -> list[Problem]:
        return sorted(problems, key=lambda p: (p.file != self.file, p.file or "", p.line or 0))
