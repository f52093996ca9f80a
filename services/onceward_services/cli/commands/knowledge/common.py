"""What the commands of `onceward knowledge` share."""

from pathlib import Path
from typing import Annotated

import typer

Base = Annotated[str, typer.Argument(metavar="BASE")]
SpecFile = Annotated[
    Path | None, typer.Option("--spec", help="The spec that sets up the embedder, if one does.")
]
