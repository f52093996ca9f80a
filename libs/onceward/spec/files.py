"""Spec files."""

from pathlib import Path
from typing import TypeVar

from onceward.errors import suggestion
from onceward.spec.document import Definitions
from onceward.spec.problems import Problem, SpecError
from onceward.spec.prompts import PromptFiles
from onceward.spec.reading import Reader, read_bounded
from onceward.spec.report import Report

D = TypeVar("D", bound=Definitions)


def read_file(path: Path, model: type[D], report: Report, reader: type[Reader] = Reader) -> D:
    """The sound part of a spec, with its prompt files read in. The rest goes to the report.

    Raises SpecError where the file cannot be read or parsed at all.
    """
    try:
        source = read_bounded(path)
    except OSError as error:
        near = {str(other) for other in path.parent.glob("*.y*ml")} - {str(path)}
        message = f"Cannot read the spec: {error.strerror}.{suggestion(str(path), near)}"
        raise SpecError([Problem("io", message, str(path))]) from None
    read_prompt = PromptFiles(path.parent, report).read
    return reader(source, report, read_prompt, path.parent).read(model) or model()
