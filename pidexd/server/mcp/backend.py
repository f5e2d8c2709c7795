"""What the tools need of the daemon, or of whatever stands in for it."""

from typing import Any, Protocol

RunObject = dict[str, Any]


class Backend(Protocol):
    """Each method blocks, may be called from any thread, and fails with a PidexdError."""

    def post(self, route: str, body: object) -> RunObject: ...

    def get(self, run_id: str) -> RunObject: ...

    def wait(self, run_id: str) -> RunObject: ...

    def cancel(self, run_id: str) -> RunObject: ...

    def status(self) -> dict[str, Any]: ...
