import os
import signal
from pathlib import Path

from onceward import State, ToolContext, tool


@tool(effect="idempotent")
def remember(note: str, state: State) -> str:
    """Keeps a note for the session and for the user."""
    state.session["note"] = state.user["note"] = note
    return "Kept."


@tool
def pay(amount: int, context: ToolContext) -> str:
    """Pays once for each time that it is called."""
    with Path("payments.txt").open("a") as payments:
        print(context.run_id, file=payments)
    if os.environ.get("DIE_AFTER_PAYING"):
        os.kill(os.getpid(), signal.SIGKILL)
    return "Done."
