import pytest

from onceward import Callback, tool
from onceward.spec import Spec, SpecError
from tests.support.specs import opened, write


@pytest.fixture
async def read():
    tools = [tool(name="pay")(lambda: 0), tool(name="look", effect="read")(lambda: 0)]
    spec = Spec(providers={"local": {"driver": "openai", "base_url": "http://127.0.0.1:1"}})
    async with opened(spec, tools=tools, callbacks={"audit": Callback()}) as environment:
        yield environment.read_published


def agent(fields):
    return f"agents:\n  - {{id: a, provider: Local, model: m, {fields}}}\n"


def test_it_may_name_what_the_operator_set_up(read):
    fields = (
        "tools: [pay, {name: look, effect: write}], callbacks: [{name: audit}, {type: logging}], "
        "system_prompt: 'See https://shop.example', options: {temperature: 0}"
    )
    assert [use.name for use in read(agent(fields)).agents[0].tools] == ["pay", "look"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("providers: {p: {driver: openai}}", "may not set `providers`"),
        ("tool_sources: [{type: python, path: code.py}]", "may not set `tool_sources`"),
        ("callbacks: {c: {type: python, path: code.py, object: C}}", "may not set `callbacks`"),
        ("notify: [audit]", "may not set `notify`"),
        ("providers: &p {a: {driver: openai}}\nx-use: *p", "may not set `providers`"),
        (agent("callbacks: [{type: python, path: code.py, object: C}]"), "may not set `path`"),
        (agent("callbacks: [{type: logging, content: true}]"), "may not set `content`"),
        (agent("options: {tools: [{server_url: 'http://127.0.0.1:1'}]}"), "no URL"),
        (agent("tools: [{name: pay, effect: read}]"), "may not lower the effect of 'pay'"),
        (agent("tools: [pey]"), "line 2: Agent 'a': Unknown tool 'pey'"),
        (agent("tools: [{name: pay, aproval: required}]"), "Did you mean 'approval'?"),
        (agent("tools: [{agent: a}]"), "It runs itself"),
        (
            agent("")
            + "workflows: [{id: d, type: workflow, tasks: [{id: t, agent: a, "
            + "prompt: {path: p.yaml}}]}]",
            "may not name a file",
        ),
    ],
)
def test_it_may_bring_nothing_of_its_own(read, text, words, tmp_path):
    write("code.py", "open('ran', 'w').close()")
    write("p.yaml", "{model: m, provider: local, messages: Hi}")
    with pytest.raises(SpecError) as caught:
        read(text)
    assert words in caught.value.message
    assert not (tmp_path / "ran").exists()
