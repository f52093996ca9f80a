import base64

import openai
import pytest


@pytest.fixture
def client(caller):
    with openai.OpenAI(base_url=f"{caller.url}/v1", api_key=caller.token) as opened:
        yield opened


def messages(*texts):
    return [{"role": ["user", "assistant"][at % 2], "content": t} for at, t in enumerate(texts)]


def ask(client, *texts, model="support", **options):
    return client.chat.completions.create(model=model, messages=messages(*texts), **options)


def said(completion):
    return completion.choices[0].message.content


def test_agents_and_workflows_are_models(client):
    assert {"support", "librarian", "claim"} <= {model.id for model in client.models.list()}
    assert client.models.retrieve("claim").id == "claim"
    with pytest.raises(openai.NotFoundError, match="Did you mean 'support'"):
        ask(client, "Hello", model="suport")
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()


def test_a_completion_is_a_run(client, caller):
    reply = ask(client, "How long do I have to return an item?", model="librarian", temperature=0)
    run = caller.wait(reply.id)
    assert said(reply) == run["output"]
    assert reply.usage.prompt_tokens == run["usage"]["input_tokens"] > 0
    assert reply.onceward["citations"][0]["title"] == "Returns"


def test_text_streams_before_the_run_ends(client, caller):
    texts = []
    options = {"stream": True, "stream_options": {"include_usage": True}}
    for chunk in ask(client, "Wait openai-may-go-on", **options):
        if chunk.choices and (text := chunk.choices[0].delta.content):
            texts.append(text)
            (caller.folder / "openai-may-go-on").touch()
    assert texts == ["One moment, ", "here it is."]
    assert chunk.usage.total_tokens > 0


def test_the_stream_helper_gets_each_turn_once(client):
    asked = messages("Refund order A-1001, streamed.")
    with client.chat.completions.stream(model="support", messages=asked) as stream:
        final = stream.get_final_completion()
    assert said(final) == "Let me look that up.\n\nI have refunded **$49.00** for order `A-1001`."


def test_history_and_images_reach_the_agent(client):
    image = {"url": "data:image/png;base64," + base64.b64encode(b"png").decode()}
    parts = [{"type": "text", "text": "And this?"}, {"type": "image_url", "image_url": image}]
    reply = said(ask(client, "I am Ada.", "Hello, Ada.", parts))
    assert "1 files" in reply
    assert '{"role":"assistant","content":"Hello, Ada."}' in reply


def test_a_session_remembers_in_place_of_the_client(client):
    headers = {"Onceward-Session": "from-openai"}
    first = said(ask(client, "Hello", extra_headers=headers))
    second = said(ask(client, "Hello", first, "Again", extra_headers=headers))
    assert second == "I saw 3 messages and 0 files. The last: Again"


def test_a_retry_repeats_nothing_and_a_new_request_does(client, caller):
    text = "Refund order A-1001, thrice."
    runs = [ask(client, text).id for _ in range(3)]
    assert len(set(runs)) == 3
    assert ask(client, text, extra_headers={"x-stainless-retry-count": "1"}).id == runs[-1]
    assert len(caller.effects(runs[-1])) == 1
    assert len({ask(client, text, extra_headers={"Idempotency-Key": "k"}).id for _ in "ab"}) == 1


def test_the_next_message_answers_a_question(client):
    question = ask(client, "Cancel my order")
    assert said(question) == "Which order do you mean?"
    for attempt in "01":
        headers = {"x-stainless-retry-count": attempt}
        answer = ask(client, "Cancel my order", said(question), "The kettle", extra_headers=headers)
        assert (answer.id, said(answer)) == (question.id, "It is cancelled.")


def test_two_people_who_say_the_same_each_answer_their_own_question(client):
    questions = {user: ask(client, "Cancel my order", user=user) for user in ("a", "b")}
    for user, question in questions.items():
        assert (
            ask(client, "Cancel my order", said(question), "The kettle", user=user).id
            == question.id
        )


def test_a_call_that_needs_approval_waits(client, caller):
    reply = ask(client, "Refund order A-1002.")
    assert "waits for a person to approve" in said(reply)
    assert reply.onceward["status"] == "suspended"
    assert caller.effects(reply.id) == []


def test_a_failed_run_is_an_error_that_is_not_retried(client):
    with pytest.raises(openai.InternalServerError, match="The vendor is down") as failure:
        ask(client, "Fail now")
    assert failure.value.request.headers["x-stainless-retry-count"] == "0"
    with pytest.raises(openai.APIError, match="The vendor is down"):
        list(ask(client, "Fail now", stream=True))


def test_what_cannot_be_honoured_is_refused(client, site):
    remote = [{"type": "image_url", "image_url": {"url": f"{site.url}/remote"}}]
    tools = [{"type": "function", "function": {"name": "f"}}]
    for texts, options in [
        ([remote], {}),
        (["a"], {"tools": tools}),
        (["a"], {"n": 2}),
        ("ab", {}),
    ]:
        with pytest.raises(openai.BadRequestError):
            ask(client, *texts, **options)
    assert "/remote" not in site.asked
