import shlex

from tests.support.specs import command, validate, write


def test_the_printed_command_runs_the_starter_with_no_key(shell):
    started = shell("init", "my shop")
    _, *arguments = shlex.split(started.out.splitlines()[-1])
    spec = shell.folder / "my shop/agents.yaml"
    spec.write_text(spec.read_text() + "    callbacks: [{type: logging}]\n    colour: red\n")
    finished = shell(*arguments)
    assert finished.code == 0, finished.err
    assert "I have refunded $25.00" in finished.out
    assert (shell.folder / "my shop/refunds.txt").read_text() == "A-1001 25.00\n"
    assert "Unknown key 'colour'" in finished.err
    assert 'tool="refund"' in finished.err


def test_the_starter_is_valid_with_the_real_model_that_it_suggests(tmp_path):
    command("init", tmp_path)
    spec = tmp_path / "agents.yaml"
    spec.write_text(spec.read_text().replace("provider: scripted", "provider: openai"))
    assert validate(spec) == {"errors": [], "warnings": []}


def test_nothing_is_overwritten(tmp_path):
    write(tmp_path / "tools.py", "mine")
    result = command("init", tmp_path)
    assert result.exit_code == 1
    assert "tools.py" in result.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"tools.py": "mine"}
