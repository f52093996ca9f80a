"""Chooses between OpenAI's two wire formats."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

import orjson

from onceward.api.provider.v1.completion_pb2 import ModelSetup
from onceward.driverkit.driver import HttpDriver
from onceward.driverkit.options import read_settings
from onceward.driverkit.wire import Wire
from onceward.drivers import Provider
from onceward.errors import InvalidArgument, ModelError
from onceward_plugins.openai.chat import CAP_PARAMETERS, ChatWire
from onceward_plugins.openai.options import CHAT_ONLY, OpenAiSettings
from onceward_plugins.openai.responses import ResponsesWire

_USE_CHAT = "set `wire_api: chat_completions` on the provider"
_MAX_CHAT_TOOLS = 128
_OPENAI_HOSTS = (".openai.com", ".openai.azure.com", ".cognitiveservices.azure.com")


class OpenAiDriver(HttpDriver):
    def __init__(self, provider: Provider) -> None:
        self.settings = read_settings(OpenAiSettings, provider.spec)
        super().__init__(provider, self.settings, provider.spec.base_url)

    def wire(self, setup: ModelSetup) -> Wire:
        settings = self.settings
        self._check_tool_count(setup)
        if self._uses_chat(setup):
            others = set(CAP_PARAMETERS) - {settings.cap_parameter}
            parameter = self.output_parameter(settings.cap_parameter, *others)
            return ChatWire(setup, self.origin("chat", setup), settings, parameter)
        for option in _chat_options(setup):
            raise InvalidArgument(
                "output_parameter_mismatch" if option in CAP_PARAMETERS else "invalid_option",
                f"The Responses API has no option `{option}`. Remove it, or {_USE_CHAT}.",
            )
        self.output_parameter("max_output_tokens")
        return ResponsesWire(setup, self.origin("responses", setup), settings)

    def url(self, setup: ModelSetup) -> str:
        return self.below("/chat/completions" if self._uses_chat(setup) else "/responses")

    async def embed(self, model: str, texts: Sequence[str]) -> Sequence[Sequence[float]]:
        def vectors(answer: Any) -> list[list[float]]:
            in_order = sorted(answer["data"], key=lambda item: item.get("index", 0))
            return [list(map(float, item["embedding"])) for item in in_order]

        self.require_credentials()
        body = orjson.dumps({"model": model, "input": texts})
        return await self.endpoint.fetch(
            self.below("/embeddings"), await self.headers(), body, vectors
        )

    def takes_schema(self, schema: dict[str, Any]) -> bool:
        return self.settings.structured_output and schema.get("type") == "object"

    def takes_schema_with_tools(self) -> bool:
        # vLLM and Ollama hold every token to the schema, so the model can call no tool and makes
        # up a result. Any address but OpenAI's own may be one of those.
        if (declared := self.settings.structured_output_with_tools) is not None:
            return declared
        return self._is_openai()

    def advice(self, error: ModelError, url: str) -> str:
        if error.details.get("status") not in ("404", "405", "501") or "/responses" not in url:
            return ""
        error.kind, error.retryable = "not_found", False
        return f" If this server has no Responses API, {_USE_CHAT}."

    def _is_openai(self) -> bool:
        return (urlsplit(self.base_url).hostname or "").endswith(_OPENAI_HOSTS)

    def _check_tool_count(self, setup: ModelSetup) -> None:
        """Leaving some out would hide them from the model without anyone's knowing."""
        limit = self.settings.max_tools or _MAX_CHAT_TOOLS
        if len(setup.tools) > limit and (
            self.settings.max_tools or (self._is_openai() and self._uses_chat(setup))
        ):
            raise InvalidArgument(
                "too_many_tools",
                f"The agent has {len(setup.tools)} tools, and this API takes {limit}. Move some "
                "from its `tools` to `discover`, where the model finds them by searching.",
            )

    def _uses_chat(self, setup: ModelSetup) -> bool:
        if self.settings.wire_api != "auto":
            return self.settings.wire_api == "chat_completions"
        budget = self.provider.spec.output_budget
        return bool(_chat_options(setup) or (budget and budget.parameter in CAP_PARAMETERS))


def _chat_options(setup: ModelSetup) -> list[str]:
    return sorted(CHAT_ONLY & orjson.loads(setup.options).keys()) if setup.options else []
