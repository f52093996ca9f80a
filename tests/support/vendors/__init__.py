"""Fakes of the vendors' APIs, which refuse what the vendors refuse.

Each checks a request against the official SDK's types, then against the rules that types cannot
express. It reasons and asks for the weather until it has had two rounds of results, then answers.
"""

from tests.support.models import Answer, failing
from tests.support.vendors import chat_api, gemini_api, messages_api, responses_api
from tests.support.vendors.rules import Refused

FAKES = {
    "chat_completions": chat_api,
    "responses": responses_api,
    "anthropic": messages_api,
    "gemini": gemini_api,
}


def strict(wire):
    """An answer for a ModelServer."""

    def answer(request):
        try:
            return Answer([FAKES[wire].respond(request)])
        except Refused as refusal:
            return failing(400, {"error": {"message": str(refusal)}})

    return answer
