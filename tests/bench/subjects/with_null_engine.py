"""Pydantic AI on an engine that stores nothing: the least that its interface for engines costs."""

from contextlib import nullcontext

from pydantic_ai import Agent, UsageLimits
from pydantic_ai import durable_exec as durable
from pydantic_ai.models.openai import OpenAIChatModel

from tests.bench.subjects.harness import Actions, main
from tests.bench.subjects.pydantic_agent import lookup


class Operation(durable.BoundDurableOperation):
    def __init__(self, operation):
        self._operation = operation

    @property
    def operation(self):
        return self._operation

    async def __call__(self, params, *, config=None):
        codec = self.operation.result_codec
        with durable.durable_unit_scope():
            return codec.load(codec.dump(await self.operation.handler(params)))


class Backend(durable.DurableOperationBackend):
    def bind(self, operation):
        return Operation(operation)

    def config_for_tool(self, operation, *, tool, tool_name):
        return None

    def registrations(self):
        return ()


class NullEngine(durable.BaseDurabilityCapability):
    engine_spec = durable.DurabilityEngineSpec(
        engine_name="Null",
        durable_unit_noun="operation",
        durable_container_noun="workflow",
        codec=durable.JSON_CODEC,
    )
    in_durable_context = True

    def get_durable_operation_backend(self):
        return Backend()


agent = Agent(OpenAIChatModel("mock"), name="bench", tools=[lookup], capabilities=[NullEngine()])


async def run(run_id, prompt):
    return (await agent.run(prompt, usage_limits=UsageLimits(request_limit=1000))).output


if __name__ == "__main__":
    main(lambda: nullcontext(Actions(run)))
