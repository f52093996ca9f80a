"""The options of an OpenAPI source."""

from typing import Self

from pydantic import Field, model_validator
from yarl import URL

from onceward.tools.options import HttpUrl, ServerOptions


class Options(ServerOptions):
    base_url: HttpUrl = Field(description="Calls go here, whatever the document's `servers` say.")
    path: str | None = Field(None, description="The document's file.")
    url: str | None = Field(None, description="Or where the backend serves it.")
    secret_env: str | None = Field(None, description="The variable of the secret that signs calls.")
    subject: str | None = Field(None, description="How users are named, from {tenant} and {user}.")
    allow_slashes: bool | None = Field(None, description="In arguments that go in the path.")

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if bool(self.path) == bool(self.url):
            raise ValueError("Give the document's `path` or its `url`")
        if set("?#") & set(self.base_url):
            raise ValueError("`base_url` may not have a query or a fragment")
        if self.url and not self.document_url.startswith(f"{URL(self.base_url).origin()}/"):
            raise ValueError(
                "`url` must be on the host of `base_url`, or a path like /openapi.json"
            )
        if self.subject is not None and "{user}" not in self.subject:
            raise ValueError("`subject` must hold {user}")
        return self

    @property
    def base(self) -> str:
        return str(URL(self.base_url)).rstrip("/")

    @property
    def document_url(self) -> str:
        assert self.url
        return str(URL(self.base + self.url if self.url.startswith("/") else self.url))
