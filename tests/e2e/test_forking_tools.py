from onceward import Client

SPEC = """
tool_sources: [{type: python, path: tools.py}]
providers:
  fake: {driver: scripted, replies: [{tool_calls: [{name: spawn, arguments: {}}]}, Done.]}
agents: [{id: a, provider: fake, model: m, tools: [spawn]}]
"""
TOOLS = '''
import os
import subprocess

from onceward import tool


@tool
def spawn() -> list:
    """A `preexec_fn` rules out vfork."""
    return sorted({subprocess.call(["true"], preexec_fn=os.setsid) for _ in range(50)})
'''


def test_a_tool_can_fork_inside_a_server(shell):
    (shell.folder / "agents.yaml").write_text(SPEC)
    (shell.folder / "tools.py").write_text(TOOLS)
    shell.environment.pop("GRPC_ENABLE_FORK_SUPPORT")
    server = shell.serve("agents.yaml", "--only", "executor")
    with Client(address=server.address) as client:
        (call,) = client.calls(run_id=client.run("Go.").run_id)
    assert call.result.text == "[0]"
    assert "fork" not in server.log.replace(str(shell.folder), "")
