"""What a check found, and how to put it right."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from onceward.errors import OncewardError
from onceward.secrets import redact

RESTORED = "The database was restored, so writes that could be repeats wait to be checked."
RESTORED_FIX = "Once none can be a repeat, run `onceward db clear-restored`."


@dataclass(frozen=True)
class Finding:
    area: str
    level: Literal["ok", "warning", "error"]
    message: str
    kind: str = ""
    fix: str = ""


class Findings(list[Finding]):
    def ok(self, area: str, message: str) -> None:
        self.append(Finding(area, "ok", message))

    def warn(self, area: str, kind: str, message: str, fix: str) -> None:
        self.append(Finding(area, "warning", message, kind, fix))

    def fail(self, area: str, kind: str, message: str, fix: str) -> None:
        self.append(Finding(area, "error", redact(message), kind, fix))

    @contextmanager
    def trying(self, area: str, fix: str) -> Iterator[None]:
        """Reports a failure in the block, and goes on after it."""
        try:
            yield
        except OncewardError as error:
            self.fail(area, error.kind, error.message, _FIXES.get(error.kind, fix))
        except TimeoutError:
            self.fail(area, "timeout", "There was no answer in time.", fix)
        except Exception as error:  # A plugin's, or a library's about a malformed address.
            self.fail(area, "internal", f"{type(error).__name__}: {error}", fix)


_FIXES = {
    "missing_extra": "Install the extra that is named.",
    "sqlite_too_old": "Install a newer Python, or set ONCEWARD_DATABASE_URL to PostgreSQL.",
    "schema_too_new": "Install the newer Onceward, or restore a backup from before its upgrade.",
    "schema_altered": "Reinstall Onceward from an unchanged release.",
    "schema_outdated": "Back the database up, and run `onceward db upgrade`.",
    "schema_unproven": "Upgrade the store plugin, or use SQLite or PostgreSQL.",
}
