"""Which of a document's routes a server would give a request to."""

from fnmatch import fnmatchcase
from glob import escape

from onceward_plugins.openapi.document import Document
from onceward_plugins.openapi.operations import SLOT, Operation


class Routes:
    def __init__(self, document: Document) -> None:
        self._paths = document.paths
        self._by_stem: dict[tuple[str, int], list[str]] = {}
        for template in self._paths:
            stem = template.partition("{")[0].rpartition("/")[0]
            self._by_stem.setdefault((stem, template.count("/")), []).append(template)

    def rival(self, operation: Operation, path: str) -> str | None:
        """A route that fits more closely than the operation's, as /orders/all does /orders/{id}."""
        pieces, own = path.split("/"), _fixed_length(operation.path)
        for end in range(len(pieces)):
            for template in self._by_stem.get(("/".join(pieces[:end]), len(pieces) - 1), ()):
                if _fixed_length(template) > own and self._takes(template, operation.method, path):
                    return f"{operation.method} {template}"
        return None

    def _takes(self, template: str, method: str, path: str) -> bool:
        item = self._paths[template]
        has_method = isinstance(item, dict) and (method.lower() in item or "$ref" in item)
        # Some routers ignore letter case.
        return has_method and fnmatchcase(path.lower(), SLOT.sub("*", escape(template)).lower())


def _fixed_length(template: str) -> int:
    return len(SLOT.sub("", template))
