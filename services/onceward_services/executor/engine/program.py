"""Programs: what differs between kinds of run."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Protocol

from onceward.api.common.v1.error_pb2 import Error
from onceward.api.executor.v1.budget_pb2 import Budget
from onceward.api.executor.v1.call_pb2 import StateWrite
from onceward.api.executor.v1.run_pb2 import RUN_STATUS_FAILED, Outcome
from onceward.callbacks import Callback
from onceward.spec.workflows import Runnable
from onceward_services.executor.engine.budget import limits
from onceward_services.executor.engine.context import RunContext
from onceward_services.executor.engine.guard import Guard

_LONG_JOURNAL = 24


class Incompatible(Exception):
    """This executor lacks something that the run began with. The run waits for one that has it."""

    remedy = "Put that right and resume the run, or cancel it."

    def __init__(self, message: str, fingerprints: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.fingerprints = fingerprints
        """Of all the run's tools, if tools are what is lacking."""


class SourceDown(Incompatible):
    """What is lacking is a tool of a source that is down."""

    remedy = "The run goes on by itself when the source is up."


class Program(ABC):
    """Decides what a run does next, from its journal alone.

    A program is also a fold: its `on_<kind>` methods see every event. Whatever it keeps must come
    from those, because at any commit the run may go on in another process.
    """

    callbacks: Sequence[Callback] = ()
    """Known once it has been prepared."""

    def __init__(self, run: RunContext, spec: Runnable | None = None) -> None:
        self.run = run
        self._declared = spec
        self._budget: tuple[int, Budget] | None = None

    @property
    def folds(self) -> Sequence[object]:
        return [self]

    @property
    def budget(self) -> Budget:
        """The run's own limits: the tightest of its request's, its spec's and today's spec's."""
        policy, spec = self.run.policy, self._declared
        if self._budget is None or self._budget[0] != policy.revision:
            current = spec and policy.current(self.run.pinned.definitions.app, spec)
            budgets = [each.budget for each in (spec, current) if each]
            self._budget = policy.revision, limits(self.run, *budgets)
        return self._budget[1]

    async def prepare(self) -> None:  # noqa: B027
        """Called after each claim, before the first advance. Raises Incompatible."""

    @abstractmethod
    async def advance(self) -> None:
        """Records what can happen now, queues work, or ends the run.

        It is called again whenever anything has changed, and must cope with nothing having. An
        OncewardError fails the run, unless it is retryable: then it is called again a little later.
        """

    async def fail(self, error: Error) -> None:
        self.run.end(Outcome(status=RUN_STATUS_FAILED, error=error))

    def session_writes(self) -> Iterable[StateWrite]:
        """The changes to the session's state that outlive the run, one for each key."""
        return self.run.state.session_writes.values()

    async def finishing(self, outcome: Outcome) -> None:  # noqa: B027
        """Adds to the outcome, and to the commit that ends the run.

        A run that was claimed only to be stopped comes here without `prepare` or `advance`.
        """

    def close(self) -> None:  # noqa: B027
        """The run has been let go."""

    @property
    def is_worth_keeping(self) -> bool:
        """Whether to keep it in a small cache while its run is parked, to spare a replay.

        A parent wakes once for each child, so replaying a long journal each time is quadratic.
        """
        state = self.run.state
        return bool(state.children) and state.last.sequence >= _LONG_JOURNAL

    def discard(self) -> None:  # noqa: B027
        """It has been closed, and is not kept."""


class Registry(Protocol):
    """Gives the engine what it does not know itself. A run has its definition by then."""

    def program_for(self, run: RunContext) -> Program: ...

    def guard_for(self, run: RunContext) -> Guard: ...
