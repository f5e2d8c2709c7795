"""The bot's token and chat, from the environment or from systemd's credentials."""

import os
import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from pidexd.core.errors import ConfigError
from pidexd.core.formats.documents import read_document
from pidexd.core.hosts import is_loopback
from pidexd.core.redact import remember_secret

if TYPE_CHECKING:
    from pidexd.config.settings import Settings

TOKEN_VARIABLE = "TELEGRAM_BOT_TOKEN"
CHAT_VARIABLE = "TELEGRAM_CHAT_ID"
SWITCH_VARIABLE = "PIDEX_TELEGRAM_PARALLEL_WARNINGS"


@dataclass(frozen=True)
class Credentials:
    token: str = field(repr=False)
    chat_id: str


def switched_off() -> bool:
    return os.environ.get(SWITCH_VARIABLE, "").strip().lower() in ("0", "false", "no", "off")


def load_credentials() -> Credentials | None:
    """Both values, or None. Either way the token is hidden from then on."""
    token, chat_id = _look_up(TOKEN_VARIABLE, []), _look_up(CHAT_VARIABLE, [])
    return Credentials(token, chat_id) if token and chat_id else None


def _credential_name(variable: str) -> str:
    return variable.lower().replace("_", "-")


def _look_up(variable: str, faults: list[str]) -> str:
    values = [os.environ.get(variable, "")]
    if folder := os.environ.get("CREDENTIALS_DIRECTORY"):
        for name in (_credential_name(variable), variable, variable.lower()):
            try:
                values.append(read_document(f"{folder}/{name}"))
            except FileNotFoundError:
                continue
            except ConfigError as error:
                faults.append(error.message)
    values = [value.strip().strip("\"'") for value in values]
    if variable == TOKEN_VARIABLE:
        for value in values:
            remember_secret(value)
    return next(filter(None, values), "")


def telegram_problems(settings: "Settings") -> list[tuple[str, str]]:
    """Each problem with its fix. Telegram is optional, so having none of it set is no problem."""
    if switched_off():
        return []
    faults: list[str] = []
    token, chat_id = _look_up(TOKEN_VARIABLE, faults), _look_up(CHAT_VARIABLE, faults)
    problems = [(fault, "Make the credential a readable text file.") for fault in faults]
    if not token and not chat_id:
        return problems
    for variable, value, shape, wanted in (
        (TOKEN_VARIABLE, token, r"\d+:[\w-]+", "the token from @BotFather: digits, a colon, a key"),
        (CHAT_VARIABLE, chat_id, r"-?\d+|@\w+", "the chat's number, or a channel's @name"),
    ):
        if not re.fullmatch(shape, value, re.ASCII):
            fix = f"Set {variable}, or the credential {_credential_name(variable)}, to {wanted}."
            problems.append((f"{variable} is {'malformed' if value else 'not set'}", fix))
    if chat_id and chat_id == token.partition(":")[0]:
        problems.append(
            (f"{CHAT_VARIABLE} is the bot's own id", "Use the id of your chat with the bot.")
        )
    return problems + _address_problems(settings.telegram.api_base)


def _address_problems(api_base: str) -> list[tuple[str, str]]:
    fix = "Remove api_base under [telegram], or give an https address with no /bot part."
    try:
        address = urlsplit(api_base)
        usable = address.hostname and address.port != 0
    except ValueError:
        usable = False
    if not usable or re.search(r"/bot(?:\d+:|/?$)", address.path):
        return [("telegram.api_base is not the address of a Bot API server", fix)]
    if address.scheme == "http" and not is_loopback(address.hostname or ""):
        return [("telegram.api_base would send the token unencrypted", fix)]
    return []
