"""The result of one check, and of them all."""

from typing import Literal

from pydantic import BaseModel, Field

from pidexd.core.redact import redact
from pidexd.core.text import printable

Status = Literal["ok", "warning", "failed"]


class Check(BaseModel):
    name: str
    status: Status
    message: str
    fix: str | None = None
    missing_variables: list[str] = Field([], description="Setting these would mend it.")
    missing_program: str | None = Field(None, description="Having this on PATH would mend it.")


class Diagnosis(BaseModel):
    checks: list[Check]
    unset_keys: list[str] = Field(description="Variables for keys that this environment lacks.")


def _shown(text: str) -> str:
    return printable(redact(text))


def passed(name: str, message: str) -> Check:
    return Check(name=name, status="ok", message=_shown(message))


def problem(
    name: str,
    message: str,
    fix: str,
    *,
    fatal: bool = True,
    variables: list[str] | None = None,
    program: str | None = None,
) -> Check:
    """A failure if it keeps something that is switched on from working; else a warning."""
    return Check(
        name=name,
        status="failed" if fatal else "warning",
        message=_shown(message),
        fix=_shown(fix),
        missing_variables=variables or [],
        missing_program=program,
    )
