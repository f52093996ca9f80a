"""Has each driver judge its settings and options, with no key and no call.

Only `validate` does so. A run loads just the drivers that it uses, which object then.
"""

from collections.abc import Iterator
from contextlib import suppress

from onceward.errors import FailedPrecondition, InvalidArgument
from onceward.spec.agents import AgentSpec
from onceward.spec.checks import all_agents, all_tasks
from onceward.spec.document import Spec
from onceward.spec.setup import model_setup
from onceward.spec.workflows import PromptSpec, TaskSpec
from onceward_services.host.host import Host
from onceward_services.host.specs import LoadedSpec
from onceward_services.provider.catalog import Catalog
from onceward_services.provider.checks import check_setup


def check_models(host: Host, loaded: LoadedSpec) -> None:
    spec, report = loaded.spec, loaded.report
    catalog = Catalog(spec.providers, loaded.folder, host.plugins)
    host.stack.push_async_callback(catalog.close)
    sound = catalog.names() - report.unread
    for name in [name for name in spec.providers if name.lower() in sound]:
        try:
            with suppress(FailedPrecondition):
                catalog.get(name)
        except InvalidArgument as error:
            sound.remove(name.lower())
            message = f"Provider '{name}': {error.message}"
            report.error("invalid_provider", message, spec, "providers", name)
    for agent, part in () if "options" in report.unread else _calls(spec):
        if {agent.provider, *(other.provider for other in agent.fallbacks)} <= sound:
            needs_price = bool(agent.model and agent.budget and agent.budget.max_cost_usd)
            try:
                check_setup(catalog, model_setup(agent), needs_price=needs_price)
            except InvalidArgument as error:
                key = "options" if part is agent else "prompt"
                report.error("agent_build", error.message, part, key)


def _calls(spec: Spec) -> Iterator[tuple[AgentSpec, AgentSpec | TaskSpec]]:
    """Each agent as it is, and as each task's prompt changes it."""
    yield from ((agent, agent) for agent in all_agents(spec))
    for task in all_tasks(spec):
        agent = spec.agents_by_id.get(task.agent or "")
        if agent and isinstance(task.prompt, PromptSpec):
            yield task.prompt.applied_to(agent), task
