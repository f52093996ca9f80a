"""Google's Application Default Credentials."""

import asyncio
import os
from pathlib import Path
from typing import Any

from onceward.errors import FailedPrecondition, ModelError, needs_extra
from onceward.secrets import protect

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


def credentials_are_on_disk() -> bool:
    """Known at once, whereas google-auth takes seconds to give up on a metadata server."""
    gcloud = Path(os.environ.get("CLOUDSDK_CONFIG") or Path.home() / ".config" / "gcloud")
    named = os.environ.get("GOOGLE_APPLICATION_CREDENTIALS")
    return bool(named) or (gcloud / "application_default_credentials.json").is_file()


class GoogleCredentials:
    def __init__(self) -> None:
        with needs_extra("vertex"):
            import google.auth.transport.requests  # noqa: F401
        self._credentials: Any = None
        self._refreshing = asyncio.Lock()

    async def headers(self) -> dict[str, str]:
        async with self._refreshing:
            if not (self._credentials and self._credentials.valid):
                await asyncio.to_thread(self._refresh)
        headers: dict[str, str] = {}
        self._credentials.apply(headers)
        return headers

    def _refresh(self) -> None:
        import google.auth
        from google.auth import exceptions
        from google.auth.transport.requests import Request

        try:
            self._credentials = self._credentials or google.auth.default(_SCOPES)[0]
            self._credentials.refresh(Request())
        except exceptions.DefaultCredentialsError as error:
            raise FailedPrecondition(
                "missing_key",
                f"There are no Google credentials. Set GOOGLE_APPLICATION_CREDENTIALS. {error}",
                no_effect=True,
            ) from None
        except exceptions.GoogleAuthError as error:
            passing = isinstance(error, exceptions.TransportError) or error.retryable
            kind = "connection" if passing else "authentication"
            message = f"Cannot get a token from Google: {error}"
            raise ModelError(kind, message, retryable=passing, no_effect=True) from None
        protect(self._credentials.token)
