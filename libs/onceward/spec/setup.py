"""From an agent to what its model calls share."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from onceward.api.provider.v1.completion_pb2 import Fallback, ModelSetup
from onceward.api.provider.v1.message_pb2 import ToolDefinition
from onceward.spec.agents import AgentSpec


def model_setup(
    agent: AgentSpec,
    *,
    tools: Sequence[ToolDefinition] = (),
    output_schema: Mapping[str, Any] | None = None,
) -> ModelSetup:
    return ModelSetup(
        provider=agent.provider,
        model=agent.model,
        system_prompt=agent.system_prompt,
        tools=tools,
        max_output_tokens=agent.max_output_tokens,
        output_schema=_encoded(output_schema),
        options=_encoded(agent.options),
        fallbacks=[
            Fallback(provider=other.provider, model=other.model, options=_encoded(other.options))
            for other in agent.fallbacks
        ],
    )


def _encoded(value: Mapping[str, Any] | None) -> bytes:
    return json.dumps(dict(value), separators=(",", ":")).encode() if value else b""
