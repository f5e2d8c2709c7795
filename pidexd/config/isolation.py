"""What an isolated lane or a proof may use, beyond what it gets anyway."""

import os
import re
from typing import Annotated

from pydantic import AfterValidator, Field

from pidexd.core.formats.setting_types import Name, SettingsTable
from pidexd.core.hosts import split_address


def _address(text: str) -> str:
    split_address(text.strip())
    return text.strip()


def _variable(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*\*?", text.strip()):
        raise ValueError("must be a variable's name, which may end in *")
    return text.strip()


def _absolute(text: str) -> str:
    path = os.path.normpath(os.path.expanduser(text))
    if not os.path.isabs(path):
        raise ValueError("must start with / or ~/")
    if f"{os.path.expanduser('~')}/".startswith(f"{path.rstrip('/')}/"):
        raise ValueError("would show the whole home folder; name a folder inside it")
    return path


class NetworkSettings(SettingsTable):
    allow: list[Annotated[str, AfterValidator(_address)]] = Field(
        [], description="Each `host:port` that an isolated lane may reach besides its provider."
    )


class IsolationSettings(SettingsTable):
    lanes: bool = Field(
        True,
        description="Whether the agent programs and `api` are kept from your other files, "
        "variables and hosts.",
    )
    variables: list[Annotated[str, AfterValidator(_variable)]] = Field(
        [], description="Further variables that isolated lanes inherit. A name may end in `*`."
    )
    read: list[Annotated[Name, AfterValidator(_absolute)]] = Field(
        [], description="Further files and folders that isolated lanes and proofs may read."
    )
