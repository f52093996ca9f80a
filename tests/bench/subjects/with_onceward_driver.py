"""Onceward's model driver under a bare loop: what streamed replies cost with no engine or store."""

import os
from contextlib import asynccontextmanager
from pathlib import Path

import orjson

from onceward._internal.messages import calls_of, text_of, user_message
from onceward.api.provider.v1.completion_pb2 import ModelSetup
from onceward.api.provider.v1.message_pb2 import SPEAKER_TOOL, Message, ToolDefinition
from onceward.drivers import Provider
from onceward.spec.providers import ProviderSpec
from onceward_plugins.openai.driver import OpenAiDriver
from tests.bench.subjects.harness import Actions, main
from tests.bench.subjects.lean import FUNCTION, PARAMETERS
from tests.bench.workload import look_up

LOOKUP = ToolDefinition(**FUNCTION | {"parameters": orjson.dumps(PARAMETERS)})


@asynccontextmanager
async def session():
    spec = ProviderSpec(base_url=os.environ["OPENAI_BASE_URL"], wire_api="chat_completions")
    driver = OpenAiDriver(Provider("mock", spec, Path()))
    setup = ModelSetup(model="mock", tools=[LOOKUP])

    async def run(run_id, prompt):
        conversation, history = driver.open(setup), [user_message(prompt)]
        while True:
            reply = (await conversation.complete(history, lambda delta: None)).message
            if not (calls := calls_of(reply)):
                return text_of(reply)
            history += [reply, results := Message(speaker=SPEAKER_TOOL)]
            for call in calls:
                results.parts.add().tool_result.text = await look_up(**orjson.loads(call.arguments))

    yield Actions(run)
    await driver.close()


if __name__ == "__main__":
    main(session)
