import pytest

from tests.support.specs import validate, write


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def check():
    """Validates a text, with the tools `look` and `pay` in tools.py."""
    write(
        "tools.py",
        """
        from onceward import tool
        @tool(effect="read")
        def look(): ...
        @tool
        def pay(amount: int): ...
        """,
    )
    return lambda text: validate(write("spec.yaml", text))
