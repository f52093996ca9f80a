"""Regenerates libs/onceward/api from protos/. With --check, fails if it is out of date."""

import filecmp
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COMMITTED = ROOT / "libs/onceward/api"


def generate(into: Path) -> Path:
    def protoc(outputs: list[str], pattern: str) -> None:
        flags = [f"--{output}{into}" for output in outputs]
        sources = sorted(str(path) for path in (ROOT / "protos").rglob(pattern))
        command = [sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT / 'protos'}"]
        subprocess.run([*command, *flags, *sources], check=True)

    protoc(["python_out=", "mypy_out=quiet,relax_strict_optional_primitives:"], "*.proto")
    protoc(["grpc_python_out=", "mypy_grpc_out=quiet:"], "service.proto")
    package = into / "onceward/api"
    for folder in [package, *filter(Path.is_dir, package.rglob("*"))]:
        (folder / "__init__.py").touch()
    return package


def files(folder: Path) -> set[Path]:
    return {path.relative_to(folder) for path in folder.rglob("*.py*") if path.suffix != ".pyc"}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        fresh = generate(Path(scratch))
        if "--check" not in sys.argv:
            shutil.rmtree(COMMITTED, ignore_errors=True)
            shutil.copytree(fresh, COMMITTED)
            return
        _, differing, missing = filecmp.cmpfiles(
            fresh, COMMITTED, files(fresh) | files(COMMITTED), shallow=False
        )
    if stale := sorted(map(str, differing + missing)):
        sys.exit(f"Generated code is out of date; run `make protos`: {', '.join(stale)}")


if __name__ == "__main__":
    main()
