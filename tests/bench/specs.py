"""How long `onceward validate` takes, start-up included: `python -m tests.bench.specs`."""

import subprocess
import tempfile
import time
from pathlib import Path

from tests.support.processes import ONCEWARD

HEAD = "agents: [{id: a, provider: openai, model: m}]\nworkflows:\n"


def dag(count, prefix="t"):
    """Each task depends on the two before it."""
    tasks = (
        f"  - id: t{n}\n    agent: a\n    prompt: Do step {n} of the plan.\n"
        f"    dependencies: [{', '.join(f'{prefix}{m}' for m in range(max(n - 2, 0), n))}]\n"
        for n in range(count)
    )
    return f"{HEAD}- id: d\n  type: workflow\n  tasks:\n{''.join(tasks)}"


def chain(count):
    link = "- {{id: w{}, type: sequential, steps: [{{ref: {}}}]}}\n"
    return HEAD + "".join(link.format(n, f"w{n - 1}" if n else "a") for n in range(count))


def bomb():
    levels = (f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]\n" for n in range(30))
    return "a0: &a0 [x]\n" + "".join(levels)


CASES = {
    "One agent": (HEAD, 0),
    "A DAG of 1,000 tasks": (dag(1000), 0),
    "A DAG of 10,000 tasks": (dag(10_000), 0),
    "A DAG of 100,000 tasks": (dag(100_000), 0),
    "10,000 tasks, every dependency misspelt": (dag(10_000, "tt"), 2),
    "10,000 workflows, each running the one before": (chain(10_000), 0),
    "An alias bomb": (bomb(), 2),
}


def seconds(path, expected):
    start = time.perf_counter()
    finished = subprocess.run([*ONCEWARD, "validate", path], capture_output=True)
    assert finished.returncode == expected, finished.stderr
    return time.perf_counter() - start


def main():
    with tempfile.TemporaryDirectory() as folder:
        for name, (text, expected) in CASES.items():
            path = Path(folder, "spec.yaml")
            path.write_text(text)
            print(f"| {name} | {min(seconds(path, expected) for _ in range(3)):.2f} s |")


if __name__ == "__main__":
    main()
