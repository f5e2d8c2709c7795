"""The types that tables of settings are made of."""

import os
import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field


def _plain_number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    # One and a half to some, and fifteen hundred to others.
    if isinstance(value, str) and re.fullmatch(r"\s*[1-9]\d{0,2}[.,]\d{3}\s*", value):
        raise ValueError("is ambiguous: leave out a thousands separator, or a trailing zero")
    return value


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("may not hold a NUL character")
    return text


def _names_a_program(command: list[str]) -> list[str]:
    if not command or not command[0].strip():
        raise ValueError("must start with a program")
    return [os.path.expanduser(command[0]), *command[1:]]


IgnoreCase = BeforeValidator(lambda v: v.strip().lower() if isinstance(v, str) else v)
Whole = Annotated[int, BeforeValidator(_plain_number), Field(lt=10**9)]
Number = Annotated[float, BeforeValidator(_plain_number), Field(lt=10**9)]
Word = Annotated[str, AfterValidator(_without_nul)]
Name = Annotated[str, Field(min_length=1), AfterValidator(_without_nul)]
Command = Annotated[list[Word], AfterValidator(_names_a_program)]


class SettingsTable(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)
