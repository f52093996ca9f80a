"""The operator's spec, read once per process."""

from dataclasses import dataclass
from pathlib import Path

from onceward.spec.document import Spec
from onceward.yamlfile import parse_yaml
from onceward_services.host.host import Host


@dataclass(frozen=True)
class LoadedSpec:
    spec: Spec
    path: Path | None
    folder: Path
    """What relative paths start from."""


async def loaded_spec(host: Host) -> LoadedSpec:
    """Runs none of the spec's code, so that any service may use it."""

    async def load() -> LoadedSpec:
        source = host.setup.spec
        if not isinstance(source, Path):
            return LoadedSpec(source or Spec(), None, Path.cwd())
        spec = Spec.model_validate(parse_yaml(source.read_bytes(), merge_keys=True).value)
        return LoadedSpec(spec, source, source.absolute().parent)

    return await host.once("spec", load)
