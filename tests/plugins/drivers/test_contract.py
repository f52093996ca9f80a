import json

import pytest

from onceward.testing.contracts import DriverContract, HttpDriverContract
from tests.support.models import WIRES, chat, sse
from tests.support.vendors.gemini_api import chunk
from tests.support.vendors.messages_api import call_block, message_events, text_block


class TestScripted(DriverContract):
    @pytest.fixture
    def entry(self):
        return {"driver": "scripted", "replies": ["Hello to you."]}


class BuiltIn(HttpDriverContract):
    @pytest.fixture
    def entry(self, vendor):
        return WIRES[self.wire] | {"base_url": vendor.url}


class TestChatCompletions(BuiltIn):
    wire = "chat_completions"

    def text_reply(self, pieces):
        return sse(*(chat(content=piece) for piece in pieces), chat("stop"), "[DONE]")

    def call_reply(self, tool, arguments):
        function = {"name": tool, "arguments": json.dumps(arguments)}
        return sse(chat("tool_calls", tool_calls=[{"index": 0, "id": "c1", "function": function}]))


class TestResponses(BuiltIn):
    wire = "responses"

    def completed(self, item):
        usage = {"input_tokens": 30, "output_tokens": 7}
        return {"type": "response.completed", "response": {"output": [item], "usage": usage}}

    def text_reply(self, pieces):
        deltas = ({"type": "response.output_text.delta", "delta": piece} for piece in pieces)
        content = [{"type": "output_text", "text": "".join(pieces)}]
        return sse(*deltas, self.completed({"type": "message", "content": content}))

    def call_reply(self, tool, arguments):
        call = {"call_id": "c1", "name": tool, "arguments": json.dumps(arguments)}
        return sse(self.completed({"type": "function_call", **call}))


class TestAnthropic(BuiltIn):
    wire = "anthropic"

    def text_reply(self, pieces):
        return sse(*message_events(map(text_block, pieces), "end_turn"))

    def call_reply(self, tool, arguments):
        return sse(*message_events([call_block("c1", json.dumps(arguments))], "tool_use"))


class TestGemini(BuiltIn):
    wire = "gemini"

    def text_reply(self, pieces):
        return sse(*(chunk({"text": piece}) for piece in pieces), chunk(finish="STOP"))

    def call_reply(self, tool, arguments):
        return sse(chunk({"functionCall": {"name": tool, "args": arguments}}, finish="STOP"))
