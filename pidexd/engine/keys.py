"""Idempotency keys. One belongs to its project and trigger, and to one request's body."""

import hashlib
from dataclasses import dataclass

from pydantic import BaseModel

from pidexd.core.errors import PidexdError

# An index file has a new name in each run of a hook.
_NO_PART_OF_THE_BODY = {"idempotency_key", "project", "index_file"}


class KeyConflictError(PidexdError):
    code = "idempotency-conflict"
    status = 409


def digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()


@dataclass(frozen=True)
class RequestKey:
    key: str
    project: str
    trigger: str
    # A digest of the request. Empty for an event row, whose request depends on when it is read.
    body: str = ""

    @property
    def scope(self) -> str:
        return digest(self.project, self.trigger, self.key)

    @property
    def stored(self) -> str:
        return f"{self.scope}:{self.body}"


def body_digest(request: BaseModel) -> str:
    """A field that is given its default is as good as absent."""
    return digest(_sorted(request.model_dump(exclude=_NO_PART_OF_THE_BODY, exclude_defaults=True)))


def _sorted(value: object) -> object:
    if isinstance(value, dict):
        return sorted((str(key), _sorted(item)) for key, item in value.items())
    return list(map(_sorted, value)) if isinstance(value, list) else value
