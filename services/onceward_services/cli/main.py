"""The entry point. It imports only the command that was asked for."""

import atexit
import gc
import os
import sys
from importlib import import_module
from typing import Any

from onceward._internal.gc import collecting_rarely

# Each is `module:typer_app` in `commands`, with its line of help.
COMMANDS = {
    "init": ("init:app", "Write a small agent to start from."),
    "validate": ("validate:app", "Check a spec without running anything."),
    "run": ("run:app", "Run an agent or workflow, or carry on a run."),
    "runs": ("runs:app", "List, show, watch, resume, cancel, retry, undo and fork runs."),
    "replay": ("replay:app", "Try a changed spec on recorded runs, without running any tool."),
    "tools": ("tools:app", "List, explain, search and call tools."),
    "calls": ("calls:app", "List tool calls across runs."),
    "actions": ("actions:app", "List and release what was done under once_per."),
    "waiting": ("decisions:waiting_app", "List what runs are waiting for."),
    "approve": ("decisions:approve_app", "Let a call go ahead."),
    "deny": ("decisions:deny_app", "Refuse a call."),
    "answer": ("decisions:answer_app", "Answer an agent's question."),
    "resolve": ("decisions:resolve_app", "Say what became of a call whose effect is unknown."),
    "triggers": ("triggers:app", "List, pause, resume and fire schedules and webhooks."),
    "signal": ("signal:app", "Send a signal to a run."),
    "publish": ("publish:app", "Add a spec's agents and workflows to a server."),
    "model": ("model:app", "Check an agent's model with one real call."),
    "graph": ("graph:app", "Check, evaluate and route workflow graphs."),
    "knowledge": ("knowledge:app", "Add documents to knowledge bases, and search them."),
    "correct": ("correct:app", "Give a standing correction, with a guard if you like."),
    "learn": ("learn:app", "Review corrections and lessons, give feedback, import and export."),
    "serve": ("serve:app", "Serve over gRPC."),
    "status": ("status:app", "Show health, executors and the tenant's usage."),
    "usage": ("usage:app", "Show tokens and cost by agent, model, user or day."),
    "tokens": ("tokens:app", "Create, list and revoke API tokens."),
    "audit": ("audit:app", "List who decided and changed what."),
    "erase": ("erase:erase_app", "Delete a run, a session or a user."),
    "prune": ("erase:prune_app", "Delete old runs and sessions."),
    "db": ("db:app", "Upgrade, back up and restore the database."),
    "doctor": ("doctor:app", "Check the setup, or plan an upgrade."),
    "plugins": ("plugins:app", "List plugins, and start a new one."),
    "protos": ("protos:app", "Print the folder of the API's .proto files."),
    "demo": ("demo:app", "Kill an agent in the middle of a refund, and see it made once."),
}
# These use signal handlers, file locks or process groups.
_NEED_POSIX = ("serve", "graph")


def load(name: str) -> Any:
    module, _, attribute = COMMANDS[name][0].partition(":")
    return getattr(import_module(f"{__package__}.commands.{module}"), attribute)


def usage() -> str:
    lines = [f"  {name:<11}{summary}" for name, (_, summary) in COMMANDS.items()]
    return "\n".join(
        ["Usage: onceward COMMAND [ARGS]...", "", "Commands:", *lines, "", "Each takes --help."]
    )


def main() -> None:
    name, *arguments = sys.argv[1:] or ["--help"]
    if sys.platform == "win32" and name in _NEED_POSIX:
        sys.exit(f"`onceward {name}` needs Linux or macOS. On Windows, use WSL or a container.")
    if name in COMMANDS:
        # gRPC would restart its threads in a tool's forked child, which they often crash.
        os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
        atexit.register(gc.freeze)  # Spares the last collection, of everything that was imported.
        if name == "serve":  # At Python's 5 ms, two threads that spin starve the event loop.
            sys.setswitchinterval(0.0005)
        with collecting_rarely(server=name == "serve"):
            load(name)(arguments, prog_name=f"onceward {name}")
    elif name in ("--help", "-h", "help"):
        print(usage())
    elif name == "--version":
        from importlib.metadata import version

        print(f"onceward {version('onceward')}")
    else:
        from onceward.errors import suggestion

        print(
            f"No such command '{name}'.{suggestion(name, COMMANDS)}\n\n{usage()}", file=sys.stderr
        )
        sys.exit(2)
