"""Onceward beside its peers, in one run on the same workloads: `make bench`. Linux only."""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from tests.bench import report, restate_server
from tests.bench.lineup import MAIN, SUBJECTS
from tests.bench.stage import PEERS_PYTHON, SPEC, Stage, temporal_binary, write_shapes
from tests.support.processes import ONCEWARD, ROOT

STEPS = 300
SUBJECT_SECONDS = 150
"""For all of one subject's cases, so that one that hangs does not take the whole run's time."""


def say(text):
    print(text, file=sys.stderr, flush=True)


def install_peers():
    uv, folder = ROOT / ".tools/uv/bin/uv", PEERS_PYTHON.parents[1]
    subprocess.run(
        [uv, "venv", "--quiet", "--allow-existing", "--python", sys.executable, folder], check=True
    )
    requirements = Path(__file__).with_name("peers.txt")
    install = [uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", PEERS_PYTHON]
    subprocess.run([*install, "-r", requirements], check=True)


def prepare(subjects):
    """Installs the peers. For Restate, it then starts this program again with loopback only."""
    if os.environ.get("BENCH_PREPARED"):
        return
    if any(not subject.is_ours for subject in subjects):
        install_peers()
    if any(subject.server == "restate" for subject in subjects):
        restate_server.install()
        if isolate := restate_server.isolating_command():
            again = [*isolate, *sys.orig_argv]
            os.execvpe(again[0], again, os.environ | {"BENCH_PREPARED": "1"})


def why_left_out(subject):
    if subject.server == "temporal" and not temporal_binary():
        return "the `temporal` command is not on PATH"
    if subject.server == "restate" and not restate_server.program():
        return "its server is installed with `npm`, which is not on PATH"
    if subject.server == "restate" and not restate_server.has_loopback_only():
        return "its server must have loopback only, and `unshare --net` or `ip` fails here"
    return None


def measure(stage, subject, cases, scale):
    ours, steps = subject.is_ours, int(STEPS * scale)
    module = f"tests.bench.subjects.with_{subject.module}"
    program = [sys.executable if ours else PEERS_PYTHON, "-m", module]
    with stage.shell(subject.database, subject.commit_delay_ms) as shell:
        shell.environment |= {
            "BENCH_SCALE": str(scale),
            "BENCH_STEPS": str(steps),
            "BENCH_SPEC": str(write_shapes(shell.folder, steps)),
            **subject.environment,
        }
        if subject.server:
            getattr(stage, subject.server)(shell)
        process = shell.start(*(case for case in cases if case != "cold"), program=program)
        with suppress(subprocess.TimeoutExpired):
            process.popen.wait(SUBJECT_SECONDS)
        process.kill()
        done = process.finish()
        yield from (json.loads(line) for line in done.out.splitlines() if line.startswith("{"))
        if done.code:
            raise ChildProcessError(done.err or f"It took over {SUBJECT_SECONDS} s.")
        if "cold" in cases:
            yield {"case": "cold", "seconds": cold_start(shell, None if ours else program)}


def cold_start(shell, program):
    """From starting a process to its answer, which for us is the command's printed text."""
    began = time.monotonic()
    if program:
        assert shell.start(program=program).finish().code == 0
        return float((shell.folder / "answered").read_text()) - began
    options = {"cwd": shell.folder, "env": shell.environment, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        [*ONCEWARD, "run", SPEC, "turns=0"], stdout=subprocess.PIPE, **options
    ) as ours:
        assert ours.stdout.readline().startswith(b"done")
        seconds = time.monotonic() - began
    assert ours.returncode == 0
    return seconds


def parse_options():
    cases = sorted({case for subject in SUBJECTS.values() for case in subject.cases})
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subjects", nargs="*", metavar="SUBJECT", help=", ".join(SUBJECTS))
    parser.add_argument("--all", action="store_true", help="Every subject, with no time limit.")
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases, help="Only these.")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--minutes", type=float, default=10, help="Begin no pass that would end later than this."
    )
    parser.add_argument("--quick", action="store_true", help="A tenth of the sizes, as a check.")
    parser.add_argument("--chart", type=Path, help="Write an SVG chart here.")
    options = parser.parse_args()
    if unknown := set(options.subjects) - set(SUBJECTS):
        parser.error(f"unknown subjects: {', '.join(sorted(unknown))}")
    return options


def main():
    options, notes, failed = parse_options(), [], False
    names = options.subjects or (SUBJECTS if options.all else MAIN)
    chosen = {name: SUBJECTS[name] for name in names}
    prepare(chosen.values())
    for name in names:
        if reason := why_left_out(chosen[name]):
            notes.append(f"{name} is left out: {reason}.")
            say(notes[-1])
            del chosen[name]
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)

    figures, began = report.Figures(), time.monotonic()
    with Stage() as stage:
        for passes in range(1, options.repeats + 1):  # Interleaved, so that drift favours nobody.
            for name, subject in chosen.items():
                if not (cases := [case for case in subject.cases if case in options.cases]):
                    continue
                try:
                    for result in measure(stage, subject, cases, 0.1 if options.quick else 1):
                        say(f"[pass {passes}, {time.monotonic() - began:.0f} s] {name} {result}")
                        figures.add(name, **result)
                except ChildProcessError as error:  # The others' figures are still worth having.
                    failed = True
                    notes.append(f"{name} FAILED in pass {passes}.")
                    say(f"{notes[-1]}\n{error}")
            minutes = (time.monotonic() - began) / 60
            if not options.all and minutes / passes * (passes + 1) > options.minutes:
                break
    notes.append(f"Passes: {passes}. Minutes: {minutes:.1f}. Cores: {os.cpu_count()}.")
    if options.quick:
        notes.append("Sizes were a tenth of those named, so these figures mean nothing.")
    print(report.tables(figures), *notes, sep="\n\n")
    if options.chart:
        options.chart.write_text(report.chart(figures))
    sys.exit(failed)


if __name__ == "__main__":
    main()
