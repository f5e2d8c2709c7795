"""Errors whose message is written for the user."""

# The status of a sound request that cannot be taken now. Callers expect every error to be a 4xx.
TRY_AGAIN = 429


class PidexdError(Exception):
    """A failure with a stable code, and the HTTP status that the socket answers it with."""

    code = "error"
    status = 400

    def __init__(self, message: str, *, code: str | None = None, status: int | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.code
        self.status = status or self.status


class UsageError(PidexdError):
    """The caller asked for something malformed. Commands exit 2."""

    code = "invalid-request"


class ConfigError(PidexdError):
    code = "invalid-config"


class NotFoundError(PidexdError):
    code = "not-found"
    status = 404


class StorageError(PidexdError):
    """State could not be read or written: a full disk, or a locked or newer database."""

    code = "storage-failed"
    status = TRY_AGAIN


class DiskFullError(StorageError):
    pass
