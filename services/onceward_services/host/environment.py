"""Builds what the operator configured for the executor: tools, callbacks and criteria."""

from onceward import hooks
from onceward.callbacks import Callback
from onceward.spec.agents import CallbackUse
from onceward.spec.document import Definitions
from onceward.tools.base import Tool
from onceward.yamlfile import parse_yaml
from onceward_services.executor.environment import Environment
from onceward_services.host.host import Host
from onceward_services.host.specs import loaded_spec


async def environment(host: Host) -> Environment:
    """Opened once. Raises SpecError."""
    return await host.once("environment", lambda: _open(host))


async def _open(host: Host) -> Environment:
    loaded = await loaded_spec(host)
    spec, folder = loaded.spec, loaded.folder
    tools = [tool if isinstance(tool, Tool) else tool.as_tool() for tool in host.setup.tools]
    for entry in spec.tool_sources:
        factory = host.plugins.get(hooks.onceward_tool_sources, entry.type, "tool source")
        source = await host.stack.enter_async_context(factory(entry.model_extra or {}, folder))
        tools += await source.tools()
    types = host.plugins.offered(hooks.onceward_callbacks)
    named = {
        name: types[entry.type](entry.model_extra or {}, folder)
        for name, entry in spec.callbacks.items()
    } | dict(host.setup.callbacks)

    def callback(use: CallbackUse) -> Callback | None:
        return types[use.type]({}, folder) if use.type else named.get(use.name or "")

    return Environment(
        definitions=spec.definitions(),
        tools={tool.name: tool for tool in tools},
        callback=callback,
        notify=[named[name] for name in spec.notify],
        criteria=host.plugins.offered(hooks.onceward_criteria),
        read_published=lambda text: Definitions.model_validate(parse_yaml(text).value),
        spec_path=str(loaded.path.absolute()) if loaded.path else "",
    )
