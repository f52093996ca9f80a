import sys

import pytest

from onceward import ToolContext
from onceward.spec import CallbackUse, SpecError
from tests.support.specs import opened, validate, write

SOURCE = "tool_sources: [{type: python, path: tools.py}]\n"
TOOLS = """
    from __future__ import annotations
    from dataclasses import dataclass
    from onceward import tool
    from shop_helpers.names import NAME

    @dataclass
    class Filter:
        colour: str

    @tool
    def whose(only: Filter | None = None):
        return NAME

    alias = whose
    """


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def shop(name):
    write(f"{name}/shop_helpers/__init__.py", "")
    write(f"{name}/shop_helpers/names.py", f"NAME = {name!r}")
    write(f"{name}/tools.py", TOOLS)
    return write(f"{name}/spec.yaml", SOURCE)


async def call(environment, name):
    context = ToolContext("run", "0.0", "tenant", "user", "", "key", fence=1, attempt=1)
    return (await environment.tools[name].invoke({}, context)).text


async def test_two_specs_keep_their_own_modules():
    async with opened(shop("north")) as north, opened(shop("south")) as south:
        assert [list(north.tools), list(south.tools)] == [["whose"], ["whose"]]
        assert [await call(north, "whose"), await call(south, "whose")] == ["north", "south"]


async def test_a_changed_file_is_run_again():
    spec = write("spec.yaml", SOURCE)
    for name in ("old", "new"):
        write("tools.py", f"from onceward import tool\n@tool\ndef {name}(): ...")
        async with opened(spec) as environment:
            assert list(environment.tools) == [name]


async def test_a_module_is_found_in_the_specs_folder():
    shop("west")
    write("west/shop_helpers/tools.py", TOOLS)
    spec = write("west/spec.yaml", "tool_sources: [{type: python, module: shop_helpers.tools}]")
    async with opened(spec) as environment:
        assert await call(environment, "whose") == "west"


async def test_a_file_named_like_a_standard_module_does_not_replace_it():
    write("email.py", "from onceward import tool\n@tool\ndef send(): ...")
    async with opened(write("spec.yaml", SOURCE.replace("tools.py", "email.py"))) as environment:
        assert list(environment.tools) == ["send"]
    assert hasattr(sys.modules["email"], "message_from_string")


async def test_a_callback_shares_its_module_with_the_tools():
    write("tools.py", "from onceward import tool\nSEEN = []\n@tool\ndef seen(): return SEEN")
    write(
        "hooks.py",
        """
        from onceward import Callback
        from tools import SEEN

        class Audit(Callback):
            def __init__(self, label):
                SEEN.append(label)
        """,
    )
    entry = "{type: python, path: hooks.py, object: %s, options: {label: built}}"
    spec = write("spec.yaml", f"{SOURCE}callbacks: {{audit: {entry % 'Audit'}}}")
    async with opened(spec) as environment:
        assert type(environment.callback(CallbackUse(name="audit"))).__name__ == "Audit"
        assert await call(environment, "seen") == '["built"]'
    with pytest.raises(SpecError, match="Did you mean 'Audit'"):
        async with opened(write("spec.yaml", f"callbacks: {{audit: {entry % 'Audt'}}}")):
            pass


@pytest.mark.parametrize(
    ("code", "place", "words"),
    [
        ("x = 1\ndef f(:\n", ("tools.py", 2), "SyntaxError"),
        ("print('noise')\nimport absent_package", ("tools.py", 2), "No module named"),
        ("import json\njson.loads('{')", ("tools.py", 2), "JSONDecodeError"),
        ("import failing_sibling", ("failing_sibling.py", 3), "KeyError: 'x'"),
        ("raise SystemExit('two\\nlines')", ("tools.py", 1), "SystemExit: two lines"),
        ("from onceward import tool\n@tool(approval='>')\ndef f(): ...", ("tools.py", 2), "CEL"),
        ("from onceward import tool\n\n@tool\ndef f(x: 'Nope'): ...", ("tools.py", 3), "NameError"),
    ],
)
def test_a_fault_in_the_code_is_one_line_at_its_place(code, place, words):
    write("tools.py", code)
    write("failing_sibling.py", b"\n\n{}['x']")
    spec = write("spec.yaml", SOURCE + "agents: [{id: a, provider: openai, tools: [f]}]")
    (error,) = validate(spec)["errors"]
    assert (error["kind"], (error["file"], error["line"])) == ("agent_build", place)
    assert words in error["message"]
    assert "\n" not in error["message"]


def test_two_sources_may_not_offer_one_name():
    for file in ("one.py", "two.py"):
        write(file, "from onceward import tool\n@tool\ndef pay(): ...")
    text = "tool_sources:\n- {type: python, path: one.py}\n- {type: python, path: two.py}"
    (error,) = validate(write("spec.yaml", text))["errors"]
    assert (error["kind"], error["line"]) == ("agent_build", 3)
    assert "'pay'" in error["message"]
