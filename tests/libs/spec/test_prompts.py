import json

import pytest

from onceward.spec import PromptSpec, SpecError, load_prompt
from tests.support.specs import loaded, validate, write

SIMPLE = "{model: %s, provider: OpenAI, messages: Hello}"


def spec_with(path, folder="."):
    return write(
        f"{folder}/spec.yaml",
        f"""
        agents: [{{id: a, provider: openai}}]
        workflows:
          - {{id: d, type: workflow, tasks: [{{id: t, agent: a, prompt: {{path: {path}}}}}]}}
        """,
    )


async def test_the_specs_folder_comes_before_the_working_directory():
    spec = spec_with("p.YML", "specs")
    write("p.YML", SIMPLE % "from-here")
    assert (await loaded(spec)).workflows[0].tasks[0].prompt.model == "from-here"
    write("specs/p.YML", SIMPLE % "from-beside")
    assert (await loaded(spec)).workflows[0].tasks[0].prompt.model == "from-beside"


def test_a_simple_prompt_keeps_its_settings_and_gives_up_its_cap():
    text = """
        model: 2.50
        provider: Gemini
        messages: [One, "${two}"]
        system_instructions: [Be brief]
        settings: {generation_config: {max_output_tokens: 9, top_k: 3, seed: null}}
        response_format: {type: object}
        """
    assert load_prompt(write("p.yaml", text)) == PromptSpec(
        model="2.50",
        provider="gemini",
        messages=["One", "${two}"],
        system_instructions=["Be brief"],
        options={"generation_config": {"top_k": 3}},
        max_output_tokens=9,
        response_format={"type": "object"},
    )


def saved(provider, **request):
    file = {"request": request, "model": "m", "provider": provider, "version": "1"}
    return write("p.json", json.dumps(file).encode("utf-8-sig"))


@pytest.mark.parametrize(
    ("provider", "body"),
    [
        (
            "OpenAI",
            {
                "messages": [
                    {"role": "developer", "content": "Rules"},
                    {"role": "user", "content": [{"type": "text", "text": "Hi 😀"}], "name": None},
                ],
                "settings": {"max_completion_tokens": 7},
            },
        ),
        (
            "Anthropic",
            {
                "system": [{"type": "text", "text": "Rules"}],
                "messages": [{"role": "user", "content": "Hi 😀"}],
                "max_tokens": 7,
            },
        ),
        (
            "Vertex",
            {
                "systemInstruction": {"parts": [{"text": "Rules"}]},
                "contents": [{"role": "user", "parts": [{"text": "Hi 😀"}]}],
                "settings": {"generationConfig": {"maxOutputTokens": 7}},
            },
        ),
    ],
)
def test_a_saved_request_of_each_vendor(provider, body):
    assert load_prompt(saved(provider, **body)) == PromptSpec(
        model="m",
        provider=provider,
        messages=["Hi 😀"],
        system_instructions=["Rules"],
        max_output_tokens=7,
    )


@pytest.mark.parametrize(
    ("messages", "words"),
    [
        ([{"role": "user", "content": [{"type": "image_url", "image_url": {}}]}], "only text"),
        ([{"role": "assistant", "content": "Hi"}], "`role` must be one of"),
        ([], "`messages` must not be empty"),
    ],
)
def test_what_a_prompt_cannot_hold_is_refused_and_not_dropped(messages, words):
    with pytest.raises(SpecError, match=words):
        load_prompt(saved("OpenAI", messages=messages))


@pytest.mark.parametrize(
    ("path", "text", "kind", "place", "words"),
    [
        ("q.yaml", SIMPLE, "prompt_load", ("spec.yaml", 3), "Did you mean 'p.yaml'?"),
        ("x/../p.yaml", SIMPLE, "prompt_load", ("spec.yaml", 3), "may not hold '..'"),
        ("p.txt", SIMPLE, "prompt_load", ("spec.yaml", 3), "must end in"),
        ("p.yaml", "model: m\nmodel: n", "prompt_load", ("p.yaml", 2), "Bad YAML"),
        ("p.yaml", "model: m\nprovider: p\nmessages: []", "prompt_load", ("p.yaml", 3), "empty"),
        (
            "p.yaml",
            "{model: m, provider: Google, messages: Hi}",
            "workflow_build",
            ("spec.yaml", 3),
            "for the provider 'google'",
        ),
        (
            "p.yaml",
            "{model: m, provider: openai, messages: Hi, response_format: {type: 1}}",
            "agent_build",
            ("spec.yaml", 3),
            "not a usable JSON Schema",
        ),
    ],
)
def test_prompt_errors(path, text, kind, place, words):
    write("p.yaml", text)
    (error,) = validate(spec_with(path))["errors"]
    assert (error["kind"], (error["file"], error["line"])) == (kind, place)
    assert words in error["message"]
