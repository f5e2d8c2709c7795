"""The forge that holds the pull requests, where it is not github.com or gitlab.com."""

from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from pidexd.core.formats.setting_types import IgnoreCase, Name, SettingsTable

ForgeKind = Literal["github", "gitlab", "gitea"]


def _server(text: str) -> str:
    address = urlsplit(text.strip())
    if address.scheme not in ("http", "https") or not address.hostname or address.port == 0:
        raise ValueError("must be the server's address, such as https://git.example.org")
    if address.username or address.query or address.fragment:
        raise ValueError("must hold no user, token or query")
    path = address.path.partition("/api/v")[0].rstrip("/")
    return f"{address.scheme}://{address.netloc.lower()}{path}"


def _repository(text: str) -> str:
    name = text.strip().strip("/").removesuffix(".git")
    if "/" not in name or ":" in name or {"", ".", ".."} & set(name.split("/")):
        raise ValueError('must be its owner and its name, such as "team/shop"')
    return name


class ForgeSettings(SettingsTable):
    kind: Annotated[ForgeKind | None, IgnoreCase] = Field(
        None, description="What the server at `url` runs."
    )
    url: Annotated[Name, AfterValidator(_server)] | None = Field(
        None, description="The server. Not needed for github.com, gitlab.com or in a forge's CI."
    )
    repository: Annotated[Name, AfterValidator(_repository)] | None = Field(
        None, description="Such as `team/shop`. Unset, it is read from the remote."
    )
    account: Name | None = Field(
        None, description="An account whose summaries are believed, besides the token's own."
    )

    @model_validator(mode="after")
    def _check_server(self) -> Self:
        if self.url and not self.kind:
            raise ValueError("`url` needs `kind`: github, gitlab or gitea")
        if self.kind == "gitea" and not self.url:
            raise ValueError("a Gitea server needs `url`")
        return self
