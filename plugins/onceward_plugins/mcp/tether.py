"""Runs a command, and kills it with all that it started once the executor is gone.

Usage: python tether.py EXECUTOR_PID COMMAND..., as the leader of a new process group. A server
that outlived a killed executor could finish a write after another executor had looked for it.
"""

import os
import signal
import subprocess
import sys
from contextlib import suppress


def main(executor: str, *command: str) -> None:
    # A polite stop is sent to the whole group, and is for the server to act on.
    signal.signal(signal.SIGTERM, lambda *_: None)
    server = subprocess.Popen(command)
    # The executor notices the server's end when nobody holds these pipes.
    os.close(0)
    os.close(1)
    while server.returncode is None and os.getppid() == int(executor):
        with suppress(subprocess.TimeoutExpired):
            server.wait(0.05)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main(*sys.argv[1:])
