"""What all commands share: running, printing, and turning errors into one line and an exit code."""

import asyncio
import inspect
import signal
import sys
import threading
from collections.abc import Callable, Coroutine, Sequence
from datetime import UTC
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from google.protobuf.timestamp_pb2 import Timestamp

from onceward._internal import eventloop
from onceward._internal.json import to_json
from onceward.errors import InvalidArgument, OncewardError
from onceward.text import decode_text
from onceward_services.cli.exit_codes import BAD_USAGE, DONE, FAILED, INTERRUPTED
from onceward_services.cli.render.terminal import (
    print_json,
    reserve_standard_output,
    say,
    show,
)
from onceward_services.host.telemetry.logs import TextFormatter, log_with

ONCEWARD = [sys.executable, "-P", "-c", "from onceward_services.cli.main import main; main()"]
"""The command, for starting it in another process."""
_QUIET_SECONDS = 0.5
_STOPPING = "Waiting for writes under way. Ctrl-C again stops now, and leaves their effect unknown."

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
User = Annotated[str | None, typer.Option("--user", metavar="ID", help="Act for this user.")]
Limit = Annotated[int, typer.Option("--limit", min=1, help="Show at most so many.")]


class _App(typer.Typer):
    """Lets a command be an `async def`, which `execute` runs. It may return its exit code."""

    def command(self, *args: Any, **options: Any) -> Callable[[Any], Any]:
        register = super().command(*args, **options)

        def add(function: Any) -> Any:
            @wraps(function)
            def run(**given: Any) -> NoReturn:
                execute(function(**given), as_json=given.get("as_json", False))

            register(run if inspect.iscoroutinefunction(function) else function)
            return function

        return add


def new_app(*, group: str | None = None) -> typer.Typer:
    """An app for one command or, given its help, for a group of them."""
    app = _App(
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        no_args_is_help=group is not None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    if group:
        app.callback(help=group)(lambda: None)
    return app


def execute(
    command: Coroutine[Any, Any, int | None], *, as_json: bool = False, **on_error: Any
) -> NoReturn:
    """Runs a command and exits with its code. `on_error` adds keys to the JSON of an error."""
    reserve_standard_output()
    log_with(TextFormatter())
    try:
        code = eventloop.run(_interruptible(command)) or DONE
    except OncewardError as error:
        if as_json:
            print_json(on_error | {"error": to_json(error.to_proto())})
        say(f"error: {error.message}")
        code = BAD_USAGE if isinstance(error, InvalidArgument) else FAILED
    except UnicodeEncodeError as error:
        say(f"error: {error.object[:80]!a} is not valid UTF-8.")
        code = BAD_USAGE
    except KeyboardInterrupt:
        code = INTERRUPTED
    sys.exit(code)


async def _interruptible(command: Coroutine[Any, Any, int | None]) -> int | None:
    """One Ctrl-C cancels the command. A second kills the process, which every run survives."""
    cancel, loop = signal.getsignal(signal.SIGINT), asyncio.get_running_loop()

    def interrupted(*details: Any) -> None:
        assert callable(cancel)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        loop.call_soon_threadsafe(loop.call_later, _QUIET_SECONDS, say, _STOPPING)
        cancel(*details)

    if not callable(cancel) or threading.current_thread() is not threading.main_thread():
        return await command
    signal.signal(signal.SIGINT, interrupted)
    try:
        return await command
    finally:
        signal.signal(signal.SIGINT, cancel)


def local_time(time: Timestamp) -> str:
    return f"{time.ToDatetime(UTC).astimezone():%Y-%m-%d %H:%M:%S}"


def show_table(headings: Sequence[str], rows: Sequence[Sequence[str]], *, empty: str) -> None:
    if not rows:
        say(empty)
        return
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    for row in [headings, *rows]:
        show("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def write_file(path: Path, text: str) -> None:
    """Makes its folder too. Raises InvalidArgument."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    except OSError as error:
        raise InvalidArgument("io", f"Cannot write {path}: {error.strerror}.") from None


def read_stdin() -> str:
    try:
        return decode_text(sys.stdin.buffer.read())
    except UnicodeError as error:
        raise InvalidArgument("invalid_request", f"Standard input: {error}") from None
