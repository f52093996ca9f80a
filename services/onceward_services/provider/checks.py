"""What can be known to be wrong with a spec's providers and models where there are no keys."""

from collections.abc import Iterator
from contextlib import suppress

from onceward.api.provider.v1.completion_pb2 import ModelSetup
from onceward.errors import FailedPrecondition, InvalidArgument
from onceward.spec.agents import AgentSpec
from onceward.spec.checks import all_agents
from onceward.spec.document import Definitions, Spec
from onceward.spec.report import Report, Trail
from onceward.spec.setup import model_setup
from onceward.spec.workflows import DagSpec, WorkflowSpec
from onceward_services.provider.catalog import Catalog
from onceward_services.provider.routes import candidates, route_for


class ModelChecks:
    """What only the environment lacks, such as a key, is left for the first run to say."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._sound = catalog.names()

    def check_providers(self, spec: Spec, report: Report) -> None:
        for name in spec.providers:
            try:
                with suppress(FailedPrecondition):
                    self._catalog.get(name)
            except InvalidArgument as error:
                self._sound.discard(name.lower())
                if error.kind != "unknown_plugin":  # That is reported with the other names.
                    message, place = f"Provider '{name}': {error.message}", _field_of(error)
                    report.error("invalid_provider", message, spec, "providers", name, *place)

    def check_agents(self, definitions: Definitions, report: Report) -> None:
        budgeted = _under_money_budgets(definitions)
        for agent in all_agents(definitions):
            for position, candidate in enumerate(candidates(model_setup(agent))):
                within: Trail = ("fallbacks", position - 1) if position else ()
                try:
                    if candidate.provider.lower() in self._sound:
                        self._check(candidate, needs_price=id(agent) in budgeted)
                except InvalidArgument as error:
                    place = _place_of(error, agent)
                    report.error(error.kind, error.message, agent, *within, *place)

    def _check(self, candidate: ModelSetup, *, needs_price: bool) -> None:
        with suppress(FailedPrecondition):
            route = route_for(self._catalog, candidate)
            if needs_price and not route.price:
                raise InvalidArgument(
                    "unpriced_model",
                    f"`max_cost_usd` needs a price, and none is known for '{candidate.model}'. "
                    f"Set one under `providers.{route.provider.name}.prices`.",
                )
            if candidate.model:  # An agent without one loads, since a task's prompt may name it.
                route.open().close()


def _field_of(error: InvalidArgument) -> list[str]:
    return error.details.get("field", "").split(".")


def _place_of(error: InvalidArgument, agent: AgentSpec) -> Trail:
    if error.kind.endswith("_model"):
        return ["model"]
    if error.kind == "output_limit" and agent.max_output_tokens:
        return ["max_output_tokens"]
    return ["options", *_field_of(error)]


def _under_money_budgets(definitions: Definitions) -> set[int]:
    """The `id()` of all that has a money budget, or can run below something that has."""
    waiting = [item for item in definitions.walk() if item.budget and item.budget.max_cost_usd]
    reached = set()
    while waiting:
        if id(item := waiting.pop()) not in reached:
            reached.add(id(item))
            waiting += filter(None, _children(item, definitions))
    return reached


def _children(
    item: AgentSpec | WorkflowSpec, definitions: Definitions
) -> Iterator[AgentSpec | WorkflowSpec | None]:
    """None for a name that is not known, which is reported elsewhere."""
    if isinstance(item, AgentSpec | DagSpec):
        for use in item.tools if isinstance(item, AgentSpec) else item.tasks:
            # A task's prompt may replace its agent's model, so only a run can tell the price.
            if not getattr(getattr(use, "prompt", None), "model", None):
                yield definitions.agents_by_id.get(use.agent or "")
            yield definitions.workflows_by_id.get(use.workflow or "")
        return
    for step in item.steps:
        with suppress(KeyError):
            yield definitions.resolve(step)
