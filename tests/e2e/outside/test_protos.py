import shutil
import subprocess
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorSet

from tests.support.processes import ROOT


def contents(folder):
    return {path.relative_to(folder): path.read_text() for path in folder.rglob("*.proto")}


def test_the_installed_protos_are_ours_and_name_their_packages_in_go_java_and_csharp(shell):
    folder = Path(shell("protos").out.strip())
    assert contents(folder) == contents(ROOT / "protos") != {}

    image = subprocess.check_output(["buf", "build", "--exclude-imports", "-o", "-", folder])
    files = FileDescriptorSet.FromString(image).file
    assert len(files) == len(contents(folder))
    for file in files:
        words, options = file.package.split("."), file.options
        assert options.go_package == f"{'/'.join(words)};{''.join(words[-2:])}", file.name
        assert (options.java_package, options.java_multiple_files) == (file.package, True), (
            file.name
        )
        assert options.csharp_namespace == ".".join(map(str.capitalize, words)), file.name


def test_the_lint_step_catches_a_breaking_change(tmp_path):
    for name in ("protos", ".ci"):
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copy(ROOT / "buf.yaml", tmp_path)
    changed = tmp_path / "protos/onceward/api/common/v1/error.proto"
    changed.write_text(changed.read_text().replace("string kind = 1;", ""))

    recipe = subprocess.check_output(["make", "--dry-run", "lint"], cwd=ROOT, text=True)
    (step,) = [line for line in recipe.splitlines() if line.startswith("buf breaking")]
    checked = subprocess.run(step.split(), cwd=tmp_path, capture_output=True, text=True)
    assert checked.returncode != 0
    assert 'name "kind" on message "Error" was deleted' in checked.stdout
